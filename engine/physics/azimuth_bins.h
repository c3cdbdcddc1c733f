// Where to look for a hit's partners.
#pragma once

#include "engine/phase1/constants.h"
#include "engine/physics/numbers.h"

namespace pixeltrack {

struct AzimuthBins {
  static constexpr int kShift = 6;
  static constexpr int kCount = 65536 >> kShift;

  /// Keys order hits by layer, and then by bin.
  static constexpr int kKeys = kLayers * kCount;
  template <class Int>
  static PIXELTRACK_HD Int key(Int layer, Int iphi) {
    return ((layer << 16) + (iphi & 0xFFFF)) >> kShift;
  }
  static PIXELTRACK_HD int first_key(int layer) { return layer * kCount; }

  /// The bins that hold all within `max_delta` of `iphi`. The end may lie in the next turn.
  template <class Int>
  struct Window {
    Int first;
    Int end;
  };
  template <class Int>
  static PIXELTRACK_HD Window<Int> window(Int iphi, std::int32_t max_delta) {
    const Int start = (iphi - max_delta) & 0xFFFF;
    return {start >> kShift, ((start + 2 * max_delta) >> kShift) + 1};
  }
};

}  // namespace pixeltrack
