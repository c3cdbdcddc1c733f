// From hits to links, without ever storing a doublet that has none. `partners.h` describes the filters.
//
// Each thread does one search. Neighbours in azimuth are side by side, so that they read the same candidates. Each step
// collects a tile of work for the next. Otherwise a whole warp would run a costly step whenever one thread needs it.
#pragma once

#include <array>

#include "engine/kernels/kinds.h"
#include "engine/kernels/sort.h"
#include "engine/kernels/tracking/searches.h"
#include "engine/physics/workload.h"

namespace pixeltrack::kernels {

/// Turns each hit's count of searches into the number of its first search.
struct NumberSearches : ForEachEvent {
  static constexpr const char* kName = "number_searches";

  static PIXELTRACK_HD void run_team(const Team auto& team, const Batch& /*batch*/, const EventView& event) {
    const int searches = team.scan(event.hits.first_search.data, event.hit_count());
    team.for_each(1, [&](int) PIXELTRACK_LAMBDA { event.tally->searches = searches; });
  }
};

/// The places in `HitArrays::sorted` of three hits that have passed the filters.
struct Triple {
  std::int32_t inner;
  std::int32_t middle;
  std::int32_t outer;
};

/// Adds the triple to the links if it passes all the cuts.
PIXELTRACK_HD void test_triple(const Atomics auto& atomics, const Constants& constants, const EventView& event,
                               const Triple& triple) {
  const HitArrays& hits = event.hits;
  const MethodSettings& settings = constants.settings;
  const std::array<std::int32_t, 3> link = {hits.sorted[triple.inner].hit, hits.sorted[triple.middle].hit,
                                            hits.sorted[triple.outer].hit};
  const Point a = hits.points[link[0]];
  const Point b = hits.points[link[1]];
  const Point c = hits.points[link[2]];
  const CutTables& cuts = constants.cuts;
  if (!is_prompt_in_xy(a.at, b.at, c.at, cuts.layers[a.layer].max_dca, settings.links)) return;
  if (passes_other_link_cuts(a, b, c, cuts.pairs[cuts.pair_index(a.layer, b.layer)],
                             cuts.pairs[cuts.pair_index(b.layer, c.layer)], settings)) {
    if (cuts.has_extra_cuts && !(passes_extra_cuts(a, b, cuts) && passes_extra_cuts(b, c, cuts))) return;
    const std::int64_t place = atomics.add(event.tally->links, std::int64_t{1});
    if (place < event.graph.links.size) event.graph.links[static_cast<int>(place)] = link;
  }
}

/// Where a team collects its triples, so that it can share out their tests evenly.
struct TripleQueue {
  static constexpr int kRoom = 1024;

  std::array<Triple, kRoom> triples;
  std::int32_t count;  ///< goes a little past the room
};

/// A `SlopeInterval` with its ends truncated.
struct Slopes {
  std::int32_t low;
  std::int32_t high;

  static PIXELTRACK_HD Slopes make(const SlopeFilter& filter, RZ<float> inner, RZ<float> outer) {
    const SlopeInterval<float> interval = filter.interval(outer.r - inner.r, outer.z - inner.z);
    return {truncate(interval.low), truncate(interval.high)};
  }
  /// It overlaps nothing.
  static PIXELTRACK_HD Slopes empty() { return {INT16_MAX + 1, INT16_MIN}; }
};

/// The intervals of eight partners, which are compared with another at once.
struct alignas(16) SlopeBlock {
  static constexpr int kSize = 8;

  std::int32_t low[kSize];
  std::int32_t high[kSize];

