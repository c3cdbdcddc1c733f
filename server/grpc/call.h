// One unary call or stream of events: it reads requests, hands them to the dispatcher and writes the replies. It slows
// a client down by not reading.
#pragma once

#include <deque>
#include <optional>

#include "server/grpc/calls.h"

namespace pixeltrack {

/// gRPC allows one read and one write at a time, and never runs a reaction from within the call that starts one.
/// A call lasts until each of its events has come back from the dispatcher, even if its client has gone.
class Calls::Call final : public grpc::ServerGenericBidiReactor, public Recipient {
 public:
  Call(Calls& calls, grpc::CallbackServerContext& context, const Method& method, std::shared_ptr<Peer> peer);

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
  void deliver(std::optional<Reply> reply, Held held) override;

  // These need the mutex.
  int unanswered() const { return working_ + static_cast<int>(replies_.size()) + (writing_ ? 1 : 0); }
  void release(std::size_t bytes);
  /// Drops the replies that wait, and marks the call as gone, which stops the work on its events.
  void abandon();
  bool wants_a_request() const;
  bool burst_is_ready() const;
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

  std::mutex mutex_;
  int working_ = 0;            ///< events with the dispatcher
  std::deque<Reply> replies_;  ///< waiting to be written
  std::size_t due_ = 0;        ///< how many of `replies_` belong to a burst that has begun
  std::size_t bytes_ = 0;      ///< what this call holds of the `Budget`
  std::size_t outgoing_bytes_ = 0;
  Clock::time_point waiting_since_ = Clock::now();  ///< for the write, or for a unary call's request
  /// Set once the call accepts no more events. It finishes with this status when all its events are answered.
  std::optional<grpc::Status> end_;
  bool reading_ = false;
  bool writing_ = false;
  bool finished_ = false;
};

}  // namespace pixeltrack
