// The fishbone that merges hits, and the n-tuplets that take those hits. `engine/physics/link_cuts.h` has the rule.
#include <array>
#include <numeric>

#include "backends/cpu/tracking/graph.h"

namespace pixeltrack::cpu {

void merge_fishbones(const Context& context, const Hits& hits, Graph& graph) {
  const LinkSettings settings = context.tables.settings.links;
  graph.extra_hit = context.arena.filled<std::int32_t>(graph.dead.size, ExtraHit::kNone);
  std::array<Rib, kMostUncrowdedDoublets> ribs;
  for (int begin = 0, end = 0; begin < graph.dead.size; begin = end) {
    while (end < graph.dead.size && graph.outer_hit[end] == graph.outer_hit[begin]) ++end;
    const int count = end - begin;
    if (count == 1 || count > kMostUncrowdedDoublets) continue;
    context.checkpoints.pass(std::int64_t{count} * count);
    for (int i = 0; i < count; ++i) ribs[i] = rib_of(begin + i, hits, graph);
    for (int i = 0; i < count; ++i) {
      ExtraHit extra;
      bool dies = false;
      for (int j = 0; j < count && !dies; ++j) {
        dies = ribs[i].is_killed_by(ribs[j], settings);
        extra.consider(ribs[i], ribs[j], settings);
      }
      graph.dead[begin + i] = dies;
      graph.extra_hit[begin + i] = extra.hit;
    }
  }
  kill_in_crowds(context, hits, graph);
}

Ntuplets add_extra_hits(const Context& context, const Hits& hits, const Graph& graph, const Ntuplets& ntuplets) {
  const Arena::Scope scope(context.scratch);
  const Array<int> hit_with_number = context.scratch.array<int>(hits.number.size);
  for (int hit = 0; hit < hits.number.size; ++hit) hit_with_number[hits.number[hit]] = hit;
  const auto extra_hit_of = [&](int doublet) {
    return graph.extra_hit[doublet] == ExtraHit::kNone ? ExtraHit::kNone : hit_with_number[graph.extra_hit[doublet]];
  };

  // This is a counting sort into the groups of 3, 4, 5 and more hits, and of those that are not fitted.
  constexpr int kUnfitted = 4;
  const Array<int> lengths = context.scratch.zeros<int>(ntuplets.count);
  const auto group_of = [&](int i) {
    return i < ntuplets.to_fit ? min(lengths[i], kMostFitHits) - kFewestFitHits : kUnfitted;
  };
  std::array<int, kUnfitted + 1> next = {};
  std::array<int, kUnfitted + 2> next_step = {};
  for (int i = 0; i < ntuplets.count; ++i) {
    for_each_step_with_extra_hits(ntuplets.path(i), extra_hit_of, [&](Step /*step*/) { ++lengths[i]; });
    ++next[group_of(i)];
    next_step[group_of(i)] += lengths[i];
    context.checkpoints.pass(lengths[i]);
  }
  std::exclusive_scan(next.begin(), next.end(), next.begin(), 0);
  std::exclusive_scan(next_step.begin(), next_step.end(), next_step.begin(), 0);
  Ntuplet* const ranges = context.arena.array<Ntuplet>(ntuplets.count).data;
  Step* const steps = context.arena.array<Step>(next_step.back()).data;
  for (int i = 0; i < ntuplets.count; ++i) {
    int& place = next_step[group_of(i)];
    ranges[next[group_of(i)]++] = {place, lengths[i]};
    for_each_step_with_extra_hits(ntuplets.path(i), extra_hit_of, [&](Step step) { steps[place++] = step; });
  }
  return {ranges, steps, next[0], next[1], next[2], next[3], ntuplets.count};
}

}  // namespace pixeltrack::cpu
