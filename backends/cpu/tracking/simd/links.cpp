// Finds links around each middle hit, without ever storing a doublet that has none.
//
//  1. List the hit's possible inner and outer partners, by some of the doublet cuts.
//  2. Give each an interval of slopes in r-z, such that those of any link overlap.
//  3. Pair up the intervals that do: a few in a hundred.
//  4. Put those triples through all the cuts.
//
// Steps 1 to 3 may let too much through, but never too little. They run with the rough filters of `RoughSearch`, whose
// counts are no lower than the exact ones that `limits.link_steps` is for. Only an event that comes near that limit
// starts again, with `ExactSearch`.
#include "backends/cpu/tracking/simd/exact_search.h"

#include "backends/cpu/tracking/simd/rough_search.h"

namespace pixeltrack::cpu::PIXELTRACK_ISA {
namespace {

enum class Filters : std::uint8_t { kRough, kExact };

/// Calls `visit(layer, first hit, end)` for all middle layers of one wedge of the detector, and then for the next
/// wedge. The links come out in that order, which keeps the hits and doublets that the later stages look up in the
/// cache too.
template <class Visit>
void for_each_run_of_middles(const Hits& hits, const CutTables& cuts, Visit visit) {
  constexpr int kHitsPerWedgeAndLayer = 3 * Partners::kMostGroups / 2;
  const int wedges = min(hits.stored.size / (kHitsPerWedgeAndLayer * cuts.layer_count) + 1, AzimuthBins::kCount);
  for (int wedge = 0; wedge < wedges; ++wedge) {
    for (int layer = 0; layer < cuts.layer_count; ++layer) {
      if (!cuts.layers[layer].is_middle) continue;
      const int* const bin_start = &hits.bin_start[AzimuthBins::first_key(layer)];
      visit(layer, bin_start[wedge * AzimuthBins::kCount / wedges],
            bin_start[(wedge + 1) * AzimuthBins::kCount / wedges]);
    }
  }
}

/// Returns nothing if the search needs more than `steps`.
std::optional<Array<Link>> find_within(const Context& context, const Hits& hits, [[maybe_unused]] Filters filters,
                                       const SearchSize& size, std::int64_t steps) try {
  const Tables& tables = context.tables;
  const Arena::Scope scope(context.scratch);
  StepBudget budget(steps);
  budget.pay(LinkSteps::kPerCandidate * size.candidates);
#if HWY_TARGET != HWY_SCALAR
  RoughSearch* const rough =
      filters == Filters::kRough ? new (context.scratch.room_for<RoughSearch>()) RoughSearch(context, hits) : nullptr;
#endif
  Pairing pairing(context, hits, budget);
  ExactSearch exact(context, hits);
  for_each_run_of_middles(hits, tables.cuts, [&](int layer, int hit, int end) {
    const SlopeFilter slopes =
        SlopeFilter::make(tables.cuts.layers[layer].theta, hits.largest_z, tables.settings.links);
    while (hit < end) {
#if HWY_TARGET != HWY_SCALAR
      const int taken = rough != nullptr ? rough->search(layer, hit, end, slopes, pairing) : 0;
      hit += taken;
      if (taken > 0) continue;
#endif
      exact.search(hit++, slopes, pairing);
    }
  });
  return pairing.finish();
} catch (const StepBudget::Spent&) {
  return std::nullopt;
}

SearchSize measure_whole_search(const Hits& hits, const CutTables& cuts) {
  SearchSize sum = {0, 0};
  for (int layer = 0; layer < cuts.layer_count; ++layer) {
    for (int sector = 0; sector < kSectors; ++sector) {
      const SearchSize share = measure_search(hits.bin_start.data, layer, sector, cuts);
      sum.hit_triples += share.hit_triples;
      sum.candidates += share.candidates;
    }
  }
  return sum;
}

/// No less than `measure_whole_search`, and much quicker: it takes every sector to be as full as its layer's fullest.
SearchSize overestimate_search(const Hits& hits, const CutTables& cuts) {
  std::array<std::int64_t, kMaxLayers> fullest = {};
  for (int layer = 0; layer < cuts.layer_count; ++layer) {
    const int* const start = &hits.bin_start[AzimuthBins::first_key(layer)];
    for (int bin = 0; bin < AzimuthBins::kCount; bin += kBinsPerSector)
      fullest[layer] = std::max<std::int64_t>(fullest[layer], start[bin + kBinsPerSector] - start[bin]);
  }
  SearchSize sum = {0, 0};
  for (int layer = 0; layer < cuts.layer_count; ++layer) {
    std::array<std::int64_t, 2> in_reach = {};
    for (const Side side : {kInward, kOutward}) {
      for (int i = cuts.begin(side, layer); i < cuts.end(side, layer); ++i) {
        const Neighbour& neighbour = cuts.neighbours[side][i];
        in_reach[side] += std::min<std::int64_t>((2 * sectors_in_reach(neighbour) + 1) * fullest[neighbour.layer],
                                                 hits.layer_size(neighbour.layer));
      }
    }
    sum.hit_triples += hits.layer_size(layer) * (in_reach[kInward] + 1) * (in_reach[kOutward] + 1);
    sum.candidates += hits.layer_size(layer) * (in_reach[kInward] + in_reach[kOutward]);
  }
  return sum;
}

}  // namespace

Array<Link> find_links(const Context& context, const Hits& hits) {
  const Limits& limits = context.tables.limits;
  const CutTables& cuts = context.tables.cuts;
  SearchSize size = overestimate_search(hits, cuts);
  if (size.hit_triples > limits.hit_triples || LinkSteps::kPerCandidate * size.candidates > limits.link_steps / 8) {
    size = measure_whole_search(hits, cuts);
    check_limit(Limit::kHitTriples, size.hit_triples, limits);
  }
  // A rough search that fails is wasted, so it gets only a part of the steps.
  if (const auto links = find_within(context, hits, Filters::kRough, size, limits.link_steps / 2)) return *links;
  size = measure_whole_search(hits, cuts);
  if (const auto links = find_within(context, hits, Filters::kExact, size, limits.link_steps)) return *links;
  throw TooBusy(too_busy_message(Limit::kLinkSteps, limits));
}

}  // namespace pixeltrack::cpu::PIXELTRACK_ISA
