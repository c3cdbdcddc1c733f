// How much work the search for links is, by counts that are the same on every back end. `partners.h` has the terms.
#pragma once

#include <array>
#include <cstdint>

#include "engine/model/reconstruction_settings.h"
#include "engine/phase1/constants.h"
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

struct SearchSize {
  /// The ways to give a hit at most one inner and one outer partner from the sectors that their layer pairs' windows
  /// can reach.
  std::int64_t hit_triples;
  /// The hits in those sectors, for each hit on a layer that has pairs on both sides.
  std::int64_t candidates;
};

/// Of the hits of one layer and sector. The event's is the sum of all those.
PIXELTRACK_HD SearchSize measure_search(const SectorCounts& hits, int layer, int sector,
                                        const ReconstructionSettings& settings) {
  std::int64_t inward = 0;
  std::int64_t outward = 0;
  bool has_inner_pair = false;
  bool has_outer_pair = false;
  for (const LayerPair& pair : settings.doublets.pairs) {
    if (!settings.uses(pair) || (pair.inner != layer && pair.outer != layer)) continue;
    const bool is_inner_pair = pair.outer == layer;
    const int reach = (pair.max_delta_iphi + kSectorWidth - 1) / kSectorWidth;
    std::int64_t in_reach = 0;
    for (int near = sector - reach; near <= sector + reach; ++near)
      in_reach += hits[is_inner_pair ? pair.inner : pair.outer][near & (kSectors - 1)];
    inward += is_inner_pair ? in_reach : 0;
    outward += is_inner_pair ? 0 : in_reach;
    has_inner_pair = has_inner_pair || is_inner_pair;
    has_outer_pair = has_outer_pair || !is_inner_pair;
  }
  const std::int64_t own = hits[layer][sector];
  return {own * (inward + 1) * (outward + 1), has_inner_pair && has_outer_pair ? own * (inward + outward) : 0};
}

/// What counts towards `limits.link_steps`. The weights follow the time that each takes on the `cpu` back end.
struct LinkSteps {
  static constexpr std::int64_t kPerCandidate = 32;
  static constexpr std::int64_t kPerPairing = 1;    ///< of an inner with an outer partner
  static constexpr std::int64_t kPerOverlap = 256;  ///< a pairing that goes on to all the cuts
};

}  // namespace pixeltrack
