#include "backends/cpu/tracking/hits.h"

#include <algorithm>

namespace pixeltrack::cpu {
namespace {

SectorCounts count_by_sector(const Hits& hits) {
  SectorCounts counts;
  for (int layer = 0; layer < kLayers; ++layer) {
    for (int sector = 0; sector < kSectors; ++sector)
      counts[layer][sector] = hits_in_sector(&hits.bin_start[AzimuthBins::first_key(layer)], sector);
  }
  return counts;
}

/// Sums over all layers and the first `sectors` sectors.
SearchSize measure_sectors(const SectorCounts& counts, int sectors, const ReconstructionSettings& settings) {
  SearchSize sum = {0, 0};
  for (int layer = 0; layer < kLayers; ++layer) {
    for (int sector = 0; sector < sectors; ++sector) {
      const SearchSize own = measure_search(counts, layer, sector, settings);
      sum.hit_triples += own.hit_triples;
      sum.candidates += own.candidates;
    }
  }
  return sum;
}

}  // namespace

SearchSize measure_search(const Hits& hits, const ReconstructionSettings& settings) {
  return measure_sectors(count_by_sector(hits), kSectors, settings);
}

/// Takes every sector to be like its layer's busiest. With few enough hits in each, that cannot overflow.
SearchSize bound_search(const Hits& hits, const ReconstructionSettings& settings) {
  constexpr int kFewEnough = 1000;
  SectorCounts counts = count_by_sector(hits);
  for (auto& layer : counts) {
    const int busiest = *std::max_element(layer.begin(), layer.end());
    if (busiest >= kFewEnough) return measure_search(hits, settings);
    layer.fill(busiest);
  }
  const SearchSize one = measure_sectors(counts, 1, settings);
  return {kSectors * one.hit_triples, kSectors * one.candidates};
}

}  // namespace pixeltrack::cpu
