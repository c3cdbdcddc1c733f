#include "backends/cpu/graph.h"

#include "engine/runtime/limits.h"

namespace pixeltrack::cpu {
namespace {

/// One of a link's two doublets.
struct LinkEnd {
  std::int32_t inner_hit;
  std::int32_t outer_hit;
  std::int32_t place;  ///< in `Graph::linked`
};

Array<LinkEnd> sort_ends_by_outer_hit(Arena& arena, int hits, Array<Link> links) {
  const Array<LinkEnd> ends = arena.array<LinkEnd>(2 * links.size);
  const Arena::Scope scope(arena);
  Array<int> next = arena.zeros<int>(hits);
  for (const Link& link : links) {
    ++next[link.middle];
    ++next[link.outer];
  }
  counts_to_starts(next);
  for (int i = 0; i < links.size; ++i) {
    const Link link = links[i];
    ends[next[link.middle]++] = {link.inner, link.middle, 2 * i};
    ends[next[link.outer]++] = {link.middle, link.outer, 2 * i + 1};
  }
  return ends;
}

/// Follows living links outward, as far as they go.
class PathFinder {
 public:
  PathFinder(const Context& context, const Graph& graph)
      : graph_(graph),
        limits_(context.tables.limits),
        min_doublets_(context.tables.settings.min_hits() - 1),
        first_link_(context.scratch.filled<int>(graph.dead.size, -1)),
        next_link_(context.scratch.array<int>(graph.linked.size / 2)),
        paths_(context.scratch, graph.linked.size) {
    for (int link = 0; link < next_link_.size; ++link) {
      int& first = first_link_[graph.linked[2 * link]];
      next_link_[link] = first;
      first = graph.dead[graph.linked[2 * link + 1]] ? first : link;
    }
  }

  /// Adds all paths that begin with the first `Length` doublets of `path`.
  template <int Length>
  void extend(Path path) {
    if constexpr (Length < Track::kMaxHits - 1) {
      if (int link = first_link_[path[Length - 1]]; link >= 0) {
        for (; link >= 0; link = next_link_[link]) {
          path[Length] = graph_.linked[2 * link + 1];
          extend<Length + 1>(path);
        }
        return;
      }
    }
    if (Length < min_doublets_) return;
    paths_.push_back(path);
    if (paths_.size() > limits_.ntuplets) check_limit(Limit::kNtuplets, paths_.size(), limits_);
  }

  Array<Path> paths() const { return paths_.array(); }

 private:
  const Graph& graph_;
  const Limits& limits_;
  int min_doublets_;
  Array<int> first_link_;  ///< by doublet: the start of a chain of its links to living outer doublets, or -1
  Array<int> next_link_;
  List<Path> paths_;
};

int hit_count_of(const Path& path) {
  return 3 + static_cast<int>(path[2] >= 0) + static_cast<int>(path[3] >= 0);
}

Ntuplet make_ntuplet(const Graph& graph, const Path& path) {
  Ntuplet ntuplet = {{graph.inner_hit[path[0]]}, path, hit_count_of(path)};
  for (int i = 0; i < Track::kMaxHits - 1; ++i) {
    ntuplet.hits[i + 1] = graph.outer_hit[std::max(path[i], 0)] | (path[i] >> 31);
  }
  return ntuplet;
}

}  // namespace

Graph make_graph(const Context& context, const Hits& hits, Array<Link> links) {
  const Arena::Scope scope(context.scratch);
  const Array<LinkEnd> ends = sort_ends_by_outer_hit(context.scratch, hits.points.size, links);
  Graph graph = {.inner_hit = context.arena.array<std::int32_t>(ends.size),
                 .outer_hit = context.arena.array<std::int32_t>(ends.size),
                 .dead = {},
                 .linked = context.arena.array<std::int32_t>(ends.size)};

  // An end is a doublet that is known already if its inner hit's latest doublet has the same outer hit.
  const Array<int> latest = context.scratch.filled<int>(hits.points.size, -1);
  int doublets = 0;
  int first_of_outer = 0;
  int outer = -1;
  for (const LinkEnd& end : ends) {
    first_of_outer = end.outer_hit == outer ? first_of_outer : doublets;
    outer = end.outer_hit;
    const int known = latest[end.inner_hit];
    const bool is_new = known < first_of_outer;
    latest[end.inner_hit] = graph.linked[end.place] = is_new ? doublets : known;
    graph.inner_hit[doublets] = end.inner_hit;
    graph.outer_hit[doublets] = outer;
    doublets += static_cast<int>(is_new);
  }
  graph.inner_hit.size = graph.outer_hit.size = doublets;
  graph.dead = context.arena.zeros<bool>(doublets);
  return graph;
}

Ntuplets find_ntuplets(const Context& context, const Hits& hits, const Graph& graph, bool list_contained) {
  const Arena::Scope scope(context.scratch);
  // Index -1 takes the writes for the doublets that a path does not have.
  std::uint8_t* const most_hits = context.scratch.zeros<std::uint8_t>(graph.dead.size + 1).data + 1;
  PathFinder finder(context, graph);
  for (int doublet = 0; doublet < graph.dead.size; ++doublet) {
    const int pair =
        pair_index(hits.points[graph.inner_hit[doublet]].layer, hits.points[graph.outer_hit[doublet]].layer);
    if (!graph.dead[doublet] && context.tables.pairs.starts_tracks[pair]) finder.extend<1>({doublet, -1, -1, -1});
  }
  const Array<Path> paths = finder.paths();
  for (const Path& path : paths) {
    const auto hit_count = static_cast<std::uint8_t>(hit_count_of(path));
    for (const int doublet : path) most_hits[doublet] = std::max(most_hits[doublet], hit_count);
  }
  most_hits[-1] = 0;

  // Sorts into those of three, four and five hits, and those that a longer one contains.
  constexpr int kContained = 3;
  const Array<std::uint8_t> kind = context.scratch.array<std::uint8_t>(paths.size);
  std::array<int, kContained + 1> next = {};
  for (int i = 0; i < paths.size; ++i) {
    int most = 0;
    for (const int doublet : paths[i]) most = std::max<int>(most, most_hits[doublet]);
    const int hit_count = hit_count_of(paths[i]);
    kind[i] = most > hit_count ? kContained : hit_count - 3;
    ++next[kind[i]];
  }
  counts_to_starts(next);
  const int to_fit = next[kContained];
  const Array<int> order = context.scratch.array<int>(paths.size);
  for (int i = 0; i < paths.size; ++i) order[next[kind[i]]++] = i;

  const Array<Ntuplet> listed = context.arena.array<Ntuplet>(list_contained ? paths.size : to_fit);
  for (int i = 0; i < listed.size; ++i) listed[i] = make_ntuplet(graph, paths[order[i]]);
  return {{listed.data, to_fit}, {listed.data + to_fit, listed.size - to_fit}, paths.size};
}

}  // namespace pixeltrack::cpu
