// Holds the stages of a result against tests/reference. The result must have its hits and rejected tracks.
#pragma once

#include "tests/reference/reference.h"
#include "tests/support/engine.h"

namespace pixeltrack::test {

/// Returns the count of n-tuplets.
std::size_t expect_ntuplets_of_all_pairs(const Result& result, const ReconstructionSettings& settings,
                                         const Detector& detector = nominal().detector);

/// The result must have its pixels and hits.
void expect_hits_from_flood_fill(const Result& result,
                                 const ClusterSettings& settings = {.layer0_threshold = 2000, .threshold = 4000});

void expect_fit_near(const Track& track, const reference::Fit& expected);

/// Passes over a track whose hits are too close together for single precision.
void expect_fit_of_toy_track(const Track& track, const Result& result, const Conditions& conditions,
                             const ReconstructionSettings& settings);

void expect_vertices_of_reference(const Result& result, const VertexSettings& settings);

}  // namespace pixeltrack::test
