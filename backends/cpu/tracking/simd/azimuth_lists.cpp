// Each layer's hits as columns, and from those the hits that can start each pair's doublets.
#include "backends/cpu/tracking/simd/stages.h"

#include "engine/physics/doublet_cuts.h"

namespace pixeltrack::cpu::PIXELTRACK_ISA {
namespace {

constexpr int kBins = AzimuthBins::kCount;

/// A barrel layer is long, and much of it lies outside a pair's range of z. A pair that ends on a layer without middle
/// hits is never searched inward.
bool is_worth_filtering(const CutTables& cuts, int inner_layer, int outer_layer) {
  return cuts.layers[inner_layer].is_barrel && cuts.layers[outer_layer].is_middle;
}

/// Writes one list after another into the same columns.
class Lister {
 public:
  Lister(const Context& context, const Hits& hits) : scratch_(context.scratch), hits_(hits) {
    const CutTables& cuts = context.tables.cuts;
    int listed = hits.stored.size;
    for (int layer = 0; layer < cuts.layer_count; ++layer) {
      for (int i = cuts.begin(kInward, layer); i < cuts.end(kInward, layer); ++i) {
        const Neighbour& inner = cuts.neighbours[kInward][i];
        // The window that reaches farthest into the second turn is the one that starts just below zero.
        const int reach = inner.window.max_delta_iphi;
        extra_bins_ = max(extra_bins_, AzimuthBins::window(reach - 1, reach).end - kBins);
        if (is_worth_filtering(cuts, inner.layer, layer))
          listed += hits.layer_start(inner.layer + 1) - hits.layer_start(inner.layer);
      }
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
  AzimuthList list_starters(const AzimuthList& all, int layer, const PairCuts<float>& pair) {
    const Array<int> bin_start = scratch_.array<int>(all.bin_start.size);
    const Arena::Scope scope(scratch_);
    const HitColumns from = columns_from(all.start);
    const HitColumns to = columns_from(used_);
    const std::int32_t* const sizes = sizes_ + hits_.layer_start(layer);
    const PairWindow<Floats> window = {0, pair.window.min_z, pair.window.max_z, 0.F};
    const Ints min_size = pair.min_size;
    const int count = all.hits;
    const Array<int> kept_before = scratch_.array<int>(count + 1);
    int kept = 0;
    for (int i = 0; i < count; i += kLanes) {
      const Floats z = load(from.z + i);
      const Masks starts = is_in_z_range(z, window) && !is_too_short(load(sizes + i), min_size);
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
  const Hits& hits_;
  int extra_bins_ = 0;  ///< how far the second turn goes
  HitColumns columns_ = {};
  int used_ = 0;
  std::int32_t* sizes_ = nullptr;  ///< `shape_size`, by hit
};

}  // namespace

AzimuthLists list_by_azimuth(const Context& context, const Hits& hits) {
  Lister lister(context, hits);
  const CutTables& cuts = context.tables.cuts;
  const AzimuthLists lists = {lister.columns(), context.scratch.array<AzimuthList>(cuts.layer_count),
                              context.scratch.array<AzimuthList>(cuts.pair_count())};
  for (int layer = 0; layer < cuts.layer_count; ++layer) lists.layers[layer] = lister.list_layer(layer);
  for (int layer = 0; layer < cuts.layer_count; ++layer) {
    for (int i = cuts.begin(kInward, layer); i < cuts.end(kInward, layer); ++i) {
      const int inner = cuts.neighbours[kInward][i].layer;
      const AzimuthList& all = lists.layers[inner];
      lists.inner_hits[i] = is_worth_filtering(cuts, inner, layer)
                                ? lister.list_starters(all, inner, cuts.pairs[cuts.pair_index(inner, layer)])
                                : all;
    }
  }
  return lists;
}

}  // namespace pixeltrack::cpu::PIXELTRACK_ISA
