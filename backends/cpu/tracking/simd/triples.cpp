#include "backends/cpu/tracking/simd/triples.h"

namespace pixeltrack::cpu::PIXELTRACK_ISA {
namespace {

/// While the cuts run, the triples hold their hits as `gather_scaled` takes them.
constexpr int kHitShift = kScaleShift<StoredHit<float>>;

/// Moves the triples that pass to the front, and returns their count. `passes` tests the pack of triples that
/// starts at a given place.
template <class Passes>
PIXELTRACK_HD int filter(Triples& triples, int count, Passes passes) {
  for (auto& hits : triples.column) pad_indices(hits.data(), count);
  // Two loops, so that no test waits for the outcome of the one before.
  std::array<std::uint16_t, sizeof(triples.column[0]) / sizeof(Ints)> passed;
#pragma GCC unroll 2
  for (int i = 0; i < count; i += kLanes) passed[i / kLanes] = lane_bits(passes(i)) & first_lanes(count - i);
  int kept = 0;
  for (int i = 0; i < count; i += kLanes) kept = triples.put(kept, triples.at(i), Compressor(passed[i / kLanes]));
  return kept;
}

/// `LayerCuts::max_dca` by a hit's place in the store. Hits are stored by layer, and most layers share their value with
/// the one before. So a few comparisons of places do the work of a gather.
class MaxDca {
 public:
  PIXELTRACK_HD MaxDca(const CutTables& cuts, const Hits& hits) : of_first_layer_(cuts.layers[0].max_dca) {
    for (int layer = 1; layer < cuts.layer_count; ++layer) {
      const float value = cuts.layers[layer].max_dca;
      if (value != cuts.layers[layer - 1].max_dca) changes_[count_++] = {hits.layer_start(layer), value};
    }
  }

  PIXELTRACK_HD Floats of(Ints hit) const {
    Floats value = of_first_layer_;
    for (int i = 0; i < count_; ++i) value = select(hit < changes_[i].first_hit, value, Floats(changes_[i].value));
    return value;
  }

 private:
  struct Change {
    std::int32_t first_hit;
    float value;
  };

  float of_first_layer_;
  std::array<Change, kMaxLayers> changes_;
  int count_ = 0;
};

/// The `PairCuts` between a middle layer and its neighbours on one side. Nearly always the neighbours' numbers are
/// within a pack of each other, and a shuffle for each cut then does the work of a gather.
template <Side Towards>
class CutsOfSide {
 public:
  PIXELTRACK_HD CutsOfSide(const CutTables& cuts, int middle_layer) : cuts_(cuts), middle_layer_(middle_layer) {
    int last_layer = 0;
    for (int i = cuts.begin(Towards, middle_layer); i < cuts.end(Towards, middle_layer); ++i) {
      first_layer_ = min(first_layer_, cuts.neighbours[Towards][i].layer);
      last_layer = max(last_layer, cuts.neighbours[Towards][i].layer);
    }
    fits_in_a_pack_ = last_layer - first_layer_ < kLanes;
    by_layer_ = gathered(min(lane_numbers() + first_layer_, Ints(last_layer)));
  }

  PIXELTRACK_HD PairCuts<Floats> of(Ints layer) const {
    if (!fits_in_a_pack_) [[unlikely]] {
      return gathered(layer);
    }
    return pick_records(by_layer_, layer - first_layer_);
  }

 private:
  PIXELTRACK_HD PairCuts<Floats> gathered(Ints layer) const {
    const Ints middle = middle_layer_;
    return gather<PairCuts<Floats>>(
        cuts_.pairs.data(), Towards == kOutward ? cuts_.pair_index(middle, layer) : cuts_.pair_index(layer, middle));
  }

  PairCuts<Floats> by_layer_;
  const CutTables& cuts_;
  int middle_layer_;
  int first_layer_ = kMaxLayers;
  bool fits_in_a_pack_;
};

/// Does as `filter` does, for the cuts that few presets have.
[[gnu::noinline]] int apply_extra_cuts(const CutTables& cuts, const StoredHit<float>* stored, Triples& triples,
                                       int count) {
  int kept = 0;
  for (int i = 0; i < count; ++i) {
    const auto point = [&](int column) PIXELTRACK_LAMBDA { return stored[triples.column[column][i]].point(); };
    const bool passes = passes_extra_cuts(point(0), point(1), cuts) && passes_extra_cuts(point(1), point(2), cuts);
    for (auto& hits : triples.column) hits[kept] = hits[i];
    kept += static_cast<int>(passes);
  }
  return kept;
}

}  // namespace

void keep_links(const Tables& tables, const Hits& hits, int layer, Triples& triples, int count, List<Link>& links) {
  const StoredHit<float>* const stored = hits.stored.data;
  const auto& [inner, middle, outer] = triples.column;
  const std::int32_t* const a = inner.data();
  const std::int32_t* const b = middle.data();
  const std::int32_t* const c = outer.data();

  for (auto& column : triples.column) {
    for (int i = 0; i < count; i += kLanes) store(load(&column[i]) << kHitShift, &column[i]);
  }

  const CutTables& cuts = tables.cuts;
  const MaxDca max_dca(cuts, hits);
  const LinkSettings link_settings = tables.settings.links;
  count = filter(triples, count, [&](int i) PIXELTRACK_LAMBDA {
    return is_prompt_in_xy(
        gather_scaled<Position<Floats>>(stored, a + i), gather_scaled<Position<Floats>>(stored, b + i),
        gather_scaled<Position<Floats>>(stored, c + i), max_dca.of(load(a + i) >> kHitShift), link_settings);
  });

  const CutsOfSide<kInward> inward(cuts, layer);
  const CutsOfSide<kOutward> outward(cuts, layer);
  count = filter(triples, count, [&](int i) PIXELTRACK_LAMBDA {
    const SpacePoint<Floats> first = gather_scaled<StoredHit<Floats>>(stored, a + i).point();
    const SpacePoint<Floats> second = gather_scaled<StoredHit<Floats>>(stored, b + i).point();
    const SpacePoint<Floats> third = gather_scaled<StoredHit<Floats>>(stored, c + i).point();
    return passes_other_link_cuts(first, second, third, inward.of(first.layer), outward.of(third.layer),
                                  tables.settings);
  });

  for (auto& column : triples.column) {
    for (int i = 0; i < count; i += kLanes) store(load(&column[i]) >> kHitShift, &column[i]);
  }
  if (cuts.has_extra_cuts) count = apply_extra_cuts(cuts, stored, triples, count);

  Link* const added = links.extend(count);
  for (int i = 0; i < count; i += kLanes)
    hn::StoreInterleaved3(load(a + i).raw, load(b + i).raw, load(c + i).raw, IntTag(), &added[i].inner);
}

}  // namespace pixeltrack::cpu::PIXELTRACK_ISA
