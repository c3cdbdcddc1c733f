// What the two walks along links have in common: the links that leave each doublet, and the links that start tracks.
#pragma once

#include <algorithm>
#include <array>

#include "backends/cpu/tracking/graph.h"

namespace pixeltrack::cpu {

template <int Hits>
using Steps = std::array<Step, Hits>;

inline Steps<3> steps_of_link(const Graph& graph, int link) {
  const Link& hits = graph.links[link];
  return {{{hits.inner, Step::kNoDoublet},
           {hits.middle, graph.linked[2 * link]},
           {hits.outer, graph.linked[2 * link + 1]}}};
}

/// For each doublet, a linked list of the links that lead from it to living doublets.
struct LinkChains {
  LinkChains(Arena& arena, const Graph& graph)
      : first(arena.filled<int>(graph.dead.size, -1)), next(arena.array<int>(graph.links.size)) {
    for (int link = 0; link < graph.links.size; ++link) {
      int& head = first[graph.linked[2 * link]];
      next[link] = head;
      head = graph.dead[graph.linked[2 * link + 1]] ? head : link;
    }
  }

  bool goes_on(int doublet) const { return first[doublet] >= 0; }

  Array<int> first;  ///< by doublet; -1 for none
  Array<int> next;   ///< by link
};

inline Array<std::uint8_t> layer_of_each(Arena& arena, const Hits& hits, int layer_count) {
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

inline Starts find_starts(const Context& context, const Hits& hits, const Graph& graph, const LinkChains& chains) {
  const CutTables& cuts = context.tables.cuts;
  const Array<std::uint8_t> layer = layer_of_each(context.scratch, hits, cuts.layer_count);
  Chosen triplets(context.scratch, graph.links.size);
  Chosen longer(context.scratch, graph.links.size);
  for (int link = 0; link < graph.links.size; ++link) {
    const int outer = graph.linked[2 * link + 1];
    const int pair = cuts.pair_index<int>(layer[graph.links[link].inner], layer[graph.links[link].middle]);
    const bool inner_is_dead = graph.dead[graph.linked[2 * link]];
    const bool outer_is_dead = graph.dead[outer];
    const bool pair_starts = cuts.starts_tracks[pair];
    const bool starts = pair_starts & !(inner_is_dead | outer_is_dead);  // `&` and `|`, so that there is no branch
    const bool goes_on = chains.goes_on(outer);
    triplets.add_if(starts & !goes_on, link);
    longer.add_if(starts & goes_on, link);
  }
  return {context.tables.settings.min_hits() > 3 ? Array<int>() : triplets.array(), longer.array()};
}

}  // namespace pixeltrack::cpu
