#include "engine/device/batch_layout.h"

#include <algorithm>
#include <new>

#include "engine/kernels/raw/records.h"
#include "engine/model/results.h"
#include "engine/physics/azimuth_bins.h"

namespace pixeltrack {
namespace {

using namespace kernels;
using Int = std::int32_t;

/// Well above what pile-up 200 has.
constexpr double kMostOrdinaryWords = 1e6;
constexpr double kMostOrdinaryLinks = 1e6;

/// A plan has room for several times the links and n-tuplets that are likely. Launches are sized for the likely count,
/// since a team that finds no work still costs time, and teams that find more take turns at it.
constexpr int kRoomPerLikelyLink = 4;

/// Collisions have over ten hits for each good track. A batch with more tracks than this allows comes back as rows.
constexpr int kHitsPerTrackInColumns = 4;

constexpr MethodSettings kDefaultMethod;

class EventLayout {
 public:
  EventLayout(const EventPlan& plan, BatchLayout& layout)
      : plan_(plan),
        method_(plan.method != nullptr ? *plan.method : kDefaultMethod),
        input_(layout.input),
        zeroed_(layout.zeroed),
        scratch_(layout.scratch) {}

  EventView view(Tally* tally, Span<Int> faults) {
    const Products& wanted = plan_.products;
    return {plan_.beam_spot,
            wanted.rejected_tracks,
            wanted.track_details,
            wanted.stop_after_hits,
            tally,
            pixels(faults),
            hits(),
            graph(),
            crowds(),
            tracks(),
            vertices(),
            walk(),
            cleaning(),
            grading()};
  }

  /// The hits that its tracks of more than five can have in all.
  int long_hits() const { return method_.has_long_tracks() ? steps() : 0; }

 private:
  Chains chains(int keys, int items) { return {zeroed_.take<Int>(keys), scratch_.take<Int>(items)}; }
  /// About a third full, which keeps a search for what is missing to two probes.
  IndexSet index_set(int items) { return {zeroed_.take<Int>(3 * items + 1)}; }

  /// Ranked cleaning writes the tracks that it keeps to the pool again, and those have each hit at most once.
  /// N-tuplets with extra hits are written again too.
  int steps() const {
    return kStepsPerNtuplet * plan_.ntuplets + (method_.ranks_tracks() ? plan_.hits : 0) +
           (method_.links.fishbone_merges ? steps_with_extra_hits() : 0);
  }
  int steps_with_extra_hits() const { return (kStepsPerNtuplet + kMostExtraHits) * plan_.ntuplets; }

  PixelArrays pixels(Span<Int> faults) {
    const int words = plan_.words;
    const int tiles = (words + kTilePixels - 1) / kTilePixels;
    const int clusters = plan_.input_hits > 0 ? 0 : plan_.hits;
    const int listed = plan_.products.pixels ? words : 0;
    return {.fed_start = input_.take<Int>(kMaxFeds),
            .words = input_.take<Int>(words),
            .decoded = scratch_.take<DecodedPixel>(words),
            .rank_in_module = scratch_.take<Int>(words),
            .module_start = zeroed_.take<Int>(kModules + 1),
            .module_lit = zeroed_.take<Int>(kModules),
            .tile_start = scratch_.take<Int>(tiles + 1),
            .tile_first_hit = zeroed_.take<Int>(tiles),
            .tile_memory = scratch_.take<Int>(kTileWordsPerPixel * words),
            .grouped = scratch_.take<DecodedPixel>(words),
            .faults = faults,
            .clusters = scratch_.take<Cluster>(clusters),
            .extents = scratch_.take<ClusterExtents>(clusters),
            .cluster = scratch_.take<Int>(listed),
            .output = scratch_.take<Pixel>(listed),
            .module_hits = zeroed_.take<Int>(plan_.counts_module_hits ? kModules : 0)};
  }

  HitArrays hits() {
    const int count = plan_.hits;
    return {.input = input_.take<InputHit>(plan_.input_hits),
            .points = scratch_.take<Point>(count),
            .variances = scratch_.take<XY<float>>(count),
            .bin_start = zeroed_.take<Int>(AzimuthBins::first_key(plan_.layers) + 1),
            .place_in_bin = scratch_.take<Int>(count),
            .sorted = scratch_.take<SortedHit>(count),
            .first_search = scratch_.take<Int>(count),
            .output = scratch_.take<Hit>(plan_.products.hits && plan_.input_hits == 0 ? count : 0)};
  }

  GraphArrays graph() {
    const int ends = 2 * plan_.links;
    return {.links = scratch_.take<std::array<Int, 3>>(plan_.links),
            .ends_by_hits = index_set(ends),
            .doublet_of_end = scratch_.take<Int>(ends),
            .doublets_ending_at = chains(plan_.hits, ends),
            .dead = scratch_.take<bool>(ends),
            .links_leaving = chains(ends, plan_.links),
            .links_leaving_count = zeroed_.take<Int>(ends),
            .most_hits = zeroed_.take<Int>(ends),
            .is_shortcut = zeroed_.take<Int>(method_.links.kill_shortcuts ? ends : 0),
            .extra_hit = scratch_.take<Int>(method_.links.fishbone_merges ? ends : 0)};
  }

  CrowdArrays crowds() {
    const int ends = 2 * plan_.links;
    return {.doublets = scratch_.take<Int>(ends),
            .first_cell = scratch_.take<Int>(plan_.hits + 1),
            .cell_start = scratch_.take<Int>(ends + 1),
            .places = scratch_.take<CrowdArrays::Place>(ends),
            .by_cell = scratch_.take<Rib>(ends)};
  }

