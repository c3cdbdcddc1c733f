#include "backends/cpu/tracking/simd/azimuth_lists.h"

#include "engine/physics/partners.h"

#if HWY_TARGET != HWY_SCALAR

namespace pixeltrack::cpu::PIXELTRACK_ISA {
namespace {

constexpr int kBins = AzimuthBins::kCount;

/// Much of a long layer may be outside a pair's range of z, or too short for the pair. The other hits then get a list
/// of their own.
bool has_own_list(const Neighbour& inner, const Extent& extent) {
  const float in_range = min(inner.window.max_z, extent.max_z) - max(inner.window.min_z, extent.min_z);
  return in_range < 0.7F * (extent.max_z - extent.min_z) || inner.min_size > 0;
}

bool start_alike(const Neighbour& a, const Neighbour& b) {
  return a.layer == b.layer && a.window.min_z == b.window.min_z && a.window.max_z == b.window.max_z &&
         a.min_size == b.min_size;
}

float longest_step_in_z(const CutTables& cuts, const Extent* extents) {
  float longest = 0;
  for (int layer = 0; layer < cuts.layer_count; ++layer) {
    for (int i = cuts.begin(kOutward, layer); i < cuts.end(kOutward, layer); ++i) {
      const Neighbour& neighbour = cuts.neighbours[kOutward][i];
      const Extent& inner = extents[layer];
      const Extent& outer = extents[neighbour.layer];
      longest = max(longest, max(outer.max_z - max(inner.min_z, neighbour.window.min_z),
                                 min(inner.max_z, neighbour.window.max_z) - outer.min_z));
    }
  }
  return longest;
}

/// Writes one list after another into the same columns.
class Lister {
 public:
  Lister(const Context& context, const Hits& hits, AzimuthLists& lists, int extra_bins)
      : hits_(hits),
        lists_(lists),
        extra_bins_(extra_bins),
        z_(context.scratch.array<float>(hits.stored.size).data),
        size_and_iphi_(context.scratch.array<std::int32_t>(hits.stored.size).data),
        kept_before_(context.scratch.array<std::int32_t>(hits.stored.size + 1).data) {}

  /// Lists all of a layer's hits, notes their extent, and returns the list's first bin. `list_starters` then works on
  /// this layer.
  int list_layer(int layer, bool is_barrel) {
    const int first = hits_.layer_start(layer);
    const AzimuthLists to = lists_;
    whole_ = {used_, hits_.layer_size(layer), &hits_.bin_start[AzimuthBins::first_key(layer)], is_barrel};
    RZ<Floats> least = {kNoLimit, kNoLimit};
    RZ<Floats> most = {-kNoLimit, -kNoLimit};
    for (int i = 0; i < whole_.count; i += kLanes) {
      const auto hit = load_records<StoredHit<Floats>>(&hits_.stored[first + i]);
      const Masks is_own = lane_numbers() < whole_.count - i;
      least = {select(is_own, min(least.r, hit.at.r), least.r), select(is_own, min(least.z, hit.at.z), least.z)};
      most = {select(is_own, max(most.r, hit.at.r), most.r), select(is_own, max(most.z, hit.at.z), most.z)};
      store(hit.at.z, z_ + i);
      store(hit.size_and_iphi, size_and_iphi_ + i);
      put(to, used_ + i, to.units.of(hit.at), hit.size_and_iphi, lane_numbers() + (first + i));
    }
    to.extents[layer] = {-largest(-least.r), largest(most.r), -largest(-least.z), largest(most.z)};
    std::int32_t* const bin_start = to.bin_start + bins_used_;
    for (int bin = 0; bin < kBins; bin += kLanes)
      store(load(whole_.bin_start + bin) + (used_ - first), bin_start + bin);
    return finish(whole_.count);
  }

  /// Lists those of the layer's hits that can start the pair's doublets, and returns the list's first bin.
  int list_starters(const Neighbour pair) {
    const AzimuthLists to = lists_;
    const Whole whole = whole_;
    const int first = whole.bin_start[0];
    std::int32_t* const kept_before = kept_before_;
    int place = used_;
    for (int i = 0; i <= whole.count; i += kLanes) {
      const Ints size_and_iphi = load(size_and_iphi_ + i);
      const Masks starts = can_start_doublet(load(z_ + i), size_and_iphi >> 16, pair);
      const Compressor compress(lane_bits(starts) & first_lanes(whole.count - i));
      store(count_before(starts) + place, kept_before + i);
      put(to, place, compress(load(to.r_and_z + whole.place + i)), compress(size_and_iphi),
          compress(lane_numbers() + (first + i)));
      place += compress.count();
    }
    std::int32_t* const bin_start = to.bin_start + bins_used_;
    for (int bin = 0; bin < kBins; bin += kLanes) store(load(whole.bin_start + bin) - first, bin_start + bin);
    look_up(kept_before, {bin_start, kBins});
    return finish(place - used_);
  }

 private:
  struct Whole {
    int place;  ///< in the columns
    int count;
    const int* bin_start;  ///< in the store of hits
    bool is_barrel;
  };

