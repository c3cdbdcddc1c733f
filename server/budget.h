// The events and bytes that the server holds, from the reading of a request until its reply has been written.
//
// The aim is that whoever asks for little always gets it. Half of the bytes are kept for calls that hold nothing, and
// no request gets more than a quarter of what is left, so large requests are refused long before small ones. A reply is
// never refused here, since its work is done: it waits for room, and is built only then.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <mutex>

#include "server/metrics.h"

namespace pixeltrack {

/// An event passes through `take`, perhaps `wait_for_room`, `answer` and `release`. Any thread may call any method.
class Budget {
 public:
  Budget(std::size_t max_events, std::size_t max_bytes, Metrics& metrics)
      : max_events_(max_events), max_bytes_(max_bytes), metrics_(metrics) {}

  /// Whether a reply waits for others to be written.
  bool is_awaited() const { return waiting_ > 0; }

  /// If so, only a call that holds nothing should ask for more.
  bool crowded() const {
    const std::lock_guard lock(mutex_);
    return events_ >= max_events_ || bytes() >= max_bytes_ / 2 || is_awaited();
  }

  /// Whether a call that holds `held` bytes should ask for more.
  bool invites(std::size_t held) const { return held < max_bytes_ / 8 && !crowded(); }

  /// Adds an event, or else returns false.
  bool take(std::size_t request) {
    const std::lock_guard lock(mutex_);
    if (events_ > 0 && !is_modest(request)) return false;
    ++events_;
    request_bytes_ += request;
    publish();
    return true;
  }

  /// Takes room to build a reply in. It waits only for other replies, which leave without a worker's help, and never
  /// for requests, which do not. Returns false if `gone` comes true first.
  bool wait_for_room(std::size_t room, const std::atomic<bool>& gone) {
    std::unique_lock lock(mutex_);
    const auto fits = [&] { return reply_bytes_ == 0 || is_modest(room) || bytes() + room <= max_bytes_ / 4 * 3; };
    if (!fits()) {
      ++waiting_;
      while (!gone && !freed_.wait_for(lock, std::chrono::milliseconds(50), fits)) {
      }
      --waiting_;
      if (!fits()) return false;
    }
    reply_bytes_ += room;
    publish();
    return true;
  }

  /// Replaces an event's request, and the room that it has taken, by its reply.
  void answer(std::size_t request, std::size_t room, std::size_t reply) {
    const std::lock_guard lock(mutex_);
    request_bytes_ -= request;
    reply_bytes_ = reply_bytes_ - room + reply;
    publish();
  }

  void release(std::size_t reply) {
    const std::lock_guard lock(mutex_);
    --events_;
    reply_bytes_ -= reply;
    publish();
  }

 private:
  // These need the mutex.
  std::size_t bytes() const { return request_bytes_ + reply_bytes_; }
  bool is_modest(std::size_t more) const { return bytes() + 4 * more <= max_bytes_; }
  void publish() {
    metrics_.set_held(events_, bytes());
    if (is_awaited()) freed_.notify_all();
  }

  std::size_t max_events_;
  std::size_t max_bytes_;
  Metrics& metrics_;

  mutable std::mutex mutex_;
  std::condition_variable freed_;
  std::atomic<int> waiting_ = 0;
  std::size_t events_ = 0;
  std::size_t request_bytes_ = 0;
  std::size_t reply_bytes_ = 0;  ///< of replies that are being built, or have yet to be written
};

}  // namespace pixeltrack
