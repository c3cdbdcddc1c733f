// Accepts the gRPC port's connections, and bounds what gRPC buffers for them.
//
// gRPC 1.51 compares a message with its receive limit only once it holds the whole message, which may be 4 GiB. Its
// memory quota acts earlier, but on the oldest connections, whoever is to blame. So the listener accepts each
// connection itself, gives gRPC a duplicate of the descriptor, and keeps asking the kernel how many bytes have come.
// What the connection's complete requests do not account for is taken to be in gRPC's buffers.
//
// On a Unix socket a connection may instead ask for shared memory, so it goes to gRPC only once its first bytes have
// come.
#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "server/address.h"
#include "server/metrics.h"
#include "server/shared_memory.h"

namespace pixeltrack {

/// What the calls of one connection share.
struct Peer {
  /// Notes a complete request. A sixteenth is added for the headers of HTTP/2 and TLS. Nothing is added for the
  /// request as such, or a flood of tiny requests could hide an endless one.
  void account_for(std::size_t bytes) { accounted += bytes + bytes / 16; }

  std::atomic<int> streams = 0;
  std::atomic<int> unary_calls = 0;
  std::atomic<int> waiting_calls = 0;        ///< unary calls that have no place yet, and are not among `unary_calls`
  std::atomic<std::uint64_t> accounted = 0;  ///< bytes, since the listener's last look
};

class Listener {
 public:
  struct Limits {
    std::size_t connections = 0;  ///< lowered, with a warning, to what the limit on open files allows
    // The most bytes of incomplete messages: on one connection for each of its calls, and on all connections together.
    std::uint64_t bytes_per_call = 0;
    std::uint64_t bytes = 0;
    std::uint64_t window_bytes = 0;  ///< what each call may send unasked, which does not count against those two
    int unacknowledged_ms = 0;       ///< the kernel drops a connection whose data stays unacknowledged this long
  };

  /// Takes the port, or throws `Error`.
  Listener(Address address, const Limits& limits, SharedMemories& memories, Metrics& metrics);
  ~Listener();

  /// `adopt` gets a descriptor of its own for each new connection, on the listener's thread.
  void start(std::function<void(int descriptor)> adopt);
  /// Closes the port, and waits until clients have received what was sent to them. Clients that are still behind at
  /// `deadline` are cut off.
  void stop(std::chrono::steady_clock::time_point deadline);

  /// The address that it listens on. If port 0 was asked for, this has the port that the system chose.
  const Address& address() const { return address_; }
  /// Of the listening socket, or -1 after `stop`.
  int descriptor() const { return socket_ ? socket_->descriptor() : -1; }
  /// Finds a call's connection. `name` is gRPC's name for the client, such as "ipv4:127.0.0.1:4711". On a Unix
  /// socket it is "fd:" and the descriptor that `adopt` got. But gRPC 1.83 gives all clients of a Unix socket one name,
  /// and they then share one `Peer`.
  std::shared_ptr<Peer> peer(std::string_view name);

 private:
  struct Connection {
    Socket socket;
    std::shared_ptr<Peer> peer = std::make_shared<Peer>();
    std::uint64_t received = 0;
    std::uint64_t incomplete = 0;     ///< bytes received that no complete request accounts for
    std::uint64_t memory_before = 0;  ///< the process's, when `incomplete` was last 0
    /// Set while a connection to a Unix socket has sent nothing: the time by which it must.
    std::optional<std::chrono::steady_clock::time_point> silent_until = std::nullopt;
    std::shared_ptr<SharedMemory> memory = nullptr;  ///< if that is what the connection is for
  };
  using Connections = std::map<std::string, Connection>;

  void run(const std::stop_token& stopped);
  bool accept_one();
  /// Gives a connection that has begun to speak to gRPC, or else the shared memory that it asks for.
  void greet(int descriptor);
  /// Adds a connection that is for gRPC, and calls `adopt_`. An empty key stands for gRPC's name of a Unix connection.
  bool hand_over(Connection connection, std::string key);
  void close_port();
  // These need the mutex.
  std::uint64_t newly_received(Connection& connection) const;
  /// Brings `incomplete` up to date. `memory` is what the process has now, if that is known.
  void count_incomplete(Connection& connection, std::optional<std::uint64_t> memory) const;
  /// Takes requests of unknown connections off the counts. The smallest counts go first, so that what is left over
  /// stays with the connection that was furthest behind.
  void share_out(std::uint64_t accounted);
  void forget_closed();
  void bound_incomplete_messages();
  void cut_off(Connections::value_type& connection);

  Address address_;
  Limits limits_;
  SharedMemories& memories_;
  Metrics& metrics_;
  std::optional<Socket> socket_;
  std::function<void(int)> adopt_;

  std::mutex mutex_;
  Connections connections_;        ///< by `connection_key`, or by `own_key` unless gRPC has them
  std::shared_ptr<Peer> unnamed_;  ///< null until gRPC has failed to name a connection
  std::uint64_t memory_ = 0;       ///< the process's, at the last look
  std::jthread thread_;
};

}  // namespace pixeltrack
