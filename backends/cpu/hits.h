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
  std::array<int, kLayers + 1> layer_start = {};
  float largest_z = 0;  ///< without sign
};

/// Hits in order of bins of azimuth. The list goes on into a second turn as far as any window needs.
struct AzimuthList {
  Array<float> r;
  Array<float> z;
  Array<std::int32_t> hit;
  Array<int> bin_start;
  int hits = 0;  ///< in one turn
};

struct AzimuthLists {
  std::array<AzimuthList, kLayers> layers;
  std::array<AzimuthList, kLayerPairs> inner_hits;  ///< of each pair in use: at least those within its range of z
};

/// The lists live in `context.scratch`. Throws `TooBusy` if there are too many hit triples.
AzimuthLists sort_by_azimuth(const Context& context, const Hits& hits);

}  // namespace pixeltrack::cpu
