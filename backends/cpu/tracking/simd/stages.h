// The stages from hits to fitted n-tuplets, which are compiled for each instruction set.
#pragma once

#include "backends/cpu/simd/look_ups.h"
#include "backends/cpu/simd/records.h"
#include "backends/cpu/simd/table.h"

#include "backends/cpu/tracking/tracks.h"
#include "backends/cpu/tracking/vertices.h"

namespace pixeltrack::cpu::PIXELTRACK_ISA {

/// Where both front ends end. It leaves the keys of `from` in disorder.
Hits sort_by_azimuth(const Context& context, const UnsortedHits& from);

/// The front end for an event that came as hits.
Hits load_hits(const Context& context, const HitInput& input, const BeamSpot& beam_spot);

/// Throws `TooBusy`.
Array<Link> find_links(const Context& context, const Hits& hits);

Graph make_graph(const Context& context, const Hits& hits, Array<Link> links);

/// Sets `graph.dead`. Throws `TooBusy`.
void kill_fishbones(const Context& context, const Hits& hits, const Graph& graph);

/// Scores the result's good triplets, or its other good tracks. `in_order` is what `report_tracks` has returned.
void score_tracks(const Context& context, const Hits& hits, const Ntuplets& ntuplets, Array<int> in_order,
                  bool triplets, Result& result);

// These two are the members of `VertexLoops`.
void count_neighbours(const Context& context, Array<VertexTrack> tracks, std::int32_t* density);
void find_denser_tracks(const Context& context, Array<VertexTrack> tracks, const std::int32_t* densities, int* parent);

Fits fit_ntuplets(const Context& context, const Hits& hits, const Ntuplets& ntuplets, bool with_rejected);

/// Adds the fits that are missing if `fits.triplets_are_screened`. `winners` is in ascending order.
void fit_winning_triplets(const Context& context, const Hits& hits, const Ntuplets& ntuplets, Array<int> winners,
                          const Fits& fits);

}  // namespace pixeltrack::cpu::PIXELTRACK_ISA
