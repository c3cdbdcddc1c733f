// What the host says to start a kernel.
#pragma once

#include "engine/kernels/batch.h"

namespace pixeltrack::kernels {

struct Launch {
  int kernel = 0;  ///< its place in `Pipeline`
  int teams_per_event = 0;
  int team_size = 0;  ///< a wish: kernels give the same result with any size
  Batch batch = {};

  PIXELTRACK_HD int teams() const { return teams_per_event * batch.events.size; }
};

}  // namespace pixeltrack::kernels
