// From the graph to n-tuplets. Most are triplets, which are single links, and those are sorted out without a branch.
#include <algorithm>
#include <array>

#include "backends/cpu/tracking/graph.h"
#include "engine/runtime/limits.h"

namespace pixeltrack::cpu {
namespace {

/// Indices that are added without a branch.
class Chosen {
 public:
  Chosen(Arena& arena, int most) : indices_(arena.array<int>(most).data) {}

  void add_if(bool condition, int index) {
    indices_[count_] = index;
    count_ += static_cast<int>(condition);
  }
  Array<int> array() const { return {indices_, count_}; }

 private:
  int* indices_;
  int count_ = 0;
};

template <int Hits>
using Steps = std::array<Step, Hits>;

Steps<3> steps_of_link(const Graph& graph, int link) {
  const Link& hits = graph.links[link];
  return {{{hits.inner, Step::kNoDoublet},
           {hits.middle, graph.linked[2 * link]},
           {hits.outer, graph.linked[2 * link + 1]}}};
}

/// Writes n-tuplets into the pool, one after another.
class Pool {
 public:
  Pool(Arena& arena, int ntuplets, int steps)
      : ranges_(arena.array<Ntuplet>(ntuplets).data), steps_(arena.array<Step>(steps).data) {}

  /// It writes the n-tuplet in any case and only then decides to keep it, so that it needs no branch.
  template <std::size_t Hits>
  void add_if(bool condition, const std::array<Step, Hits>& steps) {
    ranges_[count_] = {used_, Hits};
    PIXELTRACK_UNROLL
    for (std::size_t i = 0; i < Hits; ++i) steps_[used_ + i] = steps[i];
    count_ += static_cast<int>(condition);
    used_ += static_cast<int>(condition) * static_cast<int>(Hits);
  }

  int count() const { return count_; }
  const Ntuplet* ranges() const { return ranges_; }
  const Step* steps() const { return steps_; }

 private:
  Ntuplet* ranges_;
  Step* steps_;
  int count_ = 0;
  int used_ = 0;
};

/// Follows living links outward, as far as they go.
class PathFinder {
 public:
  PathFinder(const Context& context, const Graph& graph)
      : graph_(graph),
        limits_(context.tables.limits),
        first_link_(context.scratch.filled<int>(graph.dead.size, -1)),
        next_link_(context.scratch.array<int>(graph.links.size)),
        of_four_(context.scratch, graph.links.size),
        of_five_(context.scratch, graph.links.size / 8) {
    for (int link = 0; link < graph.links.size; ++link) {
      int& first = first_link_[graph.linked[2 * link]];
      next_link_[link] = first;
      first = graph.dead[graph.linked[2 * link + 1]] ? first : link;
    }
  }

  bool goes_on(int doublet) const { return first_link_[doublet] >= 0; }

  /// Adds all paths that begin with a link that goes on. `others` is the count of n-tuplets besides those.
  void extend(int link, int others) {
    const auto [first, second, third] = steps_of_link(graph_, link);
    for (int to_fourth = first_link_[third.doublet]; to_fourth >= 0; to_fourth = next_link_[to_fourth]) {
      const Step fourth = steps_of_link(graph_, to_fourth).back();
      if (!goes_on(fourth.doublet)) of_four_.push_back({first, second, third, fourth});
      for (int to_fifth = first_link_[fourth.doublet]; to_fifth >= 0; to_fifth = next_link_[to_fifth])
        of_five_.push_back({first, second, third, fourth, steps_of_link(graph_, to_fifth).back()});
      const int count = others + of_four_.size() + of_five_.size();
      if (count > limits_.ntuplets) check_limit(Limit::kNtuplets, count, limits_);
    }
  }

  Array<Steps<4>> of_four() const { return of_four_.array(); }
  Array<Steps<5>> of_five() const { return of_five_.array(); }

