// Notices gains that are used with the wrong factors. Nothing else would: if nearly every pixel saturates, plausible
// tracks still come out, and if nearly none reaches a threshold, the event merely looks empty.
//
// It calibrates a sample of an event's words on the host, so it works alike for every back end and changes no result.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "engine/conditions/conditions.h"
#include "pixeltrack/event.h"

namespace pixeltrack {

/// The little that a watch keeps of a set of conditions: the gain of one column for each chip.
struct ChipGains;
std::shared_ptr<const ChipGains> make_chip_gains(const Conditions& conditions);

/// Watches the events of one set of conditions with one preset. Any thread may use it.
class ChargeWatch {
 public:
  using Clock = std::chrono::steady_clock;

  /// `settings` are the preset's, as `applied_to` the conditions.
  ChargeWatch(std::shared_ptr<const ChipGains> gains, const ReconstructionSettings& settings);

  /// Gives a warning if most of the event's pixels saturate, or are too faint to be real. It then keeps quiet for a
  /// minute, since the next events will be alike.
  std::optional<std::string> check(std::span<const Fragment> fragments, Clock::time_point now = Clock::now()) const;

  /// Counts an event, and says whether to `check` it: the first and then every 16th, as wrong gains spoil all alike.
  bool is_due() const { return events_.fetch_add(1, std::memory_order_relaxed) % 16 == 0; }

 private:
  std::shared_ptr<const ChipGains> gains_;
  CalibrationSettings calibration_;
  std::int32_t faint_charge_;  ///< electrons
  mutable std::atomic<Clock::time_point> quiet_until_ = Clock::time_point::min();
  mutable std::atomic<std::uint32_t> events_ = 0;
};

}  // namespace pixeltrack
