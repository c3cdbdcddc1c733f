// From the graph to n-tuplets. Most are triplets, which are single links, and those are sorted out without a branch.
#include <algorithm>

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
    const Link& hits = graph_.links[link];
    const int first = graph_.linked[2 * link];
    const int second = graph_.linked[2 * link + 1];
    for (int to_fourth = first_link_[second]; to_fourth >= 0; to_fourth = next_link_[to_fourth]) {
      const int third = graph_.linked[2 * to_fourth + 1];
      Ntuplet path = {
          {hits.inner, hits.middle, hits.outer, graph_.links[to_fourth].outer, -1}, {first, second, third, -1}, 4};
      if (!goes_on(third)) of_four_.push_back(path);
      path.hit_count = 5;
      for (int to_fifth = first_link_[third]; to_fifth >= 0; to_fifth = next_link_[to_fifth]) {
        path.hits[4] = graph_.links[to_fifth].outer;
        path.doublets[3] = graph_.linked[2 * to_fifth + 1];
        of_five_.push_back(path);
      }
      const int count = others + of_four_.size() + of_five_.size();
      if (count > limits_.ntuplets) check_limit(Limit::kNtuplets, count, limits_);
    }
  }

  Array<Ntuplet> of_four() const { return of_four_.array(); }
  Array<Ntuplet> of_five() const { return of_five_.array(); }

 private:
  const Graph& graph_;
  const Limits& limits_;
  Array<int> first_link_;  ///< by doublet: the start of a chain of its links to living outer doublets, or -1
  Array<int> next_link_;
  List<Ntuplet> of_four_;
  List<Ntuplet> of_five_;
};

Array<std::uint8_t> layer_of_each(Arena& arena, const Hits& hits) {
  const Array<std::uint8_t> layers = arena.array<std::uint8_t>(hits.stored.size);
  for (int layer = 0; layer < kLayers; ++layer) {
    std::fill(&layers[hits.layer_start(layer)], &layers[hits.layer_start(layer + 1)], layer);
  }
  return layers;
}

/// The links that tracks start with, by whether they go on.
struct Starts {
  Array<int> triplets;
  Array<int> longer;
};

Starts find_starts(const Context& context, const Hits& hits, const Graph& graph, const PathFinder& finder) {
  const Array<std::uint8_t> layer = layer_of_each(context.scratch, hits);
  const auto& starts_tracks = context.tables.pairs.starts_tracks;
  Chosen triplets(context.scratch, graph.links.size);
  Chosen longer(context.scratch, graph.links.size);
  for (int link = 0; link < graph.links.size; ++link) {
    const int outer = graph.linked[2 * link + 1];
    const int pair = pair_index<int>(layer[graph.links[link].inner], layer[graph.links[link].middle]);
    const bool inner_is_dead = graph.dead[graph.linked[2 * link]];
    const bool starts = starts_tracks[pair] > (inner_is_dead | graph.dead[outer]);
    const bool goes_on = finder.goes_on(outer);
    triplets.add_if(starts > goes_on, link);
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
  for (const Ntuplet& path : finder.of_four())
    most_hits[path.doublets[0]] = most_hits[path.doublets[1]] = most_hits[path.doublets[2]] = 4;
  for (const Ntuplet& path : finder.of_five()) {
    for (const int doublet : path.doublets) most_hits[doublet] = 5;
  }

  const int count = starts.triplets.size + finder.of_four().size + finder.of_five().size;
  const Array<Ntuplet> listed = context.arena.array<Ntuplet>(count);
  int size = 0;
  const auto list_triplets = [&](bool contained) {
    for (const int link : starts.triplets) {
      const Link& of = graph.links[link];
      const int first = graph.linked[2 * link];
      const int second = graph.linked[2 * link + 1];
      listed[size] = {{of.inner, of.middle, of.outer, -1, -1}, {first, second, -1, -1}, 3};
      size += static_cast<int>(((most_hits[first] | most_hits[second]) > 3) == contained);
    }
    return size;
  };
  const auto list_quadruplets = [&](bool contained) {
    for (const Ntuplet& path : finder.of_four()) {
      listed[size] = path;
      const int most =
          std::max({most_hits[path.doublets[0]], most_hits[path.doublets[1]], most_hits[path.doublets[2]]});
      size += static_cast<int>((most > 4) == contained);
    }
    return size;
  };
  const int triplets = list_triplets(false);
  const int up_to_four_hits = list_quadruplets(false);
  for (const Ntuplet& path : finder.of_five()) listed[size++] = path;
  const int to_fit = size;
  if (list_contained) {
    list_triplets(true);
    list_quadruplets(true);
  }
  return {{listed.data, to_fit}, triplets, up_to_four_hits, count};
}

}  // namespace pixeltrack::cpu
