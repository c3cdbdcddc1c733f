// Each layer's hits as columns, and from those the hits that can start each pair's doublets.
#include "backends/cpu/simd/stages.h"

namespace pixeltrack::cpu::PIXELTRACK_ISA {
namespace {

constexpr int kBins = AzimuthBins::kCount;

bool is_worth_filtering(const Tables& tables, const LayerPair& pair) {
  return pair.inner < kBarrelLayers && tables.pairs.is_middle_layer[pair.outer] && tables.settings.uses(pair);
}

/// Writes one list after another into the same columns.
class Lister {
 public:
  Lister(const Context& context, const Hits& hits) : scratch_(context.scratch), tables_(context.tables), hits_(hits) {
    int listed = hits.stored.size;
    for (const LayerPair& pair : tables_.settings.doublets.pairs) {
      extra_bins_ = max(extra_bins_, AzimuthBins::window(pair.max_delta_iphi - 1, pair.max_delta_iphi).end - kBins);
      if (is_worth_filtering(tables_, pair)) listed += hits.layer_start(pair.inner + 1) - hits.layer_start(pair.inner);
    }
    columns_ = {scratch_.array<float>(2 * listed).data, scratch_.array<float>(2 * listed).data,
                scratch_.array<std::int32_t>(2 * listed).data};
    sizes_ = scratch_.array<std::int32_t>(hits.stored.size).data;
  }

  HitColumns columns() const { return columns_; }

  AzimuthList list_layer(int layer) {
    const int first = hits_.layer_start(layer);
    const int count = hits_.layer_start(layer + 1) - first;
    const HitColumns to = columns_from(used_);
    const StoredHit<float>* const stored = hits_.stored.data + first;
    std::int32_t* const sizes = sizes_ + first;
    for (int i = 0; i < count; i += kLanes) {
      const SpacePoint<Floats> point = load_records<StoredHit<Floats>>(stored + i).point();
      store(point.at.r, to.r + i);
      store(point.at.z, to.z + i);
      store(lane_numbers() + (first + i), to.hit + i);
      store(point.shape_size, sizes + i);
    }
    const Array<int> bin_start = scratch_.array<int>(kBins + extra_bins_ + 1);
    const int* const among_all = &hits_.bin_start[AzimuthBins::first_key(layer)];
    for (int bin = 0; bin < kBins; bin += kLanes) store(load(among_all + bin) + (used_ - first), &bin_start[bin]);
    return finish(count, bin_start);
  }

  /// Those of a layer's hits that are within the pair's range of z, and that are not too short for it.
  AzimuthList list_starters(const AzimuthList& all, const LayerPair& pair) {
    const Array<int> bin_start = scratch_.array<int>(all.bin_start.size);
    const Arena::Scope scope(scratch_);
    const HitColumns from = columns_from(all.start);
    const HitColumns to = columns_from(used_);
    const std::int32_t* const sizes = sizes_ + hits_.layer_start(pair.inner);
    const PairCuts<Floats> cuts = {pair.max_delta_iphi, pair.min_z, pair.max_z, pair.max_delta_r};
    const ShapeCuts shape = tables_.settings.doublets.shape;
    const Ints layer = pair.inner;
    const Ints size_if_it_matters = pair.outer >= kBarrelLayers ? -1 : 0;
    const int count = all.hits;
    const Array<int> kept_before = scratch_.array<int>(count + 1);
    int kept = 0;
    for (int i = 0; i < count; i += kLanes) {
      const Floats z = load(from.z + i);
      const Masks starts =
          is_in_z_range(z, cuts) && !is_too_short_for_disk(load(sizes + i) & size_if_it_matters, layer, shape);
      const Compressor compress(lane_bits(starts) & first_lanes(count - i));
      store(compress(load(from.r + i)), to.r + kept);
      store(compress(z), to.z + kept);
      store(compress(load(from.hit + i)), to.hit + kept);
      store(one_if<Ints>(starts), &kept_before[i]);
      kept += compress.count();
    }
    kept_before[count] = running_sums({kept_before.data, count});
    const int* const all_start = all.bin_start.data;
    const int start = used_;
#pragma GCC unroll 8
    for (int bin = 0; bin < kBins; ++bin) bin_start[bin] = start + kept_before[all_start[bin] - all.start];
    return finish(kept, bin_start);
  }

 private:
  HitColumns columns_from(int start) const {
    return {columns_.r + start, columns_.z + start, columns_.hit + start};
  }

  /// Adds the second turn and the range of radii to the list that has just been written.
  AzimuthList finish(int count, Array<int> bin_start) {
    AzimuthList list = {used_, count, bin_start};
    const HitColumns own = columns_from(used_);
    const int repeated = bin_start[extra_bins_] - used_;
    for (int bin = 0; bin <= extra_bins_; ++bin) bin_start[kBins + bin] = count + bin_start[bin];
    used_ += count + repeated;
    if (count == 0) return list;

    store(Floats(own.r[0]), own.r + count);
    Floats least = own.r[0];
    Floats most = least;
    for (int i = 0; i < count; i += kLanes) {
      least = min(least, load(own.r + i));
      most = max(most, load(own.r + i));
    }
    list.min_r = -largest(-least);
    list.max_r = largest(most);
    std::copy_n(own.r, repeated, own.r + count);
    std::copy_n(own.z, repeated, own.z + count);
    std::copy_n(own.hit, repeated, own.hit + count);
    return list;
  }

  Arena& scratch_;
  const Tables& tables_;
  const Hits& hits_;
  int extra_bins_ = 0;  ///< how far the second turn goes
  HitColumns columns_ = {};
  int used_ = 0;
  std::int32_t* sizes_ = nullptr;  ///< `shape_size`, by hit
};

}  // namespace

AzimuthLists list_by_azimuth(const Context& context, const Hits& hits) {
  Lister lister(context, hits);
  AzimuthLists lists = {lister.columns(), {}, {}};
  for (int layer = 0; layer < kLayers; ++layer) lists.layers[layer] = lister.list_layer(layer);
  for (int i = 0; i < kLayerPairs; ++i) {
    const LayerPair& pair = context.tables.settings.doublets.pairs[i];
    const AzimuthList& all = lists.layers[pair.inner];
    lists.inner_hits[i] = is_worth_filtering(context.tables, pair) ? lister.list_starters(all, pair) : all;
  }
  return lists;
}

}  // namespace pixeltrack::cpu::PIXELTRACK_ISA
