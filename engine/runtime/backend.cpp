#include "engine/runtime/backend.h"

#include <fmt/core.h>

#include <algorithm>
#include <exception>
#include <new>

#include "engine/model/conditions.h"
#include "engine/model/results.h"

namespace pixeltrack {
namespace {

bool has_unusable_beam_spot(const Work& work) {
  return work.event->beam_spot && !is_usable(*work.event->beam_spot);
}

void fail_all(std::span<const Work> batch, std::string_view cause) {
  for (const Work& work : batch) refuse(*work.result, Status::kFailed, cause);
}

}  // namespace

std::string describe(const Backend& backend) {
  return fmt::format("{} {} ({})", backend.name(), backend.device_index(), backend.device());
}

void Worker::reconstruct(std::span<const Work> batch) {
  while (!batch.empty()) {
    if (has_unusable_beam_spot(batch.front())) {
      refuse(*batch.front().result, Status::kInvalid,
             fmt::format("the beam spot must be finite, and within {} cm of the origin on each axis", kMaxBeamOffset));
      batch = batch.subspan(1);
      continue;
    }
    const std::span valid(batch.begin(), std::find_if(batch.begin(), batch.end(), has_unusable_beam_spot));
    for (const Work& work : valid) reset(*work.result);
    try {
      if (fault_.empty()) run(valid);
    } catch (const std::bad_alloc&) {
      fail_all(valid, "out of memory");
    } catch (const std::exception& error) {
      fault_ = error.what();
    }
    if (!fault_.empty()) fail_all(valid, fault_);
    batch = batch.subspan(valid.size());
  }
}

}  // namespace pixeltrack
