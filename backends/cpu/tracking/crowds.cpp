// Hands the doublets that end at crowded hits to the kernels' fishbone.
#include "engine/kernels/tracking/crowds.h"

#include "backends/cpu/tracking/graph.h"
#include "backends/cpu/tracking/kernel_steps.h"
#include "engine/runtime/limits.h"

namespace pixeltrack::cpu {
namespace {

/// The doublets, with their outer hits numbered from `first_hit`.
struct GraphRibs {
  const Hits& hits;
  const Graph& graph;
  int first_hit;

  int outer_hit(int doublet) const { return graph.outer_hit[doublet] - first_hit; }
  Rib rib(int doublet) const { return rib_of(doublet, hits, graph); }
};

/// `doublets` are all those that end at some crowded hits, in order of those hits. Their comparisons add to `pairs`.
void kill_among(const Context& context, const Hits& hits, const Graph& graph, Array<std::int32_t> doublets,
                std::int64_t& pairs) {
  const int count = doublets.size;
  if (count == 0) return;
  Arena& scratch = context.scratch;
  const Arena::Scope scope(scratch);
  const GraphRibs ribs = {hits, graph, graph.outer_hit[doublets[0]]};
  const int outer_hits = ribs.outer_hit(doublets[count - 1]) + 1;
  const kernels::CrowdArrays arrays = {.doublets = as_span(doublets),
                                       .first_cell = new_span<std::int32_t>(scratch, outer_hits + 1),
                                       .cell_start = new_span<std::int32_t>(scratch, count + 1),
                                       .places = new_span<kernels::CrowdArrays::Place>(scratch, count),
                                       .by_cell = new_span<Rib>(scratch, count)};
  const Limits& limits = context.tables.limits;
  kernels::kill_in_crowds(LoneTeam(context.checkpoints), ribs, arrays, count, outer_hits, context.tables.settings.links,
                          limits.fishbone_pairs, pairs, as_span(graph.dead), as_span(graph.extra_hit));
  check_limit(Limit::kFishbonePairs, pairs, limits);
}

}  // namespace

void kill_in_crowds(const Context& context, const Hits& hits, const Graph& graph) {
  // The crowds are taken a few at a time, so that their working memory stays in the cache.
  constexpr int kDoubletsAtOnce = 4096;
  const Arena::Scope scope(context.scratch);
  const Array<std::int32_t> crowded = context.scratch.array<std::int32_t>(graph.dead.size);
  std::int64_t pairs = 0;
  int count = 0;
  for (int begin = 0, end = 0; begin < graph.dead.size; begin = end) {
    while (end < graph.dead.size && graph.outer_hit[end] == graph.outer_hit[begin]) ++end;
    if (end - begin <= kMostUncrowdedDoublets) continue;
    for (int doublet = begin; doublet < end; ++doublet) crowded[count++] = doublet;
    if (count >= kDoubletsAtOnce) kill_among(context, hits, graph, {crowded.data, std::exchange(count, 0)}, pairs);
  }
  kill_among(context, hits, graph, {crowded.data, count}, pairs);
}

}  // namespace pixeltrack::cpu
