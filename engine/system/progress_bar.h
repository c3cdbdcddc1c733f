#pragma once

#include <chrono>
#include <cstdint>

namespace pixeltrack {

/// Draws on standard error if that is a terminal, and otherwise does nothing. It leaves no trace when it goes.
class ProgressBar {
 public:
  ProgressBar();
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() { erase(); }

  /// Cheap enough to call for every event. `fraction` goes from 0 to 1; more is shown as 1.
  void show(std::uint64_t done, double fraction);
  /// Frees the line for a message, until the next `show`.
  void erase();

 private:
  using Clock = std::chrono::steady_clock;

  bool terminal_;
  bool visible_ = false;
  Clock::time_point started_ = Clock::now();
  Clock::time_point drawn_;
};

}  // namespace pixeltrack