  PIXELTRACK_HD void put(const AzimuthLists& to, int place, Ints r_and_z, Ints size_and_iphi, Ints hit) const {
    const Ints size = size_and_iphi >> 16;
    store_as_shorts(r_and_z, to.r + place);
    store_as_shorts(r_and_z >> 16, to.z + place);
    store_as_shorts(size_and_iphi << to.kIphiShift, to.iphi + place);
    store_as_shorts(select(size > (whole_.is_barrel ? 0 : INT16_MAX), size, Ints(to.kNoSize)), to.size + place);
    store(r_and_z, to.r_and_z + place);
    store(hit, to.hit + place);
  }

  /// Adds the second turn to the list that has just been written, and returns its first bin.
  int finish(int count) {
    std::int32_t* const bin_start = lists_.bin_start + bins_used_;
    const int repeated = bin_start[extra_bins_] - used_;
    for (int bin = 0; bin <= extra_bins_; ++bin) bin_start[kBins + bin] = count + bin_start[bin];
    const auto repeat = [&](auto*... column) { (std::copy_n(column + used_, repeated, column + used_ + count), ...); };
    repeat(lists_.r, lists_.z, lists_.iphi, lists_.size, lists_.r_and_z, lists_.hit);
    used_ += (count + repeated + kShortLanes - 1) & -kShortLanes;  // so that the next list's stores are aligned
    return std::exchange(bins_used_, bins_used_ + kBins + extra_bins_ + 1);
  }

  const Hits& hits_;
  AzimuthLists& lists_;
  int extra_bins_;  ///< how far the second turn goes
  int used_ = 0;
  int bins_used_ = 0;
  // The rest is of the latest layer.
  Whole whole_ = {};
  float* z_;
  std::int32_t* size_and_iphi_;
  std::int32_t* kept_before_;
};

}  // namespace

AzimuthLists::AzimuthLists(const Context& context, const Hits& hits)
    : units(hits.largest_r, hits.largest_z),
      extents(context.scratch.array<Extent>(context.tables.cuts.layer_count).data) {
  const CutTables& cuts = context.tables.cuts;
  Arena& scratch = context.scratch;
  struct Inward {
    const Neighbour* neighbour;
    int index;
  };
  Array<Inward> inward = {scratch.array<Inward>(cuts.pair_count()).data};
  int extra_bins = 0;
  for (int layer = 0; layer < cuts.layer_count; ++layer) {
    for (int i = cuts.begin(kInward, layer); i < cuts.end(kInward, layer); ++i) {
      // The window that reaches farthest into the second turn is the one that starts just below zero.
      const int reach = cuts.neighbours[kInward][i].window.max_delta_iphi;
      extra_bins = max(extra_bins, AzimuthBins::window(reach - 1, reach).end - kBins);
      if (cuts.layers[layer].is_middle) inward[inward.size++] = {&cuts.neighbours[kInward][i], i};
    }
  }
  const auto longest_list = [&](int layer) {
    return hits.layer_size(layer) + hits.bin_start[AzimuthBins::first_key(layer) + extra_bins] -
           hits.layer_start(layer) + kShortLanes;
  };
  int room = kShortLanes;
  for (int layer = 0; layer < cuts.layer_count; ++layer) room += longest_list(layer);
  for (const Inward& pair : inward) room += longest_list(pair.neighbour->layer);
  for (std::int16_t** column : {&r, &z, &iphi, &size}) *column = scratch.array<std::int16_t>(room).data;
  for (std::int32_t** column : {&r_and_z, &hit}) *column = scratch.array<std::int32_t>(room).data;
  bin_start = scratch.array<std::int32_t>((cuts.layer_count + inward.size) * (kBins + extra_bins + 1)).data;
  for (int*& of_side : first_bin) of_side = scratch.array<int>(cuts.pair_count()).data;

  const auto fill = [&] {
    const Arena::Scope scope(scratch);
    Lister lister(context, hits, *this, extra_bins);
    std::array<int, kMaxLayers> of_layer;
    for (int layer = 0; layer < cuts.layer_count; ++layer) {
      of_layer[layer] = lister.list_layer(layer, cuts.layers[layer].is_barrel);
      for (const Inward& pair : inward) {
        if (pair.neighbour->layer != layer) continue;
        int& own = first_bin[kInward][pair.index] = of_layer[layer];
        if (!has_own_list(*pair.neighbour, extents[layer])) continue;
        const Inward* alike = inward.begin();
        while (!start_alike(*alike->neighbour, *pair.neighbour)) ++alike;
        own = alike == &pair ? lister.list_starters(*pair.neighbour) : first_bin[kInward][alike->index];
        context.checkpoints.pass(hits.layer_size(layer) / kLanes);
      }
    }
    for (int i = 0; i < cuts.pair_count(); ++i) first_bin[kOutward][i] = of_layer[cuts.neighbours[kOutward][i].layer];
  };
  // Steps are rarely longer than the largest |z|, and only listing the hits shows whether they are.
  fill();
  if (const float longest = longest_step_in_z(cuts, extents); longest > hits.largest_z) {
    units = {hits.largest_r, longest};
    fill();
  }
}

}  // namespace pixeltrack::cpu::PIXELTRACK_ISA

#endif