  /// Has a bit for each interval that overlaps `other`.
  PIXELTRACK_HD std::uint32_t overlaps(Slopes other) const {
#if defined(__SSE2__) && !defined(__CUDA_ARCH__) && !defined(__HIP_DEVICE_COMPILE__) && !defined(__SYCL_DEVICE_ONLY__)
    // On the host, the loop below would take most of a noisy event's time.
    using Four = std::int32_t __attribute__((vector_size(16), may_alias));
    using FourFloats = float __attribute__((vector_size(16)));
    const auto apart = [&](int half) {
      const Four gap = (other.high - reinterpret_cast<const Four*>(low)[half]) |
                       (reinterpret_cast<const Four*>(high)[half] - other.low);
      return __builtin_ia32_movmskps(reinterpret_cast<FourFloats>(gap));
    };
    return 0xFF ^ (apart(0) | apart(1) << 4);
#else
    std::int32_t gap[kSize];  // negative if the two are apart
    PIXELTRACK_UNROLL
    for (int i = 0; i < kSize; ++i) gap[i] = (other.high - low[i]) | (high[i] - other.low);
    std::uint32_t apart = ~0U;
    PIXELTRACK_UNROLL
    for (int i = kSize - 1; i >= 0; --i) apart = shift_in_sign(apart, gap[i]);
    return ~apart;
#endif
  }
};

/// One thread's work: a middle hit with a range of its outer candidates and a range of its inner ones.
class Search {
 public:
  PIXELTRACK_HD Search(const Constants& constants, const EventView& event, int index)
      : constants_(constants),
        event_(event),
        sorted_(event.hits.sorted),
        place_(find_middle(event, index)),
        middle_(sorted_[place_]),
        filter_(SlopeFilter::make(constants.cuts.layers[middle_.layer].theta, from_bits(event.tally->largest_z),
                                  constants.settings.links)),
        inner_candidates_(SearchGrid::inner_candidates(event)) {
    const int in_grid = index - event.hits.first_search[place_];
    if (in_grid == 0) return;
    const int inner_ranges = SearchGrid(constants, event, middle_).inner_ranges();
    first_outer_ = in_grid / inner_ranges * SearchGrid::kOuterCandidates;
    first_inner_ = in_grid % inner_ranges * inner_candidates_;
  }

  /// Returns the steps that it took.
  PIXELTRACK_HD std::int64_t run(const Atomics auto& atomics, TripleQueue& queue) const {
    std::int32_t outer[kOuterTile];
    SlopeBlock outer_slopes[kOuterTile / SlopeBlock::kSize];
    std::int32_t inner[kInnerTile];
    Overlaps overlaps;
    int pairings = 0;
    int triples = 0;
    PartnerScan<kOutward> outward(constants_, event_.hits, middle_, first_outer_, SearchGrid::kOuterCandidates);
    for (int outers = kOuterTile; outers == kOuterTile;) {
      outers = outward.fill(outer, kOuterTile);
      const int blocks = fill_blocks({outer, outers}, outer_slopes);

      PartnerScan<kInward> inward(constants_, event_.hits, middle_, first_inner_, inner_candidates_);
      for (int inners = kInnerTile; inners == kInnerTile && outers > 0;) {
        inners = inward.fill(inner, kInnerTile);
        pairings += inners * outers;
        const std::uint32_t pending = pair_up({inner, inners}, {outer_slopes, blocks}, overlaps);
        triples += pass_on(atomics, queue, inner, outer, pending, overlaps);
      }
    }
    return LinkSteps::kPerPairing * pairings + LinkSteps::kPerOverlap * triples;
  }

 private:
  // Each tile has as many partners as its masks have bits.
  static constexpr int kOuterTile = 64;
  static constexpr int kInnerTile = 32;

  /// For each inner partner, a bit for each outer one whose interval overlaps its own.
  using Overlaps = std::uint64_t[kInnerTile];

  static PIXELTRACK_HD int find_middle(const EventView& event, int index) {
    const Span<std::int32_t> first_search = event.hits.first_search;
    return bisect(0, event.hit_count(), [&](int place) PIXELTRACK_LAMBDA { return first_search[place] <= index; }) - 1;
  }

