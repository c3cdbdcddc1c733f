// One stream of events on a connection of its own, and the queue on which gRPC reports what has happened to it.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "client/access.h"
#include "client/ending.h"
#include "client/job.h"

namespace grpc {
class CompletionQueue;
}

namespace pixeltrack::client {

/// It must outlive its streams. gRPC moves their bytes on the thread that waits here.
class Poller {
 public:
  Poller();
  ~Poller();

  /// Gives the next step of a stream, to be run under the lock that guards the streams; or nothing, after `limit`.
  std::function<void()> wait(std::chrono::milliseconds limit);

 private:
  friend class Stream;
  std::unique_ptr<grpc::CompletionQueue> queue_;
};

/// A stream opens, takes events until it is retired or breaks, and ends. It is not thread-safe.
class Stream {
 public:
  Stream(Poller& poller, const Access& access, const Target& target, Seconds reply_timeout);
  /// Only once it has an `ending`.
  ~Stream();

  /// Whether it takes events. It does from when the server has described itself.
  bool open() const { return capacity_ > 0 && !closing(); }
  bool closing() const { return retired_ || ending_; }
  /// Whether it has given a result, or stayed open for a while. A server that turns streams away does neither.
  bool proven() const { return proven_; }
  /// How many events the server takes at a time.
  std::size_t capacity() const { return capacity_; }
  std::size_t load() const { return unsent_.size() + sent_.size(); }
  /// A suspect has its stream to itself.
  bool holds_suspect() const;
  Clock::time_point started() const { return started_; }
  Clock::time_point last_used() const { return last_used_; }

  /// Takes the first of `jobs`.
  void send(Jobs& jobs);
  /// Takes no more events, and ends when it has the replies to those that it has.
  void retire();
  void abort(Ending ending);
  /// Looks at the clock and at the connection. Call it every now and then.
  void watch(Clock::time_point now);

  Jobs take_answered();
  /// Null until gRPC is done with the stream.
  const Ending* ending() const { return pending_ == 0 && ending_ ? &*ending_ : nullptr; }
  /// After the end. If that was a death, it is counted for the events that the server may have seen.
  Jobs take_unanswered();

 private:
  friend class Poller;
  struct Step;
  struct Calls;

  /// The tag for an operation that is about to start.
  void* expect(Step& step);
  void write();
  void on_start(bool ok);
  void on_info(bool ok);
  void on_write(bool ok);
  void on_read(bool ok);
  void on_finish(bool ok);

  std::string address_;
  Seconds reply_timeout_;
  std::unique_ptr<Calls> calls_;
  Jobs unsent_;
  Jobs sent_;  ///< oldest first
  Jobs answered_;
  std::size_t capacity_ = 0;
  Clock::time_point started_ = Clock::now();
  Clock::time_point opened_;
  Clock::time_point last_used_;
  std::optional<Ending> ending_;  ///< the first cause counts
  int pending_ = 0;               ///< operations that gRPC has not reported yet
  bool can_write_ = true;
  bool broken_ = false;
  bool retired_ = false;
  bool proven_ = false;
};

}  // namespace pixeltrack::client
