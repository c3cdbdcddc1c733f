// From the result's tracks to its vertices.
#pragma once

#include "backends/cpu/context.h"
#include "engine/physics/vertex_clusters.h"

namespace pixeltrack::cpu {

/// The loops over pairs of tracks, which are compiled for each instruction set. The tracks are in order of z.
struct VertexLoops {
  /// Writes each track's density.
  void (*count_neighbours)(const Context& context, Array<VertexTrack> tracks, std::int32_t* density);
  /// Writes what `find_parent` gives with the density method.
  void (*find_denser_tracks)(const Context& context, Array<VertexTrack> tracks, const std::int32_t* density,
                             int* parent);
};

void find_vertices(const Context& context, const VertexLoops& loops, Result& result);

}  // namespace pixeltrack::cpu
