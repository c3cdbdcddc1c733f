// What goes into the reconstruction. Lengths are in cm.
#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <span>

namespace pixeltrack {

/// What one front-end driver (FED) sent for one event. The bytes need no alignment.
struct Fragment {
  std::uint32_t fed = 0;
  std::span<const std::byte> bytes;
};

/// Where the collisions are, in the detector's frame. Only the position changes a result. The shape, which is 0 where
/// it is not known, is passed on to the result.
struct BeamSpot {
  float x = 0;
  float y = 0;
  float z = 0;
  float sigma_x = 0;  ///< the standard deviations of the collisions' positions
  float sigma_y = 0;
  float sigma_z = 0;
  float dx_dz = 0;  ///< the slopes of the beam line
  float dy_dz = 0;

  bool operator==(const BeamSpot&) const = default;
};

/// CMS's grades of a track, from the worst to the best. A good track is `kHighPurity`. A preset without graded cleaning
/// gives only that grade and the first three.
enum class Grade : std::uint8_t {
  kBad,     ///< its fit has failed, or it fails the cuts of a preset without graded cleaning
  kEdup,    ///< an early duplicate: it shares a doublet with a longer n-tuplet, and is not fitted
  kDup,     ///< a duplicate of a better track
  kLoose,   ///< it shares hits with a better track, but may be another particle
  kStrict,  ///< its chi2 is too large
  kTight,   ///< it fails a cut on tip, zip or pT, or its score is too low
  kHighPurity,
};

/// The tracks whose direction at the beam lies within `delta_eta` of `eta` and within `delta_phi` of `phi`, and whose
/// zip is from `min_z` to `max_z`.
struct Region {
  float eta = 0;
  float phi = 0;  ///< radians
  float delta_eta = 0;
  float delta_phi = 0;
  float min_z = -std::numeric_limits<float>::infinity();  ///< from the beam spot, as zip is
  float max_z = std::numeric_limits<float>::infinity();

  bool operator==(const Region&) const = default;
};

/// What to return besides counts, faults, good tracks and vertices.
struct Products {
  bool hits = false;
  bool pixels = false;
  bool rejected_tracks = false;  ///< the n-tuplets of quality `duplicate` or `bad`
  /// Says that the caller reads a track's hits by `Result::hits_of`. A preset whose tracks can have more than five hits
  /// gives `kInvalid` without it, so that no program takes the first five for all. Other presets ignore it.
  bool long_tracks = false;
  Grade least_grade = Grade::kHighPurity;  ///< adds the tracks of this grade and above; `rejected_tracks` adds all
  bool track_details = false;              ///< `Track::layers` and `Track::nearest_vertex`
  bool track_hits = false;                 ///< `Result::track_hits`
  bool vertex_positions = false;           ///< `Result::vertex_positions`
  bool stop_after_hits = false;            ///< for counting hits: no tracks or vertices are looked for
};

/// Hits that were found elsewhere, as columns of equal length. They may be in any order, and a hit's number in the
/// result is its row.
struct HitInput {
  std::span<const std::uint32_t> module;  ///< as the detector's description numbers them
  std::span<const float> x;
  std::span<const float> y;
  std::span<const float> z;
  std::span<const float> var_x;  ///< cm^2, along the module's axes
  std::span<const float> var_y;
  /// The cluster's length in eighths of a pixel. A value that is not positive turns the cuts on cluster shape off for
  /// that hit, and an empty column does so for all.
  std::span<const std::int32_t> size_y = {};
  /// True if the positions are already measured from the beam spot, as those of an earlier result are.
  bool from_beam_spot = false;
};

/// A view of one event, which has fragments or hits. The caller keeps those alive until the result is there.
struct Event {
  std::span<const Fragment> fragments;
  std::optional<BeamSpot> beam_spot = std::nullopt;  ///< replaces that of the conditions
  Products products = {};
  std::optional<HitInput> hits = std::nullopt;
  /// Unless this is empty, only the modules that these regions' tracks can cross are read, and only their tracks are
  /// returned. There may be up to 256.
  std::span<const Region> regions = {};
};

}  // namespace pixeltrack
