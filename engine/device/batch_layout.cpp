#include "engine/device/batch_layout.h"

#include <algorithm>
#include <new>

namespace pixeltrack {
namespace {

using namespace kernels;
using Int = std::int32_t;

/// Well above what pile-up 200 has.
constexpr double kMostOrdinaryWords = 1e6;
constexpr double kMostOrdinaryLinks = 1e6;

class EventLayout {
 public:
  EventLayout(const EventPlan& plan, BatchLayout& layout)
      : plan_(plan), input_(layout.input), zeroed_(layout.zeroed), scratch_(layout.scratch) {}

  EventView view(Tally* tally) {
    return {plan_.beam_spot, plan_.products.rejected_tracks, tally, pixels(), hits(), graph(), tracks(), vertices()};
  }

 private:
  Chains chains(int keys, int items) { return {zeroed_.take<Int>(keys), scratch_.take<Int>(items)}; }
  /// About a third full, which keeps a search for what is missing to two probes.
  IndexSet index_set(int items) { return {zeroed_.take<Int>(3 * items + 1)}; }

  PixelArrays pixels() {
    const int words = plan_.words;
    return {.fed_start = input_.take<Int>(kMaxFeds),
            .words = input_.take<Int>(words),
            .address = scratch_.take<Int>(words),
            .charge = scratch_.take<std::uint16_t>(words),
            .parent = scratch_.take<Int>(words),
            .hit = scratch_.take<Int>(words),
            .by_address = index_set(words),
            .of_cluster = chains(words, words),
            .module_lit = zeroed_.take<Int>(kModules),
            .kept_roots = chains(kHitBuckets, words),
            .bucket_start = zeroed_.take<Int>(kHitBuckets),
            .output = scratch_.take<Pixel>(plan_.products.pixels ? words : 0)};
  }

  HitArrays hits() {
    const int count = plan_.hits;
    return {.root = scratch_.take<Int>(count),
            .points = scratch_.take<SpacePoint<float>>(count),
            .variances = scratch_.take<XY<float>>(count),
            .bin_start = zeroed_.take<Int>(AzimuthBins::kKeys + 1),
            .place_in_bin = scratch_.take<Int>(count),
            .sorted = scratch_.take<SortedHit>(count),
            .sector_counts = scratch_.take<SectorCounts>(1),
            .sector_triples = scratch_.take<std::int64_t>(kLayers * kSectors),
            .output = scratch_.take<Hit>(plan_.products.hits ? count : 0)};
  }

  GraphArrays graph() {
    const int ends = 2 * plan_.links;
    return {.links = scratch_.take<std::array<Int, 3>>(plan_.links),
            .ends_by_hits = index_set(ends),
            .doublet_of_end = scratch_.take<Int>(ends),
            .doublets_ending_at = chains(plan_.hits, ends),
            .links_leaving = chains(ends, plan_.links),
            .dead = scratch_.take<bool>(ends),
            .most_hits = zeroed_.take<Int>(ends)};
  }

  TrackArrays tracks() {
    const int count = plan_.ntuplets;
    return {.ntuplets = scratch_.take<Ntuplet>(count),
            .fits = scratch_.take<TrackFit<float>>(count),
            .fitted = scratch_.take<bool>(count),
            .quality = scratch_.take<Quality>(count),
            .best_of_doublet = zeroed_.take<Int>(2 * plan_.links),
            .best_of_hit = zeroed_.take<Int>(plan_.hits),
            .most_hits_of_hit = zeroed_.take<Int>(plan_.hits),
            .good_by_first_hit = chains(plan_.hits, count),
            .first_hit_start = zeroed_.take<Int>(plan_.hits)};
  }

  VertexArrays vertices() {
    const int count = plan_.ntuplets;
    return {.unsorted = scratch_.take<VertexTrack>(count),
            .tracks = scratch_.take<VertexTrack>(count),
            .density = scratch_.take<Int>(count),
            .parent = scratch_.take<Int>(count),
            .root = scratch_.take<Int>(count),
            .cluster_start = scratch_.take<Int>(count),
            .by_cluster = scratch_.take<VertexTrack>(count),
            .found = scratch_.take<FittedVertex>(count)};
  }

  const EventPlan& plan_;
  Slab& input_;
  Slab& zeroed_;
  Slab& scratch_;
};

}  // namespace

EventPlan plan_event(int words, const Limits& limits, float scale) {
  const auto room = [&](double estimate, std::int64_t limit) {
    return static_cast<int>(std::min(scale * estimate, static_cast<double>(limit)));
  };
  // A hit has about four words. True links grow with the words, and chance ones with their cube.
  const double w = words;
  const double links = std::min(2048 + w / 6 + 2.5e-11 * w * w * w, kMostOrdinaryLinks);
  return {words, room(256 + w / 3, limits.hits), room(links, limits.links), room(links, limits.ntuplets)};
}

bool is_outsized(const EventPlan& plan) {
  return plan.words > kMostOrdinaryWords || std::max(plan.links, plan.ntuplets) > kMostOrdinaryLinks;
}

void lay_out(std::span<const EventPlan> plans, BatchLayout& layout) {
  const int count = static_cast<int>(plans.size());
  Batch& batch = layout.batch;
  batch.events = layout.input.take<EventView>(count);
  batch.output_sizes = layout.zeroed.take<OutputSizes>(1).data;
  const Span<Tally> tallies = layout.zeroed.take<Tally>(count);
  layout.summary_bytes = layout.zeroed.bytes();

  layout.events.clear();
  layout.most_items = {};
  std::int64_t tracks = 0;
  for (int i = 0; i < count; ++i) {
    const EventPlan& plan = plans[i];
    layout.events.push_back(EventLayout(plan, layout).view(tallies.data == nullptr ? nullptr : &tallies[i]));
    const std::array<int, kKindsOfItems> items = {1,         plan.words, plan.products.pixels ? plan.words : 0,
                                                  plan.hits, plan.links, plan.ntuplets};
    for (int kind = 0; kind < kKindsOfItems; ++kind)
      layout.most_items[kind] = std::max(layout.most_items[kind], items[kind]);
    tracks += plan.ntuplets;
  }
  if (tracks > INT32_MAX) throw std::bad_alloc();
  batch.tracks = layout.scratch.take<Track>(static_cast<int>(tracks));
  batch.vertices = layout.scratch.take<Vertex>(static_cast<int>(tracks));
}

}  // namespace pixeltrack
