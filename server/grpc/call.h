// One unary call or stream of events: it reads requests, hands them to the dispatcher and writes the replies. It slows
// a client down by not reading.
#pragma once

#include <deque>
#include <optional>

#include "server/batch.h"
#include "server/grpc/calls.h"

namespace pixeltrack {

/// gRPC allows one read and one write at a time, and never runs a reaction from within the call that starts one.
/// A call lasts until each of its events has come back from the dispatcher, even if its client has gone.
class Calls::Call final : public grpc::ServerGenericBidiReactor, public Recipient {
 public:
  /// A call that `waits` reads nothing until `give_a_place`.
  Call(Calls& calls, grpc::CallbackServerContext& context, const Method& method, std::shared_ptr<Peer> peer,
       bool waits);

  // These two need the mutex of `Calls`.
  void give_a_place();
  std::optional<Clock::time_point> waits_for_a_place_since() const { return without_place_since_; }

  /// Accepts no more events, and ends the call with `status` once the accepted events are answered. If the call is
  /// already ending, it keeps its earlier status.
  void end_with(const grpc::Status& status);
  /// Cancels the call if it has been waiting for its client for too long. A large reply is given more time than
  /// `patience`, up to `server.stall_seconds`.
  void cancel_if_stalled(Clock::time_point now, std::chrono::duration<float> patience);
  /// Starts to write replies that were held back for a burst, if a worker is waiting for their room in the budget.
  void hurry();

  bool unary() const { return method_.unary; }
  Peer& peer() const { return *peer_; }

 private:
  void OnReadDone(bool ok) override;
  void OnWriteDone(bool ok) override;
  void OnCancel() override;
  void OnDone() override;

  bool has_gone() const override { return gone_; }
  bool wait_for_room(std::size_t bytes) override { return calls_.budget_.wait_for_room(bytes, gone_); }
  void deliver(Delivery delivery) override;

  /// A call keeps to the memory that it names first.
  MemoryView find_memory(std::uint64_t key);

  // These need the mutex.
  int unanswered() const { return working_ + static_cast<int>(replies_.size()) + outgoing_events_; }
  bool writing() const { return outgoing_events_ > 0; }
  /// Counts `bytes` of requests until the result is destroyed. If the server is too full for them, this returns null
  /// and has the call end.
  std::shared_ptr<const void> lease(std::size_t bytes);
  void release(std::size_t events, std::size_t bytes);
  /// Drops the replies that wait, and marks the call as gone, which stops the work on its events.
  void abandon();
  bool wants_a_request() const;
  bool burst_is_ready() const;
  /// Hands the requests that have been read to the dispatcher, as far as the call may have more events there.
  void submit_unstarted(std::unique_lock<std::mutex>& lock);
  /// Moves as many of the due replies as one message takes to `outgoing_`.
  void pack_replies();
  /// Starts whichever of the next read, the next write and the end of the call is due. Every change of state ends here.
  /// The call may have been deleted when this returns.
  void advance(std::unique_lock<std::mutex> lock);

  Calls& calls_;
  grpc::CallbackServerContext& context_;
  const Method& method_;
  std::shared_ptr<Peer> peer_;
  grpc::ByteBuffer incoming_;
  grpc::ByteBuffer outgoing_;
  /// The call was cancelled, or its client can no longer be written to.
  std::atomic<bool> gone_ = false;
  std::atomic<std::size_t> bytes_ = 0;  ///< what this call holds of the `Budget`

  std::mutex mutex_;
  std::optional<Clock::time_point> without_place_since_;
  Clock::duration waited_for_place_ = {};
  std::deque<Message> unstarted_;  ///< requests that have been read, and wait for the call's turn
  int working_ = 0;                ///< events with the dispatcher
  std::deque<Reply> replies_;      ///< waiting to be written
  std::size_t due_ = 0;            ///< how many of `replies_` belong to a burst that has begun
  int outgoing_events_ = 0;
  std::size_t outgoing_bytes_ = 0;
  Clock::time_point waiting_since_ = Clock::now();  ///< for the write, or for a unary call's request
  /// Set once the call accepts no more events. It finishes with this status when all its events are answered.
  std::optional<grpc::Status> end_;
  bool reading_ = false;
  bool has_just_read_ = false;  ///< the first request of a message waits for no turn, since the read has done so
  bool submitting_ = false;     ///< some thread is in `submit_unstarted`, perhaps without the mutex
  bool reply_follows_ = false;  ///< see `Delivery::another_follows`
  bool finished_ = false;
  std::uint64_t memory_key_ = 0;
  MemoryView memory_;
};

}  // namespace pixeltrack
