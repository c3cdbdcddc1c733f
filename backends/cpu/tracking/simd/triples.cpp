#include "backends/cpu/tracking/simd/triples.h"

namespace pixeltrack::cpu::PIXELTRACK_ISA {
namespace {

/// While the cuts run, the triples hold their hits as `gather_scaled` takes them.
constexpr int kScaleShift = std::countr_zero(unsigned{kScale<StoredHit<float>>});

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

void keep_links(const Tables& tables, const Hits& hits, Triples& triples, int count, List<Link>& links) {
  const StoredHit<float>* const stored = hits.stored.data;
  const auto& [inner, middle, outer] = triples.column;
  const std::int32_t* const a = inner.data();
  const std::int32_t* const b = middle.data();
  const std::int32_t* const c = outer.data();

  for (auto& column : triples.column) {
    for (int i = 0; i < count; i += kLanes) store(load(&column[i]) << kScaleShift, &column[i]);
  }

  const CutTables& cuts = tables.cuts;
  const MaxDca max_dca(cuts, hits);
  const LinkSettings link_settings = tables.settings.links;
  count = filter(triples, count, [&](int i) PIXELTRACK_LAMBDA {
    return is_prompt_in_xy(
        gather_scaled<Position<Floats>>(stored, a + i), gather_scaled<Position<Floats>>(stored, b + i),
        gather_scaled<Position<Floats>>(stored, c + i), max_dca.of(load(a + i) >> kScaleShift), link_settings);
  });

  const auto cuts_of = [&](const SpacePoint<Floats>& from, const SpacePoint<Floats>& to) PIXELTRACK_LAMBDA {
    return gather<PairCuts<Floats>>(cuts.pairs.data(), cuts.pair_index(from.layer, to.layer));
  };
  count = filter(triples, count, [&](int i) PIXELTRACK_LAMBDA {
    const SpacePoint<Floats> first = gather_scaled<StoredHit<Floats>>(stored, a + i).point();
    const SpacePoint<Floats> second = gather_scaled<StoredHit<Floats>>(stored, b + i).point();
    const SpacePoint<Floats> third = gather_scaled<StoredHit<Floats>>(stored, c + i).point();
    return passes_other_link_cuts(first, second, third, cuts_of(first, second), cuts_of(second, third),
                                  tables.settings);
  });

  for (auto& column : triples.column) {
    for (int i = 0; i < count; i += kLanes) store(load(&column[i]) >> kScaleShift, &column[i]);
  }
  if (cuts.has_extra_cuts) count = apply_extra_cuts(cuts, stored, triples, count);

  Link* const added = links.extend(count);
  for (int i = 0; i < count; i += kLanes)
    hn::StoreInterleaved3(load(a + i).raw, load(b + i).raw, load(c + i).raw, IntTag(), &added[i].inner);
}

}  // namespace pixeltrack::cpu::PIXELTRACK_ISA
