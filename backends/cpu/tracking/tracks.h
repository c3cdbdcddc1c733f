// From fitted n-tuplets to the result's tracks and vertices.
#pragma once

#include "backends/cpu/tracking/graph.h"

namespace pixeltrack::cpu {

/// By the n-tuplet's place in `Ntuplets::to_fit`.
struct Fits {
  Array<TrackFit<float>> fit;
  Array<float> tip;  ///< again, since the selection needs no more of a fit
  Array<int> good;   ///< the places of those that pass the cuts, in order
};

/// Those of the good tracks that overlap no better one, in order.
Array<int> reject_duplicates(const Context& context, const Hits& hits, const Graph& graph, const Ntuplets& ntuplets,
                             const Fits& fits);

void report_tracks(const Context& context, const Hits& hits, const Ntuplets& ntuplets, const Fits& fits,
                   Array<int> winners, bool with_rejected, Result& result);

/// Adds the vertices of the result's tracks.
void find_vertices(const Context& context, Result& result);

}  // namespace pixeltrack::cpu
