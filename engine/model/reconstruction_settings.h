// The settings that decide the result of an event, with their defaults. config/default.toml explains each value.
// Lengths are in cm, momenta in GeV and charges in electrons.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "engine/model/classifier.h"
#include "engine/model/detector.h"

namespace pixeltrack {

struct ChargeScale {
  float factor = 0;  ///< electrons per unit of calibrated signal
  float offset = 0;

  bool operator==(const ChargeScale&) const = default;
};

struct CalibrationSettings {
  ChargeScale layer0 = {50, -670};
  ChargeScale others = {47, -60};
  std::int32_t min_charge = 100;
  std::int32_t max_charge = 65535;
};

/// The least errors of a hit's position along its module's axes.
struct MinSigmas {
  float x;  ///< if the cluster is several pixels wide along that axis
  float y;
  float single_x;  ///< if it is one pixel wide
  float single_y;
};

struct ClusterSettings {
  std::int32_t layer0_threshold = 2000;
  std::int32_t threshold = 4000;
  float border_sigma_x = 0.0050F;
  float border_sigma_y = 0.0085F;
  bool raises_errors = false;  ///< true: no hit's error is smaller than the next three members allow
  MinSigmas layer0_sigmas = {9e-4F, 24e-4F, 20e-4F, 35e-4F};
  MinSigmas barrel_sigmas = {7e-4F, 21e-4F, 11e-4F, 32e-4F};
  MinSigmas disk_sigmas = {7e-4F, 12e-4F, 9e-4F, 15e-4F};
  // The modules in which broken clusters are mended. Bit i stands for the modules at place i along their ladders.
  std::int32_t layer0_morphing = 0;
  std::int32_t layer1_morphing = 0;
  std::int32_t layer0_gap_filling = 0;  ///< a milder mending, across one empty column only

  constexpr bool morphs() const { return (layer0_morphing | layer1_morphing | layer0_gap_filling) != 0; }
};

/// As good as no limit on a length, and small enough that no product in the reconstruction overflows.
inline constexpr float kNoLimit = 1e6F;

/// The most hits that an n-tuplet can have, before any are picked up.
inline constexpr int kLongestNtuplet = 32;
inline constexpr int kFewestFitHits = 3;
inline constexpr int kMostFitHits = 6;

/// Further limits on a pair's doublets, which most presets leave open. They are inclusive.
struct ExtraPairCuts {
  float min_r = 0;  ///< of the inner hit
  float max_r = kNoLimit;
  float outer_min_z = -kNoLimit;
  float outer_max_z = kNoLimit;
  float outer_min_r = 0;
  float outer_max_r = kNoLimit;
  float min_delta_z = -kNoLimit;  ///< from the inner hit to the outer
  float max_delta_z = kNoLimit;
  float min_radius = 0;  ///< applies besides `DoubletSettings::min_radius`

