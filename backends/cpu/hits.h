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

/// By hit number, and so by layer.
struct Hits {
  Array<SpacePoint<float>> points;
  Array<LocalHit<float>> local;
  Array<std::int32_t> iphi;  ///< again, for counting them
  std::array<int, kLayers + 1> layer_start = {};
  float largest_z = 0;  ///< without sign
};

/// Hits in order of bins of azimuth. The list goes on into a second turn as far as any window needs.
struct AzimuthList {
  Array<float> r;
  Array<float> z;
  Array<std::int32_t> hit;
  Array<int> bin_start;
  Array<std::int32_t> iphi = {};  ///< of each hit of the first turn; only for a whole layer
  int hits = 0;                   ///< in one turn
  float min_r = 0;
  float max_r = 0;
};

struct AzimuthLists {
  std::array<AzimuthList, kLayers> layers;
  std::array<AzimuthList, kLayerPairs> inner_hits;  ///< of each pair in use: at least those that can start its doublets
};

/// Throws `TooBusy` if the layers have too many.
void check_hit_triples(const AzimuthLists& lists, const Tables& tables);

}  // namespace pixeltrack::cpu
