#include "engine/runtime/stage_times.h"

#include <algorithm>

namespace pixeltrack {

void StageTimes::add(std::string_view name, double seconds) {
  const std::lock_guard lock(mutex_);
  const auto known = std::find_if(totals_.begin(), totals_.end(), [&](const StageTime& t) { return t.name == name; });
  (known != totals_.end() ? *known : totals_.emplace_back(StageTime{name})).seconds += seconds;
}

std::vector<StageTime> StageTimes::totals() const {
  const std::lock_guard lock(mutex_);
  return totals_;
}

}  // namespace pixeltrack
