// Where a back end's time goes.
#pragma once

#include <array>
#include <atomic>
#include <chrono>
#include <mutex>
#include <span>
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
  /// Up to this many stages need no allocation.
  static constexpr std::size_t kUsualStages = 32;

  StageTimes() { totals_.reserve(kUsualStages); }

  /// Timing costs time, so it is off until this is called.
  void enable() { enabled_ = true; }
  bool enabled() const { return enabled_; }

  /// The names must be literals.
  void add(std::span<const StageTime> laps);
  /// In the order in which the stages first ran.
  std::vector<StageTime> totals() const;

 private:
  std::atomic<bool> enabled_ = false;
  mutable std::mutex mutex_;
  std::vector<StageTime> totals_;
};

/// Does nothing unless timing is enabled. An event has dozens of laps, so they are summed here and booked at the end.
class Stopwatch {
 public:
  explicit Stopwatch(StageTimes& times) : times_(times.enabled() ? &times : nullptr) {
    if (running()) last_ = std::chrono::steady_clock::now();
  }
  Stopwatch(const Stopwatch&) = delete;
  Stopwatch& operator=(const Stopwatch&) = delete;
  ~Stopwatch();

  bool running() const { return times_ != nullptr; }

  /// Gives the time since the last lap to a stage, whose name must be a literal.
  void lap(std::string_view stage) {
    if (running()) add_lap(stage);
  }

  /// For a loop whose rounds are too short to time them all. This sets the time since the last lap aside.
  void set_aside() {
    if (running()) aside_ += take_seconds();
  }
  /// Sets that time aside too, and shares all of it among the stages so far, in proportion to their own times.
  void share_out();

 private:
  void add_lap(std::string_view stage);
  double take_seconds();

  StageTimes* times_;
  std::chrono::steady_clock::time_point last_;
  std::array<StageTime, StageTimes::kUsualStages> sums_;
  std::size_t stages_ = 0;
  double aside_ = 0;  ///< seconds
};

}  // namespace pixeltrack