  bool operator==(const ExtraPairCuts&) const = default;
};

/// Two layers whose hits may form doublets. Limits are inclusive.
struct LayerPair {
  std::int32_t inner = 0;
  std::int32_t outer = 0;
  std::int32_t max_delta_iphi = 0;
  float min_z = -kNoLimit;  ///< of the inner hit
  float max_z = kNoLimit;
  float max_delta_r = kNoLimit;
  bool starts_triplets = true;  ///< tracks may start with this pair in the default mode
  bool starts_quadruplets = true;
  bool jump = false;  ///< passes over a layer, and is left out in quadruplet mode
  bool enabled = true;
  ExtraPairCuts extra = {};
};

/// One layer's own cuts. A negative value leaves the general setting in force.
struct LayerSettings {
  std::int32_t layer = 0;
  float theta = -1;
  float max_dca = -1;
  std::int32_t max_size_difference = -1;
  std::int32_t min_size = -1;
  float material = -1;
  // A track that crosses the layer between these two must leave a hit. They are z on a barrel layer, and r on a disk.
  float active_min = 0;
  float active_max = 0;
};

/// Sizes are in eighths of a pixel along local y.
struct ShapeCuts {
  std::int32_t layer0_max_difference = 28;  ///< between two barrel hits
  std::int32_t max_difference = 20;
  std::int32_t layer0_min_size = 36;  ///< of a barrel hit that leads to a disk
  std::int32_t layer1_min_size = 28;
  float size_per_slope = 15.2F;  ///< the expected size is this times |dz/dr|
  std::int32_t max_residual = 20;
  float size_offset = 0;                  ///< is added to the expected size
  std::int32_t barrel_max_residual = -1;  ///< as `max_residual`, for doublets within the barrel; negative for no limit
};

struct DoubletSettings {
  float max_z0 = 12;
  float min_radius = 43.89F;  ///< of the track; 0.5 GeV in the default field
  ShapeCuts shape;
};

/// The pairs of the default detector.
inline constexpr std::array<LayerPair, 19> kPhase1Pairs = {{
    {0, 1, 522, -20, 20, 20, true, true},        {0, 4, 730, 0, 30, 9, true, true},
    {0, 7, 730, -30, 0, 9, true, true},          {1, 2, 522, -22, 22, 20, true, false},
    {1, 4, 626, 10, 30, 7, true, false},         {1, 7, 626, -30, -10, 7, true, false},
    {4, 5, 522, -70, 70, 5, true, false},        {7, 8, 522, -70, 70, 5, true, false},
    {2, 3, 626, -22, 22, 20, false, false},      {2, 4, 626, 15, 30, 6, false, false},
    {2, 7, 626, -30, -15, 6, false, false},      {5, 6, 522, -70, 70, 5, false, false},
    {8, 9, 522, -70, 70, 5, false, false},       {0, 2, 522, -20, 20, 20, true, false, true},
    {1, 3, 522, -22, 22, 20, true, false, true}, {0, 5, 522, 0, 30, 9, true, false, true},
    {0, 8, 522, -30, 0, 9, true, false, true},   {4, 6, 522, -70, 70, 9, true, false, true},
    {7, 9, 522, -70, 70, 9, true, false, true},
}};

struct LinkSettings {
  float min_pt = 0.9F;  ///< the kink in r-z may be theta / min_pt
  float barrel_theta = 0.002F;
  float disk_theta = 0.003F;
  float max_curvature = 0.0328407224959F;  ///< 1/cm
  bool two_sided_curvature = true;         ///< false lets every anticlockwise circle pass
  float layer0_max_dca = 0.15F;
  float max_dca = 0.25F;
  float fishbone_cos2 = 0.99999F;
  bool fishbone_within_layer = false;  ///< the fishbone compares only doublets whose inner hits share a layer
  bool kill_shortcuts = false;         ///< a doublet (a, c) dies if there is a link (a, b, c)
  bool fishbone_merges = false;  ///< of twins from one layer the shorter dies, and offers the longer its inner hit
};

enum class FitMethod : std::uint8_t { kBrokenLine, kRiemann };

struct FitSettings {
  FitMethod method = FitMethod::kBrokenLine;
  std::int32_t max_hits = 4;
  float inverse_radiation_length = 0.06F / 16;  ///< 1/cm, the detector's material spread evenly
  float scattering_scale = 0.7F;
  float scattering_momentum = 0.0136F;  ///< the two constants of Highland's formula
  float scattering_log_factor = 0.038F;
  float scattering_max_pt = 20;
  bool true_tangent = false;  ///< false: the broken line's s-z fit takes every track to run clockwise
  bool spread_hits = false;  ///< a longer track is fitted by hits from its first to its last, and not by its first ones
  float layer_material = 0;  ///< radiation lengths in each layer; if positive, it replaces the material spread evenly
  bool central_reference = false;  ///< see `ReferenceHelix::takes_earlier_middle`
};

struct TrackCuts {
  float max_tip = 0;
  float min_pt = 0;
};

/// Further limits on the tracks with one number of fitted hits.
struct LengthCuts {
  float max_chi2 = kNoLimit;  ///< per degree of freedom
  float max_tip = kNoLimit;
  float max_zip = kNoLimit;
  float min_pt = 0;
  std::int32_t max_missing_layers = kMaxLayers;  ///< the layers that the helix crosses, less the track's hits
  float max_cost = kNoLimit;                     ///< see `track_cost`

