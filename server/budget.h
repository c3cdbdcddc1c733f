// The events and bytes that the server holds, from the reading of a request until its reply has been written.
//
// The aim is that whoever asks for little always gets it. Half of the bytes are kept for calls that hold nothing, and
// nobody gets more than a quarter of what is left, so large requests are refused long before small ones.
#pragma once

#include <cstddef>
#include <mutex>

#include "server/metrics.h"

namespace pixeltrack {

/// Any thread may call any method.
class Budget {
 public:
  Budget(std::size_t max_events, std::size_t max_bytes, Metrics& metrics)
      : max_events_(max_events), max_bytes_(max_bytes), metrics_(metrics) {}

  /// If so, only a call that holds nothing should ask for more.
  bool crowded() const {
    const std::lock_guard lock(mutex_);
    return events_ >= max_events_ || bytes_ >= max_bytes_ / 2;
  }

  /// Whether a call that holds `bytes` should ask for more.
  bool invites(std::size_t bytes) const { return bytes < max_bytes_ / 8 && !crowded(); }

  /// Adds an event, or else returns false.
  bool take(std::size_t bytes) {
    const std::lock_guard lock(mutex_);
    if (events_ > 0 && !fits(bytes)) return false;
    set(events_ + 1, bytes_ + bytes);
    return true;
  }

  /// Changes the size of an event that it has, or else returns false.
  bool resize(std::size_t from, std::size_t to) {
    const std::lock_guard lock(mutex_);
    if (events_ > 1 && to > from && !fits(to - from)) return false;
    set(events_, bytes_ - from + to);
    return true;
  }

  void release(std::size_t bytes) {
    const std::lock_guard lock(mutex_);
    set(events_ - 1, bytes_ - bytes);
  }

 private:
  bool fits(std::size_t bytes) const { return bytes_ + 4 * bytes <= max_bytes_; }

  void set(std::size_t events, std::size_t bytes) {
    events_ = events;
    bytes_ = bytes;
    metrics_.set_held(events, bytes);
  }

  std::size_t max_events_;
  std::size_t max_bytes_;
  Metrics& metrics_;

  mutable std::mutex mutex_;
  std::size_t events_ = 0;
  std::size_t bytes_ = 0;
};

}  // namespace pixeltrack