  /// Returns how many blocks the outer partners' intervals take.
  PIXELTRACK_HD int fill_blocks(Span<std::int32_t> outer, SlopeBlock* blocks) const {
    const auto set = [&](unsigned o, Slopes slopes) PIXELTRACK_LAMBDA {
      blocks[o / SlopeBlock::kSize].low[o % SlopeBlock::kSize] = slopes.low;
      blocks[o / SlopeBlock::kSize].high[o % SlopeBlock::kSize] = slopes.high;
    };
    int o = 0;
    for (; o < outer.size; ++o) set(o, Slopes::make(filter_, middle_.at, sorted_[outer[o]].at));
    for (; o % SlopeBlock::kSize != 0; ++o) set(o, Slopes::empty());
    return o / SlopeBlock::kSize;
  }

  /// Returns a bit for each inner partner that overlaps any outer one.
  PIXELTRACK_HD std::uint32_t pair_up(Span<std::int32_t> inner, Span<SlopeBlock> outer, Overlaps& overlaps) const {
    std::uint32_t pending = 0;
    for (int i = 0; i < inner.size; ++i) {
      const Slopes own = Slopes::make(filter_, sorted_[inner[i]].at, middle_.at);
      std::uint64_t found = 0;
      for (int block = outer.size - 1; block >= 0; --block)
        found = found << SlopeBlock::kSize | outer.data[block].overlaps(own);
      overlaps[i] = found;
      pending |= found != 0 ? 1U << i : 0;
    }
    return pending;
  }

  /// Queues the triples, or tests them at once if the queue is full. Returns how many they were.
  PIXELTRACK_HD int pass_on(const Atomics auto& atomics, TripleQueue& queue, const std::int32_t* inner,
                            const std::int32_t* outer, std::uint32_t pending, const Overlaps& overlaps) const {
    int count = 0;
    int i = 0;
    for (std::uint64_t outers = 0; outers != 0 || pending != 0; outers &= outers - 1, ++count) {
      if (outers == 0) {
        i = lowest_bit(pending);
        outers = overlaps[i];
        pending &= pending - 1;
      }
      const Triple triple = {inner[i], place_, outer[lowest_bit(outers)]};
      const bool is_full = atomics.load(queue.count) >= TripleQueue::kRoom;
      const int slot = is_full ? TripleQueue::kRoom : atomics.add(queue.count, 1);
      if (slot < TripleQueue::kRoom) {
        queue.triples[slot] = triple;
      } else {
        test_triple(atomics, constants_, event_, triple);
      }
    }
    return count;
  }

  const Constants& constants_;
  const EventView& event_;
  Span<SortedHit> sorted_;
  int place_;  ///< of the middle hit, in `sorted_`
  SortedHit middle_;
  SlopeFilter filter_;
  int inner_candidates_;
  int first_outer_ = 0;
  int first_inner_ = 0;
};

struct FindLinks {
  static constexpr const char* kName = "find_links";
  static constexpr Items kItems = Items::kHits;
  static PIXELTRACK_HD int count(const EventView& event) { return event.tally->searches; }

  using Shared = TripleQueue;

  static PIXELTRACK_HD void run_chunk(const Team auto& team, const Batch& batch, const EventView& event, int first,
                                      int count) {
    const Constants& constants = *batch.constants;
    Tally& tally = *event.tally;
    TripleQueue& queue = team.template shared<Shared>();
    team.for_each(1, [&](int) PIXELTRACK_LAMBDA { queue.count = 0; });
    team.for_each(count, [&](int i) PIXELTRACK_LAMBDA {
      if (team.atomics.load(tally.too_many_link_steps) != 0) return;
      const std::int64_t steps = Search(constants, event, first + i).run(team.atomics, queue);
      if (steps > 0 && team.atomics.add(tally.link_steps, steps) + steps > constants.limits.link_steps)
        team.atomics.store(tally.too_many_link_steps, 1);
    });
    team.for_each(min(queue.count, TripleQueue::kRoom),
                  [&](int i) PIXELTRACK_LAMBDA { test_triple(team.atomics, constants, event, queue.triples[i]); });
  }
};

}  // namespace pixeltrack::kernels
