// Counts the events and bytes that the server holds, and applies `server.max_queued_events` and
// `server.max_queued_bytes` to them. An event is held from the reading of its request until its reply has been written.
// docs/service.md has an example.
//
// The aim is that a client that asks for little always gets it. Once half of the bytes are in use, only calls that hold
// nothing are read. No request gets more than a quarter of the free bytes, so large requests are refused long before
// small requests. A reply is never refused here, since its work is done: it waits for room, and is built only then.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <mutex>

#include "engine/model/assert.h"
#include "server/metrics.h"

namespace pixeltrack {

/// A message passes through `take` and `give_back`. Each event in it passes through `add_event`, perhaps
/// `wait_for_room`, `answer` and `release`. Any thread may call any method.
class Budget {
 public:
  Budget(std::size_t max_events, std::size_t max_bytes, Metrics& metrics)
      : max_events_(max_events), max_bytes_(max_bytes), metrics_(metrics) {}

  /// Whether some worker is blocked in `wait_for_room`, until other replies have been written.
  bool is_awaited() const { return waiting_ > 0; }

  /// Whether the server is so full that only a call that holds nothing should read another request.
  bool crowded() const {
    const std::lock_guard lock(mutex_);
    return events_ >= max_events_ || bytes() >= max_bytes_ / 2 || is_awaited();
  }

  /// Whether a call that already holds `held` bytes should read another request. A call reads ahead only up to an
  /// eighth of the bytes.
  bool invites(std::size_t held) const { return held < max_bytes_ / 8 && !crowded(); }

  /// Adds a message of `request` bytes, or returns false if that is too large for the free bytes. A server without
  /// events takes any message.
  bool take(std::size_t request) {
    const std::lock_guard lock(mutex_);
    if (events_ > 0 && !is_modest(request)) return false;
    request_bytes_ += request;
    publish();
    return true;
  }

  /// Ends a message, once the dispatcher is done with all its events.
  void give_back(std::size_t request) {
    const std::lock_guard lock(mutex_);
    PIXELTRACK_ASSERT(request <= request_bytes_);
    request_bytes_ -= request;
    publish();
  }

  void add_event() {
    const std::lock_guard lock(mutex_);
    ++events_;
    publish();
  }

  /// Reserves `room` bytes to build a reply in, and blocks until they fit. It waits only for other replies, which leave
  /// without a worker's help. Waiting for requests to leave could deadlock, since they need a worker. Returns false if
  /// `gone`, the call's flag of cancellation, comes true first.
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

  /// Gives back the room from `wait_for_room`, and holds the bytes of the finished reply instead.
  void answer(std::size_t room, std::size_t reply) {
    const std::lock_guard lock(mutex_);
    PIXELTRACK_ASSERT(room <= reply_bytes_);
    reply_bytes_ = reply_bytes_ - room + reply;
    publish();
  }

  /// Ends some events, once their replies, of `reply` bytes in all, have been written or dropped.
  void release(std::size_t events, std::size_t reply) {
    const std::lock_guard lock(mutex_);
    PIXELTRACK_ASSERT(events <= events_ && reply <= reply_bytes_);
    events_ -= events;
    reply_bytes_ -= reply;
    publish();
  }

 private:
  // These need the mutex.
  std::size_t bytes() const { return request_bytes_ + reply_bytes_; }
  /// Whether `more` bytes are at most a quarter of the free bytes.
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
