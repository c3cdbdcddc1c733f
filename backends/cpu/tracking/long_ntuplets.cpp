// From the graph to n-tuplets of any length, by a depth-first walk along the living links.
#include <algorithm>
#include <array>
#include <numeric>

#include "backends/cpu/tracking/walk.h"
#include "engine/runtime/limits.h"

namespace pixeltrack::cpu {
namespace {

/// Collects the n-tuplets of four hits or more. The start of its pool is left free for the triplets.
class LongPathFinder {
 public:
  LongPathFinder(const Context& context, const Graph& graph, const LinkChains& chains, int triplets)
      : context_(context),
        graph_(graph),
        chains_(chains),
        triplets_(triplets),
        steps_(context.arena, 3 * triplets + 4 * graph.links.size),
        found_(context.scratch, graph.links.size) {
    steps_.extend(3 * triplets);
  }

  List<Step>& steps() { return steps_; }
  Array<Ntuplet> found() const { return found_.array(); }

  /// Adds all paths that begin with a link that goes on.
  void extend(int first_link) {
    const int max_hits = context_.tables.settings.max_hits;
    std::array<Step, kLongestNtuplet> path;
    std::array<int, kLongestNtuplet> untried;  // by place in the path: the next link that leads to a hit for that place
    std::ranges::copy(steps_of_link(graph_, first_link), path.begin());
    untried[3] = chains_.first[path[2].doublet];
    for (int place = 3; place >= 3;) {
      const int link = untried[place];
      if (link < 0) {
        --place;
        continue;
      }
      untried[place] = chains_.next[link];
      path[place] = steps_of_link(graph_, link).back();
      const int onward = chains_.first[path[place].doublet];
      if (onward >= 0 && place + 1 < max_hits) {
        untried[++place] = onward;
      } else {
        add({path.data(), place + 1});
      }
    }
  }

 private:
  void add(Path path) {
    const Limits& limits = context_.tables.limits;
    const std::int64_t count = ntuplets_for_limit(triplets_ + found_.size() + 1, steps_.size() + path.hit_count);
    if (count > limits.ntuplets) check_limit(Limit::kNtuplets, count, limits);
    context_.checkpoints.pass(path.hit_count);
    found_.push_back({steps_.size(), path.hit_count});
    std::copy_n(path.steps, path.hit_count, steps_.extend(path.hit_count));
  }

  const Context& context_;
  const Graph& graph_;
  const LinkChains& chains_;
  int triplets_;
  List<Step> steps_;
  List<Ntuplet> found_;
};

}  // namespace

Ntuplets find_long_ntuplets(const Context& context, const Hits& hits, const Graph& graph) {
  const Arena::Scope scope(context.scratch);
  const bool is_ranked = context.tables.settings.ranks_tracks();
  const LinkChains chains(context.scratch, graph);
  const Starts starts = find_starts(context, hits, graph, chains);
  check_limit(Limit::kNtuplets, starts.triplets.size, context.tables.limits);
  LongPathFinder finder(context, graph, chains, starts.triplets.size);
  for (const int link : starts.longer) finder.extend(link);
  const int spare_steps = finder.steps().size();
  if (is_ranked) finder.steps().extend(hits.stored.size);
  Step* const steps = finder.steps().array().data;
  const Array<Ntuplet> longer = finder.found();

  // Ranked cleaning fits every n-tuplet, so there the table stays empty.
  const Array<std::uint8_t> most_hits = context.scratch.zeros<std::uint8_t>(is_ranked ? 0 : graph.dead.size);
  for (const Ntuplet& ntuplet : is_ranked ? Array<Ntuplet>() : longer) {
    for (int i = 1; i < ntuplet.hit_count; ++i) {
      std::uint8_t& most = most_hits[steps[ntuplet.first + i].doublet];
      most = std::max<int>(most, ntuplet.hit_count);
    }
  }
  const auto is_fitted = [&](Path path) { return is_ranked || !is_contained(path, most_hits); };

  // The triplets to fit fill their part of the pool from its start, and the others from its end.
  const int count = starts.triplets.size + longer.size;
  const Array<Ntuplet> ranges = context.arena.array<Ntuplet>(count);
  int triplets = 0;
  int unfitted = 0;
  for (const int link : starts.triplets) {
    const Steps<3> triplet = steps_of_link(graph, link);
    const bool fitted = is_fitted({triplet.data(), 3});
    const int first = 3 * (fitted ? triplets : starts.triplets.size - 1 - unfitted);
    std::ranges::copy(triplet, steps + first);
    ranges[fitted ? triplets++ : count - ++unfitted] = {first, 3};
  }

  // A counting sort puts the longer ones into the groups of 4, 5 and more hits, and of those that are not fitted.
  constexpr int kUnfitted = 3;
  const auto group_of = [&](const Ntuplet& ntuplet) {
    return is_fitted({steps + ntuplet.first, ntuplet.hit_count}) ? min(ntuplet.hit_count, 6) - 4 : kUnfitted;
  };
  std::array<int, kUnfitted + 1> next = {};
  for (const Ntuplet& ntuplet : longer) ++next[group_of(ntuplet)];
  std::exclusive_scan(next.begin(), next.end(), next.begin(), triplets);
  for (const Ntuplet& ntuplet : longer) ranges[next[group_of(ntuplet)]++] = ntuplet;
  return {ranges.data, steps, triplets, next[0], next[1], next[2], count, spare_steps};
}

}  // namespace pixeltrack::cpu
