// Each layer's hits are sorted into bins of azimuth, so that a hit's partners are a range of a neighbouring layer.
#pragma once

#include "engine/physics/numbers.h"

namespace pixeltrack {

struct AzimuthBins {
  static constexpr int kShift = 6;
  static constexpr int kCount = 65536 >> kShift;

  /// Keys order hits by layer, and then by bin.
  template <class Int>
  static PIXELTRACK_HD Int key(Int layer, Int iphi) {
    return ((layer << 16) + (iphi & 0xFFFF)) >> kShift;
  }
  static PIXELTRACK_HD int first_key(int layer) { return layer * kCount; }

  /// The bins that hold every azimuth within `max_delta` of `iphi`. The end may exceed `kCount`, and then counts on
  /// into a second turn.
  template <class Int>
  struct Window {
    Int first;
    Int end;
  };
  template <class Int>
  static PIXELTRACK_HD Window<Int> window(Int iphi, Int max_delta) {
    const Int start = (iphi - max_delta) & 0xFFFF;
    return {start >> kShift, ((start + max_delta + max_delta) >> kShift) + 1};
  }
};

}  // namespace pixeltrack
