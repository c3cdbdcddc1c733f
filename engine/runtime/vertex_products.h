// The optional products that follow from a result's tracks and vertices. The host makes them, for every back end alike.
#pragma once

#include "engine/model/reconstruction_settings.h"
#include "pixeltrack/result.h"

namespace pixeltrack {

/// Fills in each track's `nearest_vertex`.
void find_nearest_vertices(const VertexSettings& settings, Result& result);

/// Fills in `result.vertex_positions`.
void fit_vertex_positions(Result& result);

}  // namespace pixeltrack
