// Takes the links, and numbers the doublets that they join, in order of their outer hits.
#include "backends/cpu/tracking/graph.h"

namespace pixeltrack::cpu {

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
