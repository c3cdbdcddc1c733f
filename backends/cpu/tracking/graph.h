// Links, the doublets that they join, and the n-tuplets that they form.
#pragma once

#include <cstdint>

#include "backends/cpu/tracking/hits.h"
#include "engine/physics/selection.h"

namespace pixeltrack::cpu {

/// Doublets (inner, middle) and (middle, outer), by their hits.
struct Link {
  std::int32_t inner;
  std::int32_t middle;
  std::int32_t outer;
};

/// The doublets and the links between them. It holds only the doublets that have a link, which is about one in ten,
/// since the others cannot change the result.
struct Graph {
  Array<Link> links;
  Array<std::int32_t> inner_hit;  ///< by doublet
  Array<std::int32_t> outer_hit;  ///< ascending
  Array<bool> dead;
  /// The inner doublet of link i at 2 i, and its outer doublet at 2 i + 1.
  Array<std::int32_t> linked;
  Array<std::int32_t> extra_hit = {};  ///< by doublet, as a number in the result; only if the fishbone merges hits
};

/// A doublet, as the fishbone reads it.
inline Rib rib_of(int doublet, const Hits& hits, const Graph& graph) {
  const StoredHit<float>& inner = hits.stored[graph.inner_hit[doublet]];
  return {make_bone(inner.at, hits.stored[graph.outer_hit[doublet]].at), inner.layer_and_module,
          hits.number[graph.inner_hit[doublet]]};
}

/// The fishbone of a preset that merges hits. It sets `graph.dead` and `graph.extra_hit`. Throws `TooBusy`.
void merge_fishbones(const Context& context, const Hits& hits, Graph& graph);

/// The fishbone at crowded hits. Throws `TooBusy`.
void kill_in_crowds(const Context& context, const Hits& hits, const Graph& graph);

/// Kills each doublet (a, c) for which there is a link (a, b, c).
void kill_shortcuts(const Context& context, const Hits& hits, const Graph& graph);

/// The n-tuplets to fit come first, grouped by 3, 4, 5 and more hits. An n-tuplet that shares a doublet with a longer
/// one is not fitted. Such n-tuplets follow the others if rejected tracks are wanted, and are otherwise only counted.
struct Ntuplets {
  Ntuplet* ranges;
  Step* steps;
  int triplets;  ///< among those to fit
  int up_to_four_hits;
  int up_to_five_hits;
  int to_fit;
  int count;            ///< of all
  int spare_steps = 0;  ///< where `steps` has room for one more step for each hit; only with ranked cleaning

  /// How many hits the fit of an n-tuplet has taken.
  PIXELTRACK_HD int fitted_hits(int ntuplet, const FitSettings& settings) const {
    const int group = one_if<int>(ntuplet >= triplets) + one_if<int>(ntuplet >= up_to_four_hits) +
                      one_if<int>(ntuplet >= up_to_five_hits);
    return min(kFewestFitHits + group, settings.max_hits);
  }

  PIXELTRACK_HD Path path(int ntuplet) const { return {steps + ranges[ntuplet].first, ranges[ntuplet].hit_count}; }
  /// The same for the first `triplets`, which are most n-tuplets. It needs no look-up, and its length is a constant.
  PIXELTRACK_HD Path triplet(int ntuplet) const { return {steps + 3 * ntuplet, 3}; }
};

/// Throws `TooBusy`.
Ntuplets find_ntuplets(const Context& context, const Hits& hits, const Graph& graph, bool list_contained);
/// The same for a preset that is not `walks_to_five_hits`. It always lists the n-tuplets that are not fitted.
Ntuplets find_long_ntuplets(const Context& context, const Hits& hits, const Graph& graph);
/// The n-tuplets of `find_long_ntuplets` with their extra hits, and grouped by their new lengths.
Ntuplets add_extra_hits(const Context& context, const Hits& hits, const Graph& graph, const Ntuplets& ntuplets);

}  // namespace pixeltrack::cpu