  constexpr bool operator==(const LengthCuts&) const = default;
};

/// How tracks that share hits are told apart.
enum class Cleaning : std::uint8_t { kPairwise, kRanked, kGraded };

/// A track is at least `tight` if chi2 < chi2_scale * (chi2_c0 + chi2_c1 * `stepped_log2`(min(pT, chi2_max_pt))).
struct GradeSettings {
  float chi2_scale = 8;
  float chi2_c0 = 0.9F;
  float chi2_c1 = 0.270927F;
  float chi2_max_pt = 10;
  float alike_chi2 = 25;                   ///< see `are_alike`
  std::int32_t first_exclusive_layer = 1;  ///< on the layers before it, a track may share a hit with a longer track
};

struct RankingSettings {
  float hit_reward = 10;  ///< how much more cost a track may have for each further hit, and still rank as high
  float missing_layer_cost = 0;
  float beam_sigma = 0.002F;  ///< the spread of true tracks' tip, besides the error of the fit
  float size_sigma = 0;       ///< of a barrel hit's size about the expected one; 0 leaves sizes out of the cost
  float max_size_cost = 9;    ///< of one hit
  float no_size_cost = 1;     ///< of a barrel hit whose size is not known
};

struct PickUpSettings {
  float max_distance = 0;  ///< of a hit from the track; 0 picks up no hits
  std::int32_t max_delta_iphi = 100;
};

struct SelectionSettings {
  float chi2_factor = 3;  ///< chi2_factor * chi2 < chi2_scale * polynomial(min(pT, chi2_max_pt))
  float chi2_scale = 30;
  float riemann_chi2_scale = 45;  ///< in place of `chi2_scale`, for the Riemann fit
  std::array<float, 4> chi2_polynomial = {0.68177776F, 0.74609577F, -0.08035491F, 0.00315399F};
  float chi2_max_pt = 10;
  float max_zip = 12;
  TrackCuts triplets = {0.3F, 0.5F};
  TrackCuts longer = {0.5F, 0.3F};
  std::array<LengthCuts, kMostFitHits - kFewestFitHits + 1> by_length = {};
  Cleaning cleaning = Cleaning::kPairwise;
  RankingSettings ranking = {};
  PickUpSettings pick_up = {};
  GradeSettings grades = {};

  constexpr bool has_length_cuts() const {
    for (const LengthCuts& cuts : by_length) {
      if (cuts != LengthCuts()) return true;
    }
    return false;
  }
};

struct ClassifierSettings {
  bool has_weights = false;  ///< not set by users, but once `ReconstructionSettings::network` has been read
  float min_score = 0.5F;
};

enum class VertexMethod : std::uint8_t { kDensity, kDbscan, kIterative };

struct VertexSettings {
  VertexMethod method = VertexMethod::kDensity;
  std::int32_t min_hits = 4;
  float min_pt = 0.5F;
  float max_distance = 0.07F;
  float max_distance_chi2 = 9;
  float max_seed_sigma = 0.01F;
  std::int32_t min_density = 2;
  float first_fit_chi2 = 50;
  float final_fit_chi2 = 5000;
  std::int32_t split_min_ndof = 4;
  float split_chi2_per_ndof = 9;
  std::int32_t split_rounds = 20;
  float split_min_separation = 4;  ///< in chi2
  bool refits = true;              ///< false leaves out the split and the final fit
  float merge_allowance = 0;       ///< see `fit_vertex`
  std::int32_t min_tracks = 1;
  // A track adds min(pT, rank_max_pt)^2 to its vertex's `pt2`, if it passes the other two limits.
  float rank_min_pt = 0;
  float rank_max_pt = kNoLimit;
  float rank_max_chi2 = kNoLimit;
  float compatible_chi2 = 16;  ///< the limit for `Track::nearest_vertex`
};

/// The settings that hold for the whole detector. They are plain data, so that they can be copied to a device.
struct MethodSettings {
  bool quadruplets = false;
  bool ideal_conditions = true;
  std::int32_t max_hits = 5;          ///< of an n-tuplet
  float field = 0.0114256972711507F;  ///< GeV/cm: pT = field * radius
  float field_z2 = 0;                 ///< on the axis, the field is field * (1 + field_z2 z^2 + field_z4 z^4)
  float field_z4 = 0;
  CalibrationSettings calibration;
  ClusterSettings clusters;
  DoubletSettings doublets;
  LinkSettings links;
  FitSettings fit;
  SelectionSettings selection;
  VertexSettings vertices;
  ClassifierSettings classifier;

