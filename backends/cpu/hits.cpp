#include "backends/cpu/hits.h"

#include <algorithm>

#include "engine/physics/workload.h"
#include "engine/runtime/limits.h"

namespace pixeltrack::cpu {

void check_hit_triples(const Hits& hits, const Tables& tables) {
  SectorCounts counts;
  SectorCounts as_if_all_busiest;
  int busiest = 0;
  for (int layer = 0; layer < kLayers; ++layer) {
    for (int sector = 0; sector < kSectors; ++sector) {
      counts[layer][sector] = hits_in_sector(&hits.bin_start[AzimuthBins::first_key(layer)], sector);
    }
    as_if_all_busiest[layer].fill(*std::max_element(counts[layer].begin(), counts[layer].end()));
    busiest = std::max(busiest, as_if_all_busiest[layer][0]);
  }
  const auto in_sector = [&](const SectorCounts& of, int sector) {
    std::int64_t triples = 0;
    for (int layer = 0; layer < kLayers; ++layer) triples += count_hit_triples(of, layer, sector, tables.settings);
    return triples;
  };
  // This bound settles it for any ordinary event. With few enough hits in each sector it cannot overflow.
  constexpr int kFewEnough = 1000;
  if (busiest < kFewEnough && kSectors * in_sector(as_if_all_busiest, 0) <= tables.limits.hit_triples) return;
  std::int64_t triples = 0;
  for (int sector = 0; sector < kSectors; ++sector) triples += in_sector(counts, sector);
  check_limit(Limit::kHitTriples, triples, tables.limits);
}

}  // namespace pixeltrack::cpu
