// Takes the links, and numbers the doublets that they join, in order of their outer hits.
#include "backends/cpu/tracking/graph.h"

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
  running_sums(next);
  for (int i = 0; i < links.size; ++i) {
    const Link link = links[i];
    ends[next[link.middle]++] = {link.inner, link.middle, 2 * i};
    ends[next[link.outer]++] = {link.middle, link.outer, 2 * i + 1};
  }
  return ends;
}

}  // namespace

Graph make_graph(const Context& context, const Hits& hits, Array<Link> links) {
  const Arena::Scope scope(context.scratch);
  const Array<LinkEnd> ends = sort_ends_by_outer_hit(context.scratch, hits.stored.size, links);
  Graph graph = {.links = links,
                 .inner_hit = context.arena.array<std::int32_t>(ends.size),
                 .outer_hit = context.arena.array<std::int32_t>(ends.size),
                 .dead = {},
                 .linked = context.arena.array<std::int32_t>(ends.size)};

  // An end is a doublet that is known already if its inner hit's latest doublet has the same outer hit.
  const Array<int> latest = context.scratch.filled<int>(hits.stored.size, -1);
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

void kill_shortcuts(const Context& context, const Hits& hits, const Graph& graph) {
  const Arena::Scope scope(context.scratch);
  // The links are sorted by their outer hits, as the doublets are, and the two lists are then walked side by side.
  const Array<int> end_of = context.scratch.zeros<int>(hits.stored.size);
  for (const Link& link : graph.links) ++end_of[link.outer];
  const Array<Link> by_outer_hit = context.scratch.array<Link>(running_sums(end_of));
  for (const Link& link : graph.links) by_outer_hit[end_of[link.outer]++] = link;

  const Array<int> linked_to = context.scratch.filled<int>(hits.stored.size, -1);  // by the inner hit of a link
  for (int doublet = 0, link = 0; doublet < graph.dead.size; ++doublet) {
    const int outer = graph.outer_hit[doublet];
    for (; link < end_of[outer]; ++link) linked_to[by_outer_hit[link].inner] = by_outer_hit[link].outer;
    graph.dead[doublet] |= linked_to[graph.inner_hit[doublet]] == outer;
  }
  context.checkpoints.pass(graph.links.size);
}

}  // namespace pixeltrack::cpu
