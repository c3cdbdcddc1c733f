#include "backends/cpu/simd/triples.h"

namespace pixeltrack::cpu::PIXELTRACK_ISA {
namespace {

/// Moves the triples that pass to the front, and returns their count. `passes` gets where a pack of them starts.
template <class Passes>
PIXELTRACK_HD int filter(Triples& triples, int count, Passes passes) {
  for (auto& hits : triples.column) pad_indices(hits.data(), count);
  // Two loops, so that no test waits for the outcome of the one before.
  std::array<std::uint8_t, sizeof(triples.column[0]) / sizeof(Ints)> passed;
#pragma GCC unroll 2
  for (int i = 0; i < count; i += kLanes) passed[i / kLanes] = lane_bits(passes(i)) & first_lanes(count - i);
  int kept = 0;
  for (int i = 0; i < count; i += kLanes) kept = triples.put(kept, triples.at(i), Compressor(passed[i / kLanes]));
  return kept;
}

}  // namespace

void keep_links(const Tables& tables, const Hits& hits, Triples& triples, int count, List<Link>& links) {
  const SpacePoint<float>* const points = hits.points.data;
  const auto& [inner, middle, outer] = triples.column;
  const std::int32_t* const a = inner.data();
  const std::int32_t* const b = middle.data();
  const std::int32_t* const c = outer.data();

  const int layer1_start = hits.layer_start(1);
  const int disks_start = hits.layer_start(kBarrelLayers);
  const LinkSettings link_settings = tables.settings.links;
  count = filter(triples, count, [&](int i) PIXELTRACK_LAMBDA {
    return is_link(gather<Position<Floats>>(points, a + i), gather<Position<Floats>>(points, b + i),
                   gather<Position<Floats>>(points, c + i), load(a + i) < layer1_start, load(b + i) < disks_start,
                   link_settings);
  });

  const DoubletSettings& settings = tables.settings.doublets;
  const auto are_doublets = [&](const std::int32_t* from, const std::int32_t* to) PIXELTRACK_LAMBDA {
    const auto first = gather<SpacePoint<Floats>>(points, from);
    const auto second = gather<SpacePoint<Floats>>(points, to);
    const auto cuts = gather<PairCuts<Floats>>(tables.pairs.cuts.data(), pair_index(first.layer, second.layer));
    return is_doublet(first, second, cuts, settings);
  };
  count = filter(triples, count, [&](int i) PIXELTRACK_LAMBDA { return are_doublets(a + i, b + i); });
  count = filter(triples, count, [&](int i) PIXELTRACK_LAMBDA { return are_doublets(b + i, c + i); });

  check_limit(Limit::kLinks, links.size() + count, tables.limits);
  Link* const added = links.extend(count);
  for (int i = 0; i < count; ++i) added[i] = {a[i], b[i], c[i]};
}

}  // namespace pixeltrack::cpu::PIXELTRACK_ISA
PIXELTRACK_END_ISA;
