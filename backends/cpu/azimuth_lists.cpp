#include <algorithm>

#include "backends/cpu/hits.h"
#include "engine/physics/workload.h"
#include "engine/runtime/limits.h"

namespace pixeltrack::cpu {
namespace {

constexpr int kBins = AzimuthBins::kCount;

/// `extra_bins` is how far the second turn goes.
AzimuthList allocate_list(Arena& arena, int hits, int extra_bins) {
  return {arena.array<float>(2 * hits), arena.array<float>(2 * hits), arena.array<std::int32_t>(2 * hits),
          arena.array<int>(kBins + extra_bins + 1)};
}

void add_second_turn(AzimuthList& list) {
  const int extra_bins = list.bin_start.size - kBins - 1;
  const int repeated = list.bin_start[extra_bins];
  for (int bin = 0; bin <= extra_bins; ++bin) list.bin_start[kBins + bin] = list.hits + list.bin_start[bin];
  std::copy_n(list.r.data, repeated, list.r.data + list.hits);
  std::copy_n(list.z.data, repeated, list.z.data + list.hits);
  std::copy_n(list.hit.data, repeated, list.hit.data + list.hits);
}

AzimuthList sort_layer(Arena& arena, const Hits& hits, int layer, int extra_bins) {
  const int begin = hits.layer_start[layer];
  const int end = hits.layer_start[layer + 1];
  AzimuthList list = allocate_list(arena, end - begin, extra_bins);
  // Filling moves each bin's start to its end, which is the start of the next.
  Array<int> next = {list.bin_start.data + 1, kBins};
  std::fill_n(list.bin_start.data, kBins + 1, 0);
  for (int hit = begin; hit < end; ++hit) ++next[AzimuthBins::of(hits.points[hit].iphi)];
  list.hits = counts_to_starts(next);
  for (int hit = begin; hit < end; ++hit) {
    const SpacePoint<float>& point = hits.points[hit];
    const int place = next[AzimuthBins::of(point.iphi)]++;
    list.r[place] = point.at.r;
    list.z[place] = point.at.z;
    list.hit[place] = hit;
  }
  add_second_turn(list);
  return list;
}

AzimuthList keep_z_range(Arena& arena, const AzimuthList& all, const PairCuts<float>& cuts) {
  AzimuthList list = allocate_list(arena, all.hits, all.bin_start.size - kBins - 1);
  const Arena::Scope scope(arena);
  const Array<int> kept_before = arena.array<int>(all.hits + 1);
  int kept = 0;
  for (int i = 0; i < all.hits; ++i) {
    const float z = all.z[i];
    kept_before[i] = kept;
    list.r[kept] = all.r[i];
    list.z[kept] = z;
    list.hit[kept] = all.hit[i];
    kept += static_cast<int>(z >= cuts.min_z) & static_cast<int>(z <= cuts.max_z);
  }
  list.hits = kept_before[all.hits] = kept;
  for (int bin = 0; bin < kBins; ++bin) list.bin_start[bin] = kept_before[all.bin_start[bin]];
  add_second_turn(list);
  return list;
}

/// A list of its own pays only if it leaves out a good part of the layer, which a sample shows well enough.
bool is_worth_filtering(const AzimuthList& all, const PairCuts<float>& cuts) {
  constexpr int kSample = 32;
  int inside = 0;
  for (int i = 0; i < kSample && all.hits > 0; ++i)
    inside += is_in_z_range(all.z[i * all.hits / kSample], cuts) ? 1 : 0;
  return inside < kSample * 3 / 4;
}

void check_hit_triples(const AzimuthLists& lists, const Tables& tables) {
  SectorCounts counts;
  SectorCounts as_if_all_busiest;
  int busiest = 0;
  for (int layer = 0; layer < kLayers; ++layer) {
    for (int sector = 0; sector < kSectors; ++sector) {
      counts[layer][sector] = hits_in_sector(lists.layers[layer].bin_start.data, sector);
    }
    as_if_all_busiest[layer].fill(*std::max_element(counts[layer].begin(), counts[layer].end()));
    busiest = std::max(busiest, as_if_all_busiest[layer][0]);
  }
  const auto in_sector = [&](const SectorCounts& hits, int sector) {
    std::int64_t triples = 0;
    for (int layer = 0; layer < kLayers; ++layer) triples += count_hit_triples(hits, layer, sector, tables.settings);
    return triples;
  };
  // This bound settles it for any ordinary event. With few enough hits in each sector it cannot overflow.
  constexpr int kFewEnough = 1000;
  if (busiest < kFewEnough && kSectors * in_sector(as_if_all_busiest, 0) <= tables.limits.hit_triples) return;
  std::int64_t triples = 0;
  for (int sector = 0; sector < kSectors; ++sector) triples += in_sector(counts, sector);
  check_limit(Limit::kHitTriples, triples, tables.limits);
}

}  // namespace

AzimuthLists sort_by_azimuth(const Context& context, const Hits& hits) {
  const ReconstructionSettings& settings = context.tables.settings;
  const auto& pairs = settings.doublets.pairs;
  int extra_bins = 0;
  for (const LayerPair& pair : pairs) extra_bins = std::max(extra_bins, 2 * AzimuthBins::reach(pair));

  AzimuthLists lists;
  for (int layer = 0; layer < kLayers; ++layer) {
    lists.layers[layer] = sort_layer(context.scratch, hits, layer, extra_bins);
  }
  check_hit_triples(lists, context.tables);

  for (int i = 0; i < kLayerPairs; ++i) {
    const LayerPair& pair = pairs[i];
    const auto twin = std::find_if(pairs.begin(), pairs.end(), [&](const LayerPair& other) {
      return other.inner == pair.inner && other.min_z == pair.min_z && other.max_z == pair.max_z;
    });
    const AzimuthList& all = lists.layers[pair.inner];
    if (twin < pairs.begin() + i) {
      lists.inner_hits[i] = lists.inner_hits[twin - pairs.begin()];
    } else {
      lists.inner_hits[i] =
          is_worth_filtering(all, pair_cuts(pair)) ? keep_z_range(context.scratch, all, pair_cuts(pair)) : all;
    }
  }
  return lists;
}

}  // namespace pixeltrack::cpu
