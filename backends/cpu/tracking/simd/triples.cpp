#include "backends/cpu/tracking/simd/triples.h"

namespace pixeltrack::cpu::PIXELTRACK_ISA {
namespace {

/// Moves the triples that pass to the front, and returns their count. `passes` gets where a pack of them starts.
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

}  // namespace

void keep_links(const Tables& tables, const Hits& hits, Triples& triples, int count, List<Link>& links) {
  const StoredHit<float>* const stored = hits.stored.data;
  const auto& [inner, middle, outer] = triples.column;
  const std::int32_t* const a = inner.data();
  const std::int32_t* const b = middle.data();
  const std::int32_t* const c = outer.data();

  // The circle is what most triples fail, and it needs the least of each hit.
  const int layer1_start = hits.layer_start(1);
  const LinkSettings link_settings = tables.settings.links;
  count = filter(triples, count, [&](int i) PIXELTRACK_LAMBDA {
    return is_prompt_in_xy(gather<Position<Floats>>(stored, a + i), gather<Position<Floats>>(stored, b + i),
                           gather<Position<Floats>>(stored, c + i), load(a + i) < layer1_start, link_settings);
  });

  const DoubletSettings& settings = tables.settings.doublets;
  const auto are_doublets = [&](const SpacePoint<Floats>& from, const SpacePoint<Floats>& to) PIXELTRACK_LAMBDA {
    const auto cuts = gather<PairCuts<Floats>>(tables.pairs.cuts.data(), pair_index(from.layer, to.layer));
    return is_doublet(from, to, cuts, settings);
  };
  count = filter(triples, count, [&](int i) PIXELTRACK_LAMBDA {
    const SpacePoint<Floats> first = gather<StoredHit<Floats>>(stored, a + i).point();
    const SpacePoint<Floats> second = gather<StoredHit<Floats>>(stored, b + i).point();
    const SpacePoint<Floats> third = gather<StoredHit<Floats>>(stored, c + i).point();
    return are_doublets(first, second) && are_doublets(second, third) &&
           is_straight_in_rz(first, second, third, link_settings);
  });

  Link* const added = links.extend(count);
  for (int i = 0; i < count; ++i) added[i] = {a[i], b[i], c[i]};
}

}  // namespace pixeltrack::cpu::PIXELTRACK_ISA