  constexpr int min_hits() const { return quadruplets ? 4 : 3; }
  /// True if a track can have more hits than `Track::hits` holds.
  constexpr bool has_long_tracks() const { return max_hits > 5 || picks_up_hits() || links.fishbone_merges; }
  constexpr bool cleans_pairwise() const { return selection.cleaning == Cleaning::kPairwise; }
  constexpr bool grades_tracks() const { return selection.cleaning == Cleaning::kGraded; }
  constexpr bool ranks_tracks() const { return selection.cleaning == Cleaning::kRanked; }
  constexpr bool picks_up_hits() const { return selection.pick_up.max_distance > 0; }
  /// The back ends have a quick walk along links for the default preset's kind, and a general walk for all others.
  constexpr bool walks_to_five_hits() const { return max_hits == 5 && cleans_pairwise(); }
  constexpr bool field_varies() const { return field_z2 != 0 || field_z4 != 0; }
};

/// All that a preset decides. `CutTables` holds the pairs and layers in the form that the back ends read.
struct ReconstructionSettings : MethodSettings {
  std::string detector = kPhase1Name;  ///< the conditions must describe a detector of this name
  std::vector<LayerPair> pairs = {kPhase1Pairs.begin(), kPhase1Pairs.end()};
  std::vector<LayerSettings> layers;
  std::string weights_file;  ///< of the classifier; empty for none
  Network network = {};      ///< what that file holds
  // The host applies these two before a back end sees the event.
  bool cmssw_unpacking = false;                   ///< CMSSW's rules for broken frames, and for which faulty words count
  std::vector<std::int32_t> masked_modules = {};  ///< by number, or by CMS's detector id

  bool uses(const LayerPair& pair) const { return pair.enabled && !(quadruplets && pair.jump); }
  bool starts_tracks(const LayerPair& pair) const {
    return quadruplets ? pair.starts_quadruplets : pair.starts_triplets;
  }
};

/// An event over one of these gets the status `too_busy`. They bound its memory and its time.
struct Limits {
  std::int64_t words = 4'000'000;
  std::int64_t hits = 400'000;
  std::int64_t hit_triples = 200'000'000'000;  ///< see `SearchSize`
  std::int64_t link_steps = 12'000'000'000;    ///< see `LinkSteps`
  std::int64_t links = 4'000'000;
  std::int64_t fishbone_pairs = 100'000'000;      ///< see `kill_in_crowds`
  std::int64_t ntuplets = 4'000'000;              ///< see `ntuplets_for_limit`
  std::int64_t vertex_pairs = 500'000'000;        ///< see `count_tracks_in_reach`
  std::int64_t pick_up_candidates = 200'000'000;  ///< see `count_pick_up_candidates`
  std::int64_t track_pairs = 100'000'000;         ///< see `Grader`
};

}  // namespace pixeltrack