 private:
  const Graph& graph_;
  const Limits& limits_;
  Array<int> first_link_;  ///< by doublet: the start of a chain of its links to living outer doublets, or -1
  Array<int> next_link_;
  List<Steps<4>> of_four_;
  List<Steps<5>> of_five_;
};

Array<std::uint8_t> layer_of_each(Arena& arena, const Hits& hits, int layer_count) {
  const Array<std::uint8_t> layers = arena.array<std::uint8_t>(hits.stored.size);
  for (int layer = 0; layer < layer_count; ++layer) {
    std::fill(&layers[hits.layer_start(layer)], &layers[hits.layer_start(layer + 1)], layer);
  }
  return layers;
}

/// The links that tracks start with. Those that no other link continues are triplets.
struct Starts {
  Array<int> triplets;
  Array<int> longer;
};

Starts find_starts(const Context& context, const Hits& hits, const Graph& graph, const PathFinder& finder) {
  const CutTables& cuts = context.tables.cuts;
  const Array<std::uint8_t> layer = layer_of_each(context.scratch, hits, cuts.layer_count);
  Chosen triplets(context.scratch, graph.links.size);
  Chosen longer(context.scratch, graph.links.size);
  for (int link = 0; link < graph.links.size; ++link) {
    const int outer = graph.linked[2 * link + 1];
    const int pair = cuts.pair_index<int>(layer[graph.links[link].inner], layer[graph.links[link].middle]);
    // These use `&` and `|`, so that there is no branch.
    const bool is_dead = graph.dead[graph.linked[2 * link]] | graph.dead[outer];
    const bool starts = cuts.starts_tracks[pair] & !is_dead;
    const bool goes_on = finder.goes_on(outer);
    triplets.add_if(starts & !goes_on, link);
    longer.add_if(starts & goes_on, link);
  }
  return {context.tables.settings.min_hits() > 3 ? Array<int>() : triplets.array(), longer.array()};
}

}  // namespace

Ntuplets find_ntuplets(const Context& context, const Hits& hits, const Graph& graph, bool list_contained) {
  const Arena::Scope scope(context.scratch);
  PathFinder finder(context, graph);
  const Starts starts = find_starts(context, hits, graph, finder);
  check_limit(Limit::kNtuplets, starts.triplets.size, context.tables.limits);
  for (const int link : starts.longer) {
    const int paths = finder.of_four().size + finder.of_five().size;
    finder.extend(link, starts.triplets.size);
    context.checkpoints.pass(finder.of_four().size + finder.of_five().size - paths);
  }

  const Array<std::uint8_t> most_hits = context.scratch.zeros<std::uint8_t>(graph.dead.size);
  const auto mark_doublets = [&](const auto& steps) PIXELTRACK_LAMBDA {
    PIXELTRACK_UNROLL
    for (std::size_t i = 1; i < steps.size(); ++i) most_hits[steps[i].doublet] = steps.size();
  };
  for (const Steps<4>& steps : finder.of_four()) mark_doublets(steps);
  for (const Steps<5>& steps : finder.of_five()) mark_doublets(steps);

  const int count = starts.triplets.size + finder.of_four().size + finder.of_five().size;
  Pool pool(context.arena, count, 3 * starts.triplets.size + 4 * finder.of_four().size + 5 * finder.of_five().size);
  const auto add = [&](const auto& steps, bool contained) PIXELTRACK_LAMBDA {
    pool.add_if(is_contained({steps.data(), static_cast<int>(steps.size())}, most_hits) == contained, steps);
  };
  for (const int link : starts.triplets) add(steps_of_link(graph, link), false);
  const int triplets = pool.count();
  for (const Steps<4>& steps : finder.of_four()) add(steps, false);
  const int up_to_four_hits = pool.count();
  for (const Steps<5>& steps : finder.of_five()) pool.add_if(true, steps);
  const int to_fit = pool.count();
  if (list_contained) {
    for (const int link : starts.triplets) add(steps_of_link(graph, link), true);
    for (const Steps<4>& steps : finder.of_four()) add(steps, true);
  }
  return {pool.ranges(), pool.steps(), triplets, up_to_four_hits, to_fit, count};
}

}  // namespace pixeltrack::cpu
