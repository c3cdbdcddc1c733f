// Each layer's hits as columns, and from those the hits that can start each pair's doublets.
#include "backends/cpu/simd/stages.h"

namespace pixeltrack::cpu::PIXELTRACK_ISA {
namespace {

constexpr int kBins = AzimuthBins::kCount;

/// `extra_bins` is how far the second turn goes.
AzimuthList allocate_list(Arena& arena, int hits, int extra_bins) {
  return {arena.array<float>(2 * hits), arena.array<float>(2 * hits), arena.array<std::int32_t>(2 * hits),
          arena.array<int>(kBins + extra_bins + 1)};
}

/// Adds the second turn and the range of radii.
void finish(AzimuthList& list) {
  const int extra_bins = list.bin_start.size - kBins - 1;
  const int repeated = list.bin_start[extra_bins];
  for (int bin = 0; bin <= extra_bins; ++bin) list.bin_start[kBins + bin] = list.hits + list.bin_start[bin];
  if (list.hits == 0) return;

  store(Floats(list.r[0]), &list.r[list.hits]);
  Floats least = list.r[0];
  Floats most = least;
  for (int i = 0; i < list.hits; i += kLanes) {
    least = min(least, load(&list.r[i]));
    most = max(most, load(&list.r[i]));
  }
  list.min_r = -largest(-least);
  list.max_r = largest(most);
  std::copy_n(list.r.data, repeated, &list.r[list.hits]);
  std::copy_n(list.z.data, repeated, &list.z[list.hits]);
  std::copy_n(list.hit.data, repeated, &list.hit[list.hits]);
}

AzimuthList list_layer(Arena& arena, const Hits& hits, int layer, int extra_bins) {
  const int begin = hits.layer_start(layer);
  const int count = hits.layer_start(layer + 1) - begin;
  AzimuthList list = allocate_list(arena, count, extra_bins);
  list.hits = count;
  for (int i = 0; i < count; i += kLanes) {
    const Ints hit = lane_numbers() + (begin + i);
    const auto at = gather<Position<Floats>>(hits.points.data, hit);
    store(at.r, &list.r[i]);
    store(at.z, &list.z[i]);
    store(hit, &list.hit[i]);
  }
  const int* const bin_start = &hits.bin_start[AzimuthBins::first_key(layer)];
  for (int bin = 0; bin < kBins; bin += kLanes) store(load(bin_start + bin) - begin, &list.bin_start[bin]);
  finish(list);
  return list;
}

/// Those of a layer's hits that are within the pair's range of z, and that are not too short for it.
AzimuthList keep_starters(const Context& context, const Hits& hits, const AzimuthList& all, const LayerPair& pair) {
  AzimuthList list = allocate_list(context.scratch, all.hits, all.bin_start.size - kBins - 1);
  const Arena::Scope scope(context.scratch);
  const Array<std::int32_t> sizes = context.scratch.array<std::int32_t>(all.hits);
  const bool sizes_matter = pair.inner < kBarrelLayers && pair.outer >= kBarrelLayers;
  for (int i = 0; i < all.hits && sizes_matter; ++i) sizes[i] = hits.points[all.hit[i]].shape_size;

  const PairCuts<Floats> cuts = {pair.max_delta_iphi, pair.min_z, pair.max_z, pair.max_delta_r};
  const Array<int> kept_before = context.scratch.array<int>(all.hits + 1);
  int kept = 0;
  for (int i = 0; i < all.hits; i += kLanes) {
    const Ints size = sizes_matter ? load(&sizes[i]) : Ints(0);
    const Masks starts = is_in_z_range(load(&all.z[i]), cuts) &&
                         !is_too_short_for_disk(size, Ints(pair.inner), context.tables.settings.doublets.shape);
    const Compressor compress(lane_bits(starts) & first_lanes(all.hits - i));
    store(compress(load(&all.r[i])), &list.r[kept]);
    store(compress(load(&all.z[i])), &list.z[kept]);
    store(compress(load(&all.hit[i])), &list.hit[kept]);
    store(one_if<Ints>(starts), &kept_before[i]);
    kept += compress.count();
  }
  list.hits = kept;
  running_sums({kept_before.data, all.hits});
  kept_before[all.hits] = kept;
  int* const bin_start = list.bin_start.data;
  const int* const all_start = all.bin_start.data;
#pragma GCC unroll 4
  for (int bin = 0; bin < kBins; ++bin) bin_start[bin] = kept_before[all_start[bin]];
  finish(list);
  return list;
}

}  // namespace

AzimuthLists list_by_azimuth(const Context& context, const Hits& hits) {
  const auto& pairs = context.tables.settings.doublets.pairs;
  int extra_bins = 0;
  for (const LayerPair& pair : pairs)
    extra_bins = max(extra_bins, AzimuthBins::window(pair.max_delta_iphi - 1, pair.max_delta_iphi).end - kBins);

  AzimuthLists lists;
  for (int layer = 0; layer < kLayers; ++layer) {
    lists.layers[layer] = list_layer(context.scratch, hits, layer, extra_bins);
  }

  for (int i = 0; i < kLayerPairs; ++i) {
    const LayerPair& pair = pairs[i];
    const AzimuthList& all = lists.layers[pair.inner];
    const bool worth_filtering = pair.inner < kBarrelLayers && context.tables.pairs.is_middle_layer[pair.outer];
    lists.inner_hits[i] = worth_filtering ? keep_starters(context, hits, all, pair) : all;
  }
  return lists;
}

}  // namespace pixeltrack::cpu::PIXELTRACK_ISA
PIXELTRACK_END_ISA;
