// Links, the doublets that they join, and the n-tuplets that they form.
#pragma once

#include <array>
#include <cstdint>

#include "backends/cpu/tracking/hits.h"
#include "engine/physics/ntuplet.h"

namespace pixeltrack::cpu {

/// Doublets (inner, middle) and (middle, outer), by their hits.
struct Link {
  std::int32_t inner;
  std::int32_t middle;
  std::int32_t outer;
};

/// Only doublets that have a link: the other nine in ten can change nothing.
struct Graph {
  Array<Link> links;
  Array<std::int32_t> inner_hit;  ///< by doublet
  Array<std::int32_t> outer_hit;  ///< ascending
  Array<bool> dead;
  /// The inner doublet of link i at 2 i, and its outer doublet at 2 i + 1.
  Array<std::int32_t> linked;
};

Graph make_graph(const Context& context, const Hits& hits, Array<Link> links);

/// The fishbone at crowded hits. Throws `TooBusy`.
void kill_in_crowds(const Context& context, const Hits& hits, const Graph& graph);

struct Ntuplets {
  /// By their count of hits. If rejected tracks are wanted, those that a longer one contains in part follow in memory.
  Array<Ntuplet> to_fit;
  int triplets = 0;  ///< of those to fit
  int up_to_four_hits = 0;
  int count = 0;  ///< of all
};

/// Throws `TooBusy`.
Ntuplets find_ntuplets(const Context& context, const Hits& hits, const Graph& graph, bool list_contained);

}  // namespace pixeltrack::cpu
