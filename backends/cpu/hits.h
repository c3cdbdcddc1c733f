// Hits, and lists of them by azimuth.
#pragma once

#include <array>
#include <cstdint>

#include "backends/cpu/context.h"
#include "engine/physics/azimuth_bins.h"

namespace pixeltrack::cpu {

template <class Real>
struct LocalHit {
  Real x;
  Real y;
  Real var_x;
  Real var_y;
};

/// By layer and bin of azimuth, and not by their numbers in the result. The later stages go round the detector, and
/// so find all that they keep for hits and doublets in the cache.
struct Hits {
  Array<SpacePoint<float>> points;
  Array<LocalHit<float>> local;
  Array<std::int32_t> number;
  Array<int> bin_start;  ///< by `AzimuthBins::key`, and then the total
  float largest_z = 0;   ///< without sign

  PIXELTRACK_HD int layer_start(int layer) const { return bin_start[AzimuthBins::first_key(layer)]; }
};

/// Hits in order of bins of azimuth. The list goes on into a second turn as far as any window needs.
struct AzimuthList {
  Array<float> r;
  Array<float> z;
  Array<std::int32_t> hit;
  Array<int> bin_start;
  int hits = 0;  ///< in one turn
  float min_r = 0;
  float max_r = 0;
};

struct AzimuthLists {
  std::array<AzimuthList, kLayers> layers;
  std::array<AzimuthList, kLayerPairs> inner_hits;  ///< of each pair in use: at least those that can start its doublets
};

/// Throws `TooBusy` if the layers have too many.
void check_hit_triples(const Hits& hits, const Tables& tables);

}  // namespace pixeltrack::cpu
