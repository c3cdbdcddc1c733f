// The exact cuts on triples of hits that the search for links has proposed.
#pragma once

#include "backends/cpu/tracking/simd/stages.h"

#include "engine/physics/link_cuts.h"

namespace pixeltrack::cpu::PIXELTRACK_ISA {

/// By inner, middle and outer hit.
using Triples = Table<3>;

/// Adds those of the first `count` triples that are links, and leaves the triples in disorder. All have their
/// middle hit on `layer`.
void keep_links(const Tables& tables, const Hits& hits, int layer, Triples& triples, int count, List<Link>& links);

}  // namespace pixeltrack::cpu::PIXELTRACK_ISA
