// Where a back end's time goes.
#pragma once

#include <atomic>
#include <chrono>
#include <mutex>
#include <string_view>
#include <vector>

namespace pixeltrack {

struct StageTime {
  std::string_view name;
  double seconds = 0;
};

/// Any thread may call any method.
class StageTimes {
 public:
  /// Timing costs time, so it is off until this is called.
  void enable() { enabled_ = true; }
  bool enabled() const { return enabled_; }

  /// `name` must be a literal.
  void add(std::string_view name, double seconds);
  /// In the order in which the stages first ran.
  std::vector<StageTime> totals() const;

 private:
  std::atomic<bool> enabled_ = false;
  mutable std::mutex mutex_;
  std::vector<StageTime> totals_;
};

/// Does nothing unless timing is enabled.
class Stopwatch {
 public:
  explicit Stopwatch(StageTimes& times) : times_(times.enabled() ? &times : nullptr) {
    if (running()) last_ = std::chrono::steady_clock::now();
  }

  bool running() const { return times_ != nullptr; }

  /// Books the time since the last lap.
  void lap(std::string_view stage) {
    if (!running()) return;
    const auto now = std::chrono::steady_clock::now();
    times_->add(stage, std::chrono::duration<double>(now - last_).count());
    last_ = now;
  }

 private:
  StageTimes* times_;
  std::chrono::steady_clock::time_point last_;
};

}  // namespace pixeltrack