  TrackArrays tracks() {
    const int count = plan_.ntuplets;
    return {.ntuplets = scratch_.take<Ntuplet>(count),
            .steps = scratch_.take<Step>(steps()),
            .open_paths = scratch_.take<Int>(count),
            .to_fit = {scratch_.take<Int>(count), scratch_.take<Int>(count), scratch_.take<Int>(count),
                       scratch_.take<Int>(method_.fit.max_hits > 5 ? count : 0)},
            .fits = scratch_.take<Aligned<TrackFit<float>>>(count),
            .fitted_hits = scratch_.take<std::uint8_t>(count),
            .quality = scratch_.take<Quality>(count),
            .best_of_doublet = zeroed_.take<Int>(2 * plan_.links),
            .best_of_hit = zeroed_.take<Int>(plan_.hits),
            .most_hits_of_hit = zeroed_.take<Int>(plan_.hits),
            .good = scratch_.take<GoodTrack>(count),
            .spare_good = scratch_.take<GoodTrack>(count),
            .in_order = scratch_.take<Int>(count)};
  }

  VertexArrays vertices() {
    const int count = plan_.ntuplets;
    return {.tracks = scratch_.take<VertexTrack>(count),
            .spare_tracks = scratch_.take<VertexTrack>(count),
            .density = scratch_.take<Int>(count),
            .parent = scratch_.take<Int>(count),
            .root = scratch_.take<Int>(count),
            .order = scratch_.take<Int>(count),
            .spare_order = scratch_.take<Int>(count),
            .found = scratch_.take<FittedVertex>(count)};
  }

  WalkArrays walk() {
    if (method_.walks_to_five_hits()) return {};
    return {.nodes = scratch_.take<WalkArrays::Node>(kStepsPerNtuplet * plan_.ntuplets),
            .paths_with = zeroed_.take<std::int64_t>(method_.max_hits + 1)};
  }

  CleaningArrays cleaning() {
    if (!method_.ranks_tracks()) return {};
    return {.owner = zeroed_.take<Int>(plan_.hits),
            .claimant = zeroed_.take<Int>(plan_.hits),
            .reached = scratch_.take<ReachedHits>(CleaningArrays::kBlock * method_.max_hits)};
  }

  GradingArrays grading() {
    if (!method_.grades_tracks()) return {};
    return {.contenders = scratch_.take<Contender>(plan_.ntuplets),
            .grades = scratch_.take<Grade>(plan_.ntuplets),
            .list_end = scratch_.take<Int>(std::max(2 * plan_.links, plan_.hits)),
            .lists = scratch_.take<Int>(steps_with_extra_hits())};
  }

  const EventPlan& plan_;
  const MethodSettings& method_;
  Slab& input_;
  Slab& zeroed_;
  Slab& scratch_;
};

}  // namespace

EventPlan plan_event(int words, int input_hits, const Limits& limits, float scale) {
  const auto room = [&](double estimate, std::int64_t limit) {
    return static_cast<int>(std::min(scale * estimate, static_cast<double>(limit)));
  };
  // A hit has about four words. True links grow with the words, and chance ones with their cube.
  const double w = words + 4. * input_hits;
  const double links = std::min(2048 + w / 6 + 2.5e-11 * w * w * w, kMostOrdinaryLinks);
  return {.words = words,
          .input_hits = input_hits,
          .hits = input_hits > 0 ? input_hits : room(256 + w / 3, limits.hits),
          .links = room(links, limits.links),
          .ntuplets = room(links, limits.ntuplets)};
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
  constexpr int kFaultCounts = kMaxFeds * kFaultTypes;
  const Span<Int> faults = layout.zeroed.take<Int>(count * kFaultCounts);

  layout.events.clear();
  layout.most_items = {};
  std::int64_t tracks = 0;
  std::int64_t long_hits = 0;
  std::int64_t column_words = 0;
  for (int i = 0; i < count; ++i) {
    const EventPlan& plan = plans[i];
    const bool only_measures = tallies.data == nullptr;
    EventLayout event(plan, layout);
    layout.events.push_back(event.view(only_measures ? nullptr : &tallies[i],
                                       {only_measures ? nullptr : &faults[i * kFaultCounts], kFaultCounts}));
    const auto likely = [](int room) { return (room + kRoomPerLikelyLink - 1) / kRoomPerLikelyLink; };
    const std::array<int, kKindsOfItems> items = {1,
                                                  plan.words,
                                                  plan.products.pixels ? plan.words : 0,
                                                  plan.input_hits,
                                                  plan.hits,
                                                  likely(plan.links),
                                                  likely(plan.ntuplets)};
    for (int kind = 0; kind < kKindsOfItems; ++kind)
      layout.most_items[kind] = std::max(layout.most_items[kind], items[kind]);
    tracks += plan.ntuplets;
    long_hits += event.long_hits();
    if (plan.has_columns)
      column_words += std::int64_t{plan.hits / kHitsPerTrackInColumns} * TrackColumns::kWordsPerTrack;
  }
  if (std::max({tracks, long_hits, column_words}) > INT32_MAX) throw std::bad_alloc();
  batch.tracks = layout.scratch.take<Track>(static_cast<int>(tracks));
  batch.vertices = layout.scratch.take<Vertex>(static_cast<int>(tracks));
  batch.long_hits = layout.scratch.take<std::uint32_t>(static_cast<int>(long_hits));
  batch.track_columns = layout.scratch.take<Int>(static_cast<int>(column_words));
}

}  // namespace pixeltrack
