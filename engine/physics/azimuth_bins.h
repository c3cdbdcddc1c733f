// Where to look for a hit's partners.
#pragma once

#include "engine/model/settings.h"
#include "engine/physics/numbers.h"

namespace pixeltrack {

struct AzimuthBins {
  static constexpr int kShift = 6;
  static constexpr int kCount = 65536 >> kShift;

  static PIXELTRACK_HD int wrap(int bin) { return bin & (kCount - 1); }
  static PIXELTRACK_HD int of(std::int32_t iphi) { return wrap(iphi >> kShift); }
  /// How many bins away a partner may be.
  static PIXELTRACK_HD int reach(const LayerPair& pair) { return (pair.max_delta_iphi + (1 << kShift) - 1) >> kShift; }
};

}  // namespace pixeltrack
