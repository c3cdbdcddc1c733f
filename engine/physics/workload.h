// How much work the search for links may be, known before it starts and the same on every back end.
#pragma once

#include <array>
#include <cstdint>

#include "engine/model/detector.h"
#include "engine/model/settings.h"
#include "engine/physics/numbers.h"

namespace pixeltrack {

inline constexpr int kSectors = 128;
inline constexpr int kSectorWidth = 65536 / kSectors;  ///< in units of iphi

/// Hits by layer and sector of azimuth.
using SectorCounts = std::array<std::array<std::int32_t, kSectors>, kLayers>;

PIXELTRACK_HD int sector_of(std::int32_t iphi) {
  return (iphi & 0xFFFF) / kSectorWidth;
}

/// The ways to give a hit of `sector` at most one inner and one outer partner from the sectors that their layer pairs'
/// windows can reach, summed over the hits. The event's count of hit triples is the sum over all sectors.
PIXELTRACK_HD std::int64_t count_hit_triples(const SectorCounts& hits, int sector,
                                             const ReconstructionSettings& settings) {
  std::array<std::int64_t, kLayers> inward = {};
  std::array<std::int64_t, kLayers> outward = {};
  for (const LayerPair& pair : settings.doublets.pairs) {
    if (!settings.uses(pair)) continue;
    const int reach = (pair.max_delta_iphi + kSectorWidth - 1) / kSectorWidth;
    for (int near = sector - reach; near <= sector + reach; ++near) {
      inward[pair.outer] += hits[pair.inner][near & (kSectors - 1)];
      outward[pair.inner] += hits[pair.outer][near & (kSectors - 1)];
    }
  }
  std::int64_t triples = 0;
  for (int layer = 0; layer < kLayers; ++layer) {
    triples += hits[layer][sector] * (inward[layer] + 1) * (outward[layer] + 1);
  }
  return triples;
}

}  // namespace pixeltrack
