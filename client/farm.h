// The farm holds the streams to all servers. It decides which to open, when to try a lost server again, and which
// stream takes the next event.
#pragma once

#include <list>
#include <optional>
#include <random>
#include <string>
#include <vector>

#include "client/agreement.h"
#include "client/stream.h"

namespace pixeltrack::client {

/// Not thread-safe.
class Farm {
 public:
  /// What the streams have given back.
  struct Returns {
    Jobs answered;
    Jobs unanswered;
  };
  using Notify = std::function<void(std::string)>;

  Farm(const Client::Options& options, Poller& poller, Notify notify);

  /// A server that is no longer listed still answers the events that it has.
  void update(const ServerList::Resolved& resolved);
  /// Times the streams, and opens those that are missing. Call it every now and then.
  void watch(Clock::time_point now);
  /// Takes the jobs that the streams are done with, and removes the streams that have ended.
  Returns collect();
  /// Sends jobs from the fronts of the lists while streams have room. A suspect (see `Job`) is sent only to an address
  /// that has nothing else in flight, and only one suspect is in flight at a time.
  void send(Jobs& ordinary, Jobs& suspects);
  /// Has each stream write what it was given. See `Stream::write`.
  void write(bool more_may_come);
  /// Ends every stream, for good.
  void close();

  bool empty() const { return servers_.empty(); }
  bool open() const;
  /// Whether any stream may hold events back: any that it has already, or else, if `more_expected`, those to come.
  bool may_hold(bool more_expected) const;
  /// The shared memory of the stream that will probably take the next event, or null.
  std::shared_ptr<SharedMemory> likely_memory();
  /// How many events the servers take at a time.
  std::size_t capacity() const;
  /// Whether every address has been tried, and none has a server that is up. A full or draining server counts as up.
  bool absent() const;
  /// Whether events should wait no longer for a server.
  bool hopeless(Clock::time_point now) const;
  /// A sentence that says what is wrong with each address.
  std::string trouble() const;

 private:
  struct Server {
    Target target;
    bool listed = true;
    bool takes_batches = true;           ///< as far as is known
    std::list<Stream> streams = {};      ///< oldest first
    std::optional<Ending> trouble = {};  ///< how its last stream ended; cleared once a newer stream works
    std::string first_cause = {};        ///< of the first ending since the server last worked
    Clock::time_point troubled_at = {};
    Seconds pause = {};  ///< how long after `troubled_at` the next stream is opened

    bool open() const;
    std::size_t load() const;
    void retire();
  };

  void open_streams(Server& server);
  void note_trouble(Server& server, const Ending& ending);
  void note_life(Server& server, Stream& stream, Clock::time_point now);
  void take_answered(Server& server, Stream& stream, Returns& returns);
  /// Whether every address has been tried, and its last stream ended in a way that `of_kind` accepts.
  bool all_in_trouble(const std::function<bool(Ending::Kind)>& of_kind) const;
  Server* quarantine(bool suspects_wait);
  Stream* least_loaded(const Server* barred);

  const Client::Options& options_;
  Poller& poller_;
  Notify notify_;
  std::list<Server> servers_;
  Agreement agreement_;
  std::optional<std::vector<Problem>> name_problems_;  ///< empty until the names have been resolved
  Clock::time_point last_served_ = Clock::now();
  bool ever_opened_ = false;
  std::minstd_rand random_{std::random_device()()};
};

}  // namespace pixeltrack::client
