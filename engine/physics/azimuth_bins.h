// Where to look for a hit's partners.
#pragma once

#include "engine/physics/numbers.h"

namespace pixeltrack {

struct AzimuthBins {
  static constexpr int kShift = 6;
  static constexpr int kCount = 65536 >> kShift;

  template <class Int>
  static PIXELTRACK_HD Int of(Int iphi) {
    return (iphi & 0xFFFF) >> kShift;
  }

  /// The bins that hold all within `max_delta` of `iphi`. The end may lie in the next turn.
  struct Window {
    int first;
    int end;
  };
  static PIXELTRACK_HD Window window(std::int32_t iphi, std::int32_t max_delta) {
    const int start = (iphi - max_delta) & 0xFFFF;
    return {start >> kShift, ((start + 2 * max_delta) >> kShift) + 1};
  }
};

}  // namespace pixeltrack
