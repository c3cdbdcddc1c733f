#include "server/grpc/call.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "engine/model/assert.h"
#include "server/grpc/grpc_bytes.h"
#include "server/log.h"

namespace pixeltrack {
namespace {

grpc::Status status_in_place_of(const std::optional<Reply>& reply) {
  if (!reply) return {grpc::StatusCode::RESOURCE_EXHAUSTED, "the server is out of memory"};
  return {static_cast<grpc::StatusCode>(reply->error_code), reply->error};
}

}  // namespace

Calls::Call::Call(Calls& calls, grpc::CallbackServerContext& context, const Method& method, std::shared_ptr<Peer> peer)
    : calls_(calls), context_(context), method_(method), peer_(std::move(peer)) {
  advance(std::unique_lock(mutex_));
}

void Calls::Call::end_with(const grpc::Status& status) {
  std::unique_lock lock(mutex_);
  if (!end_) end_ = status;
  advance(std::move(lock));
}

void Calls::Call::cancel_if_stalled(Clock::time_point now, std::chrono::duration<float> patience) {
  using Seconds = std::chrono::duration<float>;
  constexpr float kLeastBytesPerSecond = 50e6;
  std::unique_lock lock(mutex_);
  const bool waiting = writing_ || (unary() && !end_);
  patience += Seconds(static_cast<float>(outgoing_bytes_) / kLeastBytesPerSecond);
  if (!waiting || now - waiting_since_ < std::min(patience, Seconds(calls_.settings_.stall_seconds)) || gone_) return;
  calls_.metrics_.cut_off(CutOff::kStalled);
  log(Level::kWarning, fmt::format("cancelled a call from {}, which does not {}", context_.peer(),
                                   writing_ ? "read its replies" : "send its request"));
  abandon();
  context_.TryCancel();
  advance(std::move(lock));
}

void Calls::Call::hurry() {
  std::unique_lock lock(mutex_);
  if (!replies_.empty()) advance(std::move(lock));
}

void Calls::Call::OnReadDone(bool ok) {
  using grpc::StatusCode;
  if (!ok)
    return end_with(unary() ? grpc::Status(StatusCode::INVALID_ARGUMENT, "the call has no request") : grpc::Status::OK);
  peer_->progressed = true;
  std::optional<Message> message = take_message(incoming_, calls_.settings_.max_request_bytes);
  if (!message) return end_with({StatusCode::INVALID_ARGUMENT, "a compressed request does not inflate"});
  const std::size_t held = calls_.dispatcher_.held_bytes(*message);

  std::unique_lock lock(mutex_);
  if (end_) return;
  if (!calls_.budget_.take(held)) {
    end_ = calls_.refuse_as_full("server.max_queued_bytes");
    return advance(std::move(lock));
  }
  bytes_ += held;
  if (working_++ == 0) ++calls_.working_calls_;
  if (unary()) end_ = grpc::Status::OK;
  lock.unlock();
  calls_.dispatcher_.submit(std::move(*message), method_.codec, *this);
  lock.lock();
  reading_ = false;
  advance(std::move(lock));
}

void Calls::Call::deliver(std::optional<Reply> reply, Held held) {
  std::unique_lock lock(mutex_);
  PIXELTRACK_ASSERT(working_ > 0);  // the dispatcher delivers each event exactly once
  if (--working_ == 0) --calls_.working_calls_;
  const std::size_t size = reply ? reply->size : 0;
  calls_.budget_.answer(held.request_bytes, held.room_bytes, size);
  bytes_ = bytes_ - held.request_bytes + size;
  if (reply && reply->error_code == 0 && !gone_) {
    replies_.push_back(std::move(*reply));
  } else {
    release(size);
    if (!gone_) end_ = status_in_place_of(reply);
  }
  advance(std::move(lock));
}

void Calls::Call::OnWriteDone(bool ok) {
  outgoing_.Clear();
  if (ok) calls_.last_reply_ = Clock::now();
  std::unique_lock lock(mutex_);
  writing_ = false;
  release(outgoing_bytes_);
  if (!ok) abandon();
  advance(std::move(lock));
}

void Calls::Call::OnCancel() {
  std::unique_lock lock(mutex_);
  abandon();
  advance(std::move(lock));
}

void Calls::Call::OnDone() {
  calls_.remove(*this);
  // The thread that called Finish may not have let go of the mutex yet.
  { const std::lock_guard lock(mutex_); }
  delete this;
}

void Calls::Call::release(std::size_t bytes) {
  PIXELTRACK_ASSERT(bytes <= bytes_);
  bytes_ -= bytes;
  calls_.budget_.release(bytes);
}

void Calls::Call::abandon() {
  gone_ = true;
  end_ = grpc::Status::CANCELLED;
  for (const Reply& reply : replies_) release(reply.size);
  replies_.clear();
  due_ = 0;
}

/// A stream that holds no event is always read. So a stream that is held back has an event, whose end calls `advance`
/// and asks this again: no stream is forgotten.
bool Calls::Call::wants_a_request() const {
  if (unanswered() == 0) return true;
  // A window is the most events that one stream may have unanswered, and is enough to keep the workers busy. All
  // streams together share a few windows, so that the queue stays short and the streams take turns.
  constexpr int kSharedWindows = 4;
  const int window = calls_.settings_.max_events_per_stream;
  const int share = std::max(1, kSharedWindows * window / std::max(1, calls_.working_calls_.load()));
  return unanswered() < window && working_ < share && calls_.budget_.invites(bytes_);
}

/// Waking gRPC's threads costs as much as moving an event's bytes. So replies leave in bursts while more than half of
/// the stream's window is still with the dispatcher, which means that its events are queueing. Otherwise each reply
/// leaves at once, as it also does when a worker is waiting for its room in the budget.
bool Calls::Call::burst_is_ready() const {
  constexpr std::size_t kBurst = 4;
  return replies_.size() >= kBurst || working_ <= calls_.settings_.max_events_per_stream / 2 ||
         calls_.budget_.is_awaited();
}

void Calls::Call::advance(std::unique_lock<std::mutex> lock) {
  if (end_) {
    if (unanswered() == 0 && !std::exchange(finished_, true)) Finish(*end_);
  } else if (!reading_ && wants_a_request()) {
    reading_ = true;
    StartRead(&incoming_);
  }
  if (burst_is_ready()) due_ = replies_.size();
  if (writing_ || due_ == 0) return;
  PIXELTRACK_ASSERT(due_ <= replies_.size());
  --due_;
  writing_ = true;
  waiting_since_ = Clock::now();
  outgoing_bytes_ = replies_.front().size;
  to_buffer(std::move(replies_.front())).Swap(&outgoing_);
  replies_.pop_front();
  // gRPC writes to the socket on this thread. Unlock first, so that `OnWriteDone` does not have to wait for the mutex.
  lock.unlock();
  StartWrite(&outgoing_);
}

}  // namespace pixeltrack
