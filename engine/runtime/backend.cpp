#include "engine/runtime/backend.h"

#include <fmt/core.h>

#include <algorithm>
#include <exception>
#include <new>

#include "engine/model/results.h"
#include "engine/runtime/hit_input.h"
#include "engine/runtime/tracking_tables.h"
#include "pixeltrack/error.h"

namespace pixeltrack {
namespace {

bool has_unusable_beam_spot(const Work& work) {
  return work.event->beam_spot && !is_usable(*work.event->beam_spot);
}

void fail_all(std::span<const Work> batch, std::string_view cause) {
  for (const Work& work : batch) refuse(*work.result, Status::kFailed, cause);
}

}  // namespace

const char* cause_of(const std::exception& error) {
  return dynamic_cast<const std::bad_alloc*>(&error) != nullptr ? "out of memory" : error.what();
}

std::string describe(const Backend& backend) {
  return fmt::format("{} {} ({})", backend.name(), backend.device_index(), backend.device());
}

std::vector<Setup> prepare_setups(const Backends& backends, const Conditions& conditions,
                                  std::span<const ReconstructionSettings> presets) {
  for (const ReconstructionSettings& preset : presets) check_preset(conditions.detector, preset);
  std::vector<Setup> setups(presets.size());
  for (const auto& backend : backends) {
    try {
      const PreparedList prepared = backend->prepare(conditions, presets);
      for (std::size_t i = 0; i < setups.size(); ++i) setups[i].on_backend.push_back(prepared[i]);
    } catch (const std::exception& error) {
      throw Error(fmt::format("{} cannot take the conditions: {}", describe(*backend), cause_of(error)));
    }
  }
  return setups;
}

void refuse_for_lack_of_conditions(std::span<const Work> batch) {
  for (const Work& work : batch) refuse(*work.result, Status::kNoConditions, "the event was given no conditions");
}

void Worker::reconstruct(std::span<const Work> batch) {
  while (!batch.empty()) {
    if (has_unusable_beam_spot(batch.front())) {
      refuse(*batch.front().result, Status::kInvalid, rule_for_beam_spots());
      batch = batch.subspan(1);
      continue;
    }
    const auto must_wait = [&](const Work& work) {
      return work.prepared != batch.front().prepared || has_unusable_beam_spot(work);
    };
    const std::span valid(batch.begin(), std::find_if(batch.begin(), batch.end(), must_wait));
    for (const Work& work : valid) reset(*work.result);
    try {
      if (fault_.empty()) run(valid);
    } catch (const std::bad_alloc& error) {
      fail_all(valid, cause_of(error));
    } catch (const std::exception& error) {
      fault_ = error.what();
    }
    if (!fault_.empty()) fail_all(valid, fault_);
    batch = batch.subspan(valid.size());
  }
}

}  // namespace pixeltrack
