// One stream of events on a connection of its own, and the queue on which gRPC reports what has happened to it.
#pragma once

#include <functional>
#include <memory>
#include <optional>

#include "client/access.h"
#include "client/ending.h"
#include "client/job.h"

namespace grpc {
class ByteBuffer;
class CompletionQueue;
}  // namespace grpc

namespace pixeltrack::client {

/// A poller must outlive its streams. gRPC moves their bytes on the thread that waits here.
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
  /// The longest that an event is held back, so that others can join its message.
  static constexpr std::chrono::milliseconds kLongestHold{1};

  /// Without `batches`, each message holds one event, as servers of release 0.1 need.
  Stream(Poller& poller, const Access& access, const Target& target, Seconds reply_timeout, bool batches);
  /// A stream may be destroyed only once it has an `ending`.
  ~Stream();

  /// Whether it takes events. It does once the server has described itself, and has given or refused shared memory.
  bool open() const { return capacity_ > 0 && !closing(); }
  bool closing() const { return retired_ || ending_; }
  /// Whether it has given a result, or stayed open for a while. A server that turns streams away does neither.
  bool proven() const { return proven_; }
  /// How many events the server takes at a time.
  std::size_t capacity() const { return capacity_; }
  std::size_t load() const { return unsent_.size() + sent_.size(); }
  bool has_unsent() const { return !unsent_.empty(); }
  /// Whether its only event is a suspect.
  bool holds_suspect() const;
  Clock::time_point started() const { return started_; }
  Clock::time_point last_used() const { return last_used_; }

  /// Null unless the server shares memory with this stream.
  const std::shared_ptr<SharedMemory>& memory() const { return memory_; }
  /// Whether the server's workers have enough of this stream's events that a further event may be held back.
  bool may_hold() const { return batches_ && sent_.size() >= enough_work_; }

  /// Takes the first of `jobs`, which leaves with a later call of `write`.
  void send(Jobs& jobs);
  /// Writes a message, unless there is nothing to write or gRPC is busy. If `more_may_come`, it may hold a few events
  /// back; it must then be called again within `kLongestHold`.
  void write(bool more_may_come);
  /// Takes no more events, and ends when it has the replies to those that it has.
  void retire();
  void abort(Ending ending);
  /// Looks at the clock and at the connection. Call it every now and then.
  void watch(Clock::time_point now);

  /// What the server has said of itself. It is given once, and is null before and after that.
  const v1::GetInfoReply* take_info();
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
  bool holds_back(Clock::time_point now) const;
  /// Moves the job's request to the shared memory and finds room for its reply, as far as they fit.
  void place_in_memory(Job& job) const;
  grpc::ByteBuffer pack_requests(Clock::time_point now);
  /// These two throw `Error` if the server's message makes no sense.
  void unpack_replies();
  Job& take_reply(PieceReader reply);
  void look_for_memory();
  void start_taking_events();
  void on_start(bool ok);
  void on_info(bool ok);
  void on_write(bool ok);
  void on_read(bool ok);
  void on_finish(bool ok);

  std::string address_;
  Seconds reply_timeout_;
  bool batches_;
  std::unique_ptr<Calls> calls_;
  Jobs unsent_;
  Jobs sent_;  ///< oldest first
  Jobs answered_;
  std::size_t capacity_ = 0;
  std::size_t enough_work_ = 2;
  std::optional<Socket> asked_for_memory_;  ///< the connection on which the server's offer is awaited
  std::shared_ptr<SharedMemory> memory_;
  std::size_t largest_recent_reply_ = 0;  ///< in bytes
  Clock::time_point started_ = Clock::now();
  Clock::time_point opened_;
  Clock::time_point last_used_;
  std::optional<Ending> ending_;  ///< the first cause counts
  int pending_ = 0;               ///< operations that gRPC has not reported yet
  bool can_write_ = true;
  bool broken_ = false;
  bool retired_ = false;
  bool proven_ = false;
  bool info_taken_ = false;
};

}  // namespace pixeltrack::client
