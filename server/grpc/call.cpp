#include "server/grpc/call.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "engine/model/assert.h"
#include "proto/batches.h"
#include "proto/wire.h"
#include "server/grpc/grpc_bytes.h"
#include "server/log.h"

namespace pixeltrack {
namespace {

grpc::Status status_in_place_of(const std::optional<Reply>& reply) {
  if (!reply) return {grpc::StatusCode::RESOURCE_EXHAUSTED, "the server is out of memory"};
  return {static_cast<grpc::StatusCode>(reply->error_code), reply->error};
}

}  // namespace

Calls::Call::Call(Calls& calls, grpc::CallbackServerContext& context, const Method& method, std::shared_ptr<Peer> peer,
                  bool waits)
    : calls_(calls), context_(context), method_(method), peer_(std::move(peer)) {
  if (waits) without_place_since_ = waiting_since_;
  advance(std::unique_lock(mutex_));
}

void Calls::Call::give_a_place() {
  std::unique_lock lock(mutex_);
  const Clock::time_point now = Clock::now();
  waited_for_place_ = now - without_place_since_.value_or(now);
  without_place_since_.reset();
  waiting_since_ = now;
  advance(std::move(lock));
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
  const bool waiting = writing() || (unary() && reading_ && !end_);
  patience += Seconds(static_cast<float>(outgoing_bytes_) / kLeastBytesPerSecond);
  if (!waiting || now - waiting_since_ < std::min(patience, Seconds(calls_.settings_.stall_seconds)) || gone_) return;
  calls_.metrics_.cut_off(CutOff::kStalled);
  log(Level::kWarning, fmt::format("cancelled a call from {}, which does not {}", context_.peer(),
                                   writing() ? "read its replies" : "send its request"));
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
  peer_->account_for(incoming_.Length());
  // A batch of one event is a few bytes larger than its request.
  const std::size_t limit = calls_.settings_.max_request_bytes + (method_.batches ? kMaxFieldStartBytes : 0);
  std::optional<Message> message = take_message(incoming_, limit);
  if (!message) return end_with({StatusCode::INVALID_ARGUMENT, "a compressed request does not inflate"});
  std::size_t held = message->size();
  std::vector<Message> requests;
  if (!method_.batches) {
    requests.push_back(std::move(*message));
  } else {
    try {
      requests = requests_of(*message, [this](std::uint64_t key) { return find_memory(key); });
    } catch (const Error& error) {
      return end_with({StatusCode::INVALID_ARGUMENT, error.what()});
    }
    message.reset();
    // A batch in shared memory is so small that the headers around it are no small share.
    constexpr std::size_t kHeaderBytes = 128;
    if (!requests.empty() && requests.back().is_shared) peer_->account_for(kHeaderBytes);
  }
  // An oversized request that comes alone is answered at once, and so holds nothing.
  if (requests.size() == 1 && requests.front().size() > calls_.dispatcher_.held_bytes(requests.front())) held = 0;

  std::unique_lock lock(mutex_);
  if (end_) return;
  reading_ = false;
  if (const std::shared_ptr<const void> counted = lease(held)) {
    for (Message& request : requests) {
      if (!request.is_shared) request.lease = counted;
      request.waited_unread = waited_for_place_;
      unstarted_.push_back(std::move(request));
    }
    has_just_read_ = true;
    if (unary()) end_ = grpc::Status::OK;
  }
  advance(std::move(lock));
}

std::shared_ptr<const void> Calls::Call::lease(std::size_t bytes) {
  if (!calls_.budget_.take(bytes)) {
    end_ = calls_.refuse_as_full("server.max_queued_bytes");
    return nullptr;
  }
  bytes_ += bytes;
  return {this, [bytes](Call* call) {
            call->bytes_ -= bytes;
            call->calls_.budget_.give_back(bytes);
          }};
}

MemoryView Calls::Call::find_memory(std::uint64_t key) {
  const std::lock_guard lock(mutex_);
  if (!memory_.owner) {
    if (const std::shared_ptr<SharedMemory> memory = calls_.memories_.find(key)) memory_ = {memory->bytes(), memory};
    memory_key_ = key;
  }
  return key == memory_key_ ? memory_ : MemoryView();
}

void Calls::Call::deliver(Delivery delivery) {
  std::optional<Reply>& reply = delivery.reply;
  std::unique_lock lock(mutex_);
  PIXELTRACK_ASSERT(working_ > 0);  // the dispatcher delivers each event exactly once
  if (--working_ == 0) --calls_.working_calls_;
  const std::size_t size = reply ? reply->bytes.size() : 0;
  calls_.budget_.answer(delivery.room_bytes, size);
  bytes_ += size;
  reply_follows_ = delivery.another_follows;
  if (reply && reply->error_code == 0 && !gone_) {
    replies_.push_back(std::move(*reply));
  } else {
    release(1, size);
    if (!gone_) end_ = status_in_place_of(reply);
  }
  advance(std::move(lock));
}

void Calls::Call::OnWriteDone(bool ok) {
  outgoing_.Clear();
  if (ok) calls_.last_reply_ = Clock::now();
  std::unique_lock lock(mutex_);
  release(std::exchange(outgoing_events_, 0), outgoing_bytes_);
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

void Calls::Call::release(std::size_t events, std::size_t bytes) {
  PIXELTRACK_ASSERT(bytes <= bytes_);
  bytes_ -= bytes;
  calls_.budget_.release(events, bytes);
}

void Calls::Call::abandon() {
  gone_ = true;
  end_ = grpc::Status::CANCELLED;
  for (const Reply& reply : replies_) release(1, reply.bytes.size());
  replies_.clear();
  unstarted_.clear();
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
/// the stream's window is still with the dispatcher, which means that its events are queueing, or while a worker is
/// delivering several in a row. Otherwise each reply leaves at once, as it also does when a worker is waiting for its
/// room in the budget.
bool Calls::Call::burst_is_ready() const {
  const int window = calls_.settings_.max_events_per_stream;
  const int burst = std::max(4, method_.batches ? window / 8 : 0);
  return std::ssize(replies_) >= burst || (working_ <= window / 2 && !reply_follows_) || calls_.budget_.is_awaited();
}

void Calls::Call::submit_unstarted(std::unique_lock<std::mutex>& lock) {
  if (std::exchange(submitting_, true)) return;
  while (!unstarted_.empty() && (std::exchange(has_just_read_, false) || wants_a_request())) {
    Message request = std::move(unstarted_.front());
    unstarted_.pop_front();
    // A request in shared memory counts from now on, since the dispatcher may copy it.
    if (request.is_shared) request.lease = lease(calls_.dispatcher_.held_bytes(request));
    if (!request.lease) {
      unstarted_.clear();
      break;
    }
    calls_.budget_.add_event();
    if (working_++ == 0) ++calls_.working_calls_;
    lock.unlock();
    calls_.dispatcher_.submit(std::move(request), method_.codec, *this);
    lock.lock();
  }
  submitting_ = false;
}

void Calls::Call::pack_replies() {
  PIXELTRACK_ASSERT(due_ > 0 && due_ <= replies_.size());
  std::vector<Reply> replies;
  std::size_t message_bytes = 0;
  outgoing_bytes_ = 0;
  for (const std::size_t most = std::min(due_, method_.batches ? kMaxBatchEvents : 1); replies.size() < most;) {
    Reply& reply = replies_.front();
    message_bytes += reply.is_shared() ? 0 : reply.bytes.size();
    if (message_bytes > kMaxBatchBytes && !replies.empty()) break;
    outgoing_bytes_ += reply.bytes.size();
    replies.push_back(std::move(reply));
    replies_.pop_front();
  }
  due_ -= replies.size();
  outgoing_events_ = static_cast<int>(replies.size());
  (method_.batches ? to_batch(std::move(replies), memory_.bytes) : to_buffer(std::move(replies.front())))
      .Swap(&outgoing_);
}

void Calls::Call::advance(std::unique_lock<std::mutex> lock) {
  submit_unstarted(lock);
  // The thread that is submitting comes here afterwards, so the call must not end before that.
  if (!submitting_ && unstarted_.empty()) {
    if (end_) {
      if (unanswered() == 0 && !std::exchange(finished_, true)) {
        if (!unary()) repeat_in_trailer(*end_, context_);
        Finish(*end_);
      }
    } else if (!reading_ && !without_place_since_ && wants_a_request()) {
      reading_ = true;
      StartRead(&incoming_);
    }
  }
  if (burst_is_ready()) due_ = replies_.size();
  if (writing() || due_ == 0) return;
  waiting_since_ = Clock::now();
  pack_replies();
  // gRPC writes to the socket on this thread. Unlock first, so that `OnWriteDone` does not have to wait for the mutex.
  lock.unlock();
  StartWrite(&outgoing_);
}

}  // namespace pixeltrack
