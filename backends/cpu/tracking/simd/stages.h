// The stages from hits to fitted n-tuplets, which are compiled for each instruction set.
#pragma once

#include "backends/cpu/simd/shuffles.h"

#include "backends/cpu/tracking/tracks.h"

namespace pixeltrack::cpu::PIXELTRACK_ISA {

/// Where both front ends end. It leaves the keys of `from` in disorder.
Hits sort_by_azimuth(const Context& context, const UnsortedHits& from);

/// The front end for an event that came as hits.
Hits load_hits(const Context& context, const HitInput& input, const BeamSpot& beam_spot);

/// The lists live in `context.scratch`.
AzimuthLists list_by_azimuth(const Context& context, const Hits& hits);

/// Throws `TooBusy`.
Array<Link> find_links(const Context& context, const Hits& hits);

/// Sets `graph.dead`. Throws `TooBusy`.
void kill_fishbones(const Context& context, const Hits& hits, const Graph& graph);

Fits fit_ntuplets(const Context& context, const Hits& hits, const Ntuplets& ntuplets);

}  // namespace pixeltrack::cpu::PIXELTRACK_ISA
