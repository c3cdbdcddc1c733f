// The memory that the server shares with clients on its Unix socket. proto/local_socket.h says how a client gets it.
//
// The server keeps nothing of its own in this memory. A batch, which comes by gRPC, says where each request lies and
// where its reply is to go, so there is no index or lock that a client could spoil. The server makes the memory and
// seals its size, so a client cannot shrink it.
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>

#include "proto/local_socket.h"
#include "server/metrics.h"

namespace pixeltrack {

/// One client's memory. It lasts while the client's connection or any of its events holds it.
class SharedMemory {
 public:
  SharedMemory(int file, Metrics& metrics);
  ~SharedMemory();

  std::span<std::byte> bytes() const { return mapping_.bytes(); }
  /// Notes that the client has hung up, and so needs nothing in the memory any more.
  void abandon() { abandoned_ = true; }

 private:
  Mapping mapping_;
  Metrics& metrics_;
  std::atomic<bool> abandoned_ = false;
};

/// Gives out memory, within `server.max_shared_bytes` in all. Any thread may call any method.
class SharedMemories {
 public:
  /// No client gets more than `most_each`.
  SharedMemories(std::size_t most_bytes, std::size_t most_each, Metrics& metrics)
      : most_bytes_(most_bytes), most_each_(most_each), metrics_(metrics) {}

  /// Makes memory for the client of this connection, and sends it. Returns null if there is none to give.
  std::shared_ptr<SharedMemory> offer(const Socket& connection);
  /// Returns null if no memory has this key, or has it any more.
  std::shared_ptr<SharedMemory> find(std::uint64_t key) const;

 private:
  /// Needs the mutex.
  std::size_t size_for_next_client();

  std::size_t most_bytes_;
  std::size_t most_each_;
  Metrics& metrics_;
  mutable std::mutex mutex_;
  std::map<std::uint64_t, std::weak_ptr<SharedMemory>> by_key_;
};

}  // namespace pixeltrack
