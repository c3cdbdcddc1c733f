#include "engine/runtime/stage_times.h"

#include <algorithm>
#include <utility>

namespace pixeltrack {

void StageTimes::add(std::span<const StageTime> laps) {
  const std::lock_guard lock(mutex_);
  for (const auto& [name, seconds] : laps) {
    const auto known = std::ranges::find(totals_, name, &StageTime::name);
    (known != totals_.end() ? *known : totals_.emplace_back(StageTime{name})).seconds += seconds;
  }
}

std::vector<StageTime> StageTimes::totals() const {
  const std::lock_guard lock(mutex_);
  return totals_;
}

Stopwatch::~Stopwatch() {
  if (running()) times_->add({sums_.data(), stages_});
}

void Stopwatch::add_lap(std::string_view stage) {
  if (stages_ == sums_.size()) times_->add({sums_.data(), std::exchange(stages_, 0)});
  std::size_t i = 0;
  while (i < stages_ && sums_[i].name.data() != stage.data()) ++i;
  if (i == stages_) sums_[stages_++] = {stage};
  sums_[i].seconds += take_seconds();
}

void Stopwatch::share_out() {
  const std::span<StageTime> stages(sums_.data(), stages_);
  double timed = 0;
  for (const StageTime& stage : stages) timed += stage.seconds;
  if (timed == 0) return;
  const double factor = 1 + (std::exchange(aside_, 0) + take_seconds()) / timed;
  for (StageTime& stage : stages) stage.seconds *= factor;
}

double Stopwatch::take_seconds() {
  const auto now = std::chrono::steady_clock::now();
  return std::chrono::duration<double>(now - std::exchange(last_, now)).count();
}

}  // namespace pixeltrack
