// How much work the search for links is, by counts that are the same on every back end. `partners.h` has the terms.
#pragma once

#include <cstdint>

#include "engine/physics/azimuth_bins.h"
#include "engine/physics/cut_tables.h"

namespace pixeltrack {

inline constexpr int kSectors = 128;
inline constexpr int kSectorWidth = 65536 / kSectors;  ///< in units of iphi
inline constexpr int kBinsPerSector = AzimuthBins::kCount / kSectors;

/// How many sectors to either side a neighbour's window can reach.
PIXELTRACK_HD int sectors_in_reach(const Neighbour& neighbour) {
  return (neighbour.window.max_delta_iphi + kSectorWidth - 1) / kSectorWidth;
}

/// A layer's hits in the sectors from `first` to `last`, which may lie in the turns before and after. `bin_start` is by
/// `AzimuthBins::key`.
PIXELTRACK_HD int hits_in_sectors(const std::int32_t* bin_start, int layer, int first, int last) {
  const std::int32_t* const start = bin_start + AzimuthBins::first_key(layer);
  const int begin = first & (kSectors - 1);
  const int end = begin + last - first + 1;
  const int in_first_turn = start[min(end, kSectors) * kBinsPerSector] - start[begin * kBinsPerSector];
  return in_first_turn + start[max(end - kSectors, 0) * kBinsPerSector] - start[0];
}

struct SearchSize {
  /// The ways to give a hit at most one inner and one outer partner from the sectors that their layer pairs' windows
  /// can reach.
  std::int64_t hit_triples;
  /// The hits in those sectors, for each hit on a layer that has pairs on both sides.
  std::int64_t candidates;
};

/// What the middle hits of one layer and sector add to the size of the search. An event's size is the sum over all.
PIXELTRACK_HD SearchSize measure_search(const std::int32_t* bin_start, int layer, int sector, const CutTables& cuts) {
  const auto hits_in_reach = [&](Side side) PIXELTRACK_LAMBDA {
    std::int64_t count = 0;
    for (int i = cuts.begin(side, layer); i < cuts.end(side, layer); ++i) {
      const Neighbour& neighbour = cuts.neighbours[side][i];
      const int reach = sectors_in_reach(neighbour);
      count += hits_in_sectors(bin_start, neighbour.layer, sector - reach, sector + reach);
    }
    return count;
  };
  const std::int64_t own = hits_in_sectors(bin_start, layer, sector, sector);
  const std::int64_t inward = hits_in_reach(kInward);
  const std::int64_t outward = hits_in_reach(kOutward);
  return {own * (inward + 1) * (outward + 1), cuts.layers[layer].is_middle ? own * (inward + outward) : 0};
}

/// What counts towards `limits.link_steps`. The weights follow the time that each takes on the `cpu` back end.
struct LinkSteps {
  static constexpr std::int64_t kPerCandidate = 32;
  static constexpr std::int64_t kPerPairing = 1;    ///< of an inner with an outer partner
  static constexpr std::int64_t kPerOverlap = 256;  ///< a pairing that goes on to all the cuts
};

}  // namespace pixeltrack
