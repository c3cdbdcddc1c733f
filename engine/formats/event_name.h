#pragma once

#include <cstdint>

#include "engine/model/settings.h"

namespace pixeltrack {

/// The experiment's name for an event.
struct EventName {
  RunTime time = {1, 1};
  std::uint64_t number = 0;
};

}  // namespace pixeltrack
