// How much work the search for links may be, known before it starts and the same on every back end.
#pragma once

#include <array>
#include <cstdint>

#include "engine/model/detector.h"
#include "engine/model/reconstruction_settings.h"
#include "engine/physics/azimuth_bins.h"

namespace pixeltrack {

inline constexpr int kSectors = 128;
inline constexpr int kSectorWidth = 65536 / kSectors;  ///< in units of iphi

/// Hits by layer and sector of azimuth.
using SectorCounts = std::array<std::array<std::int32_t, kSectors>, kLayers>;

/// From where a layer's bins of azimuth start.
PIXELTRACK_HD int hits_in_sector(const std::int32_t* bin_start, int sector) {
  constexpr int kBins = AzimuthBins::kCount / kSectors;
  return bin_start[(sector + 1) * kBins] - bin_start[sector * kBins];
}

/// The ways to give a hit at most one inner and one outer partner from the sectors that their layer pairs' windows can
/// reach, summed over the hits of one layer and sector. The event's count of hit triples is the sum of all those.
PIXELTRACK_HD std::int64_t count_hit_triples(const SectorCounts& hits, int layer, int sector,
                                             const ReconstructionSettings& settings) {
  std::int64_t inward = 0;
  std::int64_t outward = 0;
  for (const LayerPair& pair : settings.doublets.pairs) {
    if (!settings.uses(pair) || (pair.inner != layer && pair.outer != layer)) continue;
    const int reach = (pair.max_delta_iphi + kSectorWidth - 1) / kSectorWidth;
    for (int near = sector - reach; near <= sector + reach; ++near) {
      if (pair.outer == layer) inward += hits[pair.inner][near & (kSectors - 1)];
      if (pair.inner == layer) outward += hits[pair.outer][near & (kSectors - 1)];
    }
  }
  return hits[layer][sector] * (inward + 1) * (outward + 1);
}

}  // namespace pixeltrack
