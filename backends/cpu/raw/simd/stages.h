// The stages from raw words to hits, which are compiled for each instruction set.
#pragma once

// These come before pack.h switches the instruction set on.
#include "engine/phase1/readout.h"
#include "engine/runtime/assignment.h"

#include "backends/cpu/tracking/simd/stages.h"

#include "backends/cpu/raw/clusters.h"

namespace pixeltrack::cpu::PIXELTRACK_ISA {

/// Decodes a group's words, as far as that needs no gains, and counts those that give no pixel. The others nearly
/// always come out in order of address.
void locate(const Context& context, const ReadoutGroup& group, const Payloads& payloads, LocatedWords& to,
            FaultCounts& faults);

/// Calibrates them. The pixels live in `context.scratch`, and may still be repeated. Meanwhile it prefetches a later
/// group's payload from `upcoming` on. A prefetch never faults, so that payload may be shorter than this one.
Pixels unpack(const Context& context, const ReadoutGroup& group, const LocatedWords& located, const std::byte* upcoming,
              FaultCounts& faults);

/// Makes each cluster a tree in which parents come before their children. Pixels that are not in ascending order are
/// sorted first, and repeated ones dropped.
void find_parents(Arena& scratch, Pixels& pixels, Array<int> parent, FaultCounts& faults);

/// Calls `find_parents`, and then labels each pixel with its cluster. The clusters live in `context.scratch`.
FoundClusters find_clusters(const Context& context, const ReadoutGroup& group, Pixels& pixels, Array<int> labels,
                            GainFetcher& upcoming, FaultCounts& faults);

/// From fragments to hits. Fills in the result's counts and faults so far, and its hits and pixels if they are wanted.
/// Throws `TooBusy`.
Hits find_hits(const Context& context, Assignment& assignment, Result& result);

}  // namespace pixeltrack::cpu::PIXELTRACK_ISA
