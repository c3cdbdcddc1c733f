// The method written plainly and slowly, to hold the back ends against. Each step starts from what the back end
// found in the step before, so that a rounding error does not spread.
#pragma once

#include <array>
#include <map>
#include <span>
#include <vector>

#include "engine/conditions/conditions.h"
#include "engine/model/reconstruction_settings.h"
#include "engine/physics/doublet_cuts.h"
#include "pixeltrack/result.h"

namespace pixeltrack::reference {

using Cluster = std::vector<Pixel>;
using HitNumbers = std::vector<std::uint32_t>;

HitNumbers hits_of(const Track& track, const Result& result);

/// What the raw data comes to before calibration. Repeated pixels are still there, and are no faults yet.
struct Unpacked {
  std::vector<Fault> faults;
  std::vector<FedError> errors;
  std::vector<std::uint32_t> silent_feds;
  std::uint32_t words = 0;
  std::map<std::uint32_t, std::uint32_t> pixels_of_module;
};

/// Reads one word after another. It takes masked modules by their numbers only.
Unpacked unpack(std::span<const Fragment> fragments, const Readout& readout, const ReconstructionSettings& settings);

/// By flood fill; all of them, in the order of their first pixels.
std::vector<Cluster> find_clusters(std::span<const Pixel> pixels, const ClusterSettings& settings = {});

/// In double precision, with none of the engine's formulas.
Hit make_hit(const Cluster& cluster, const Conditions& conditions, const ClusterSettings& settings);

int layer_of(int module, const Detector& detector);
SpacePoint<float> space_point(const Hit& hit, const Detector& detector, const ReconstructionSettings& settings);

/// The cuts that the settings give to a pair and to a layer, looked up without the engine's tables.
PairCuts<float> cuts_of(const LayerPair& pair, const Detector& detector, const ReconstructionSettings& settings);
float max_dca_of(int layer, const ReconstructionSettings& settings);
float material_of(int layer, const ReconstructionSettings& settings);

/// What counts towards `limits.link_steps`, from all pairs of hits. No window may reach round half a turn.
std::int64_t count_link_steps(std::span<const Hit> hits, const Detector& detector,
                              const ReconstructionSettings& settings);

struct Ntuplets {
  std::size_t doublets = 0;
  std::size_t links = 0;
  std::size_t killed = 0;
  // Of the doublets that end at crowded hits.
  std::int64_t killed_in_crowds = 0;
  std::int64_t pairs_in_crowds = 0;
  std::map<HitNumbers, bool>
      is_contained;  ///< for each n-tuplet with its extra hits: whether it shares a doublet with a longer one
};

/// Tries all pairs of hits, and all pairs of doublets, with the engine's cuts on single numbers.
Ntuplets find_ntuplets(std::span<const Hit> hits, const Detector& detector, const ReconstructionSettings& settings);

struct Fit {
  std::array<double, 5> state = {};
  std::array<std::array<double, 5>, 5> covariance = {};
  double chi2 = 0;
};

/// In double precision, by centre and radius, normal equations and numerical derivatives. It takes all hits of an
/// n-tuplet, and chooses those to fit.
Fit fit_track(std::span<const Hit> hits, const Conditions& conditions, const ReconstructionSettings& settings);

// These take a result with its hits and rejected tracks, in which no track has picked up hits.

/// True if a fitted track passes all the cuts.
bool passes_cuts(const Track& track, const Result& result, const Detector& detector,
                 const ReconstructionSettings& settings);
/// The quality of each track after pairwise cleaning.
std::vector<Quality> select_tracks(const Result& result, const Detector& detector,
                                   const ReconstructionSettings& settings);

struct GradedTracks {
  std::vector<Grade> grades;
  std::int64_t track_pairs = 0;
};

/// Graded cleaning, by trying all pairs of tracks that share a hit.
GradedTracks grade_tracks(const Result& result, const Detector& detector, const ReconstructionSettings& settings);

/// The classifier, in double precision. The result must have its hits.
double score_of(const Track& track, const Result& result, const Detector& detector, const Network& network);

struct RankedTracks {
  std::map<HitNumbers, std::size_t> kept;  ///< for all the hits of each track that is kept, its row in the result
  std::int64_t pick_up_candidates = 0;
};

/// Ranked cleaning, one track after another, with all hits tried for picking up.
RankedTracks clean_by_rank(const Result& result, const Detector& detector, const ReconstructionSettings& settings);

struct VertexWithTracks {
  Vertex vertex;
  std::vector<int> tracks;
  double lowest_z = 0;  ///< of those, which decides between vertices of equal `pt2`
};

/// In double precision, by `pt2`. A track's hits are counted by its `layers`, where it has those.
std::vector<VertexWithTracks> find_vertices(std::span<const Track> tracks, const VertexSettings& settings);

}  // namespace pixeltrack::reference
