// What goes into the reconstruction. Lengths are in cm.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

namespace pixeltrack {

/// What one front-end driver (FED) sent for one event. The bytes need no alignment.
struct Fragment {
  std::uint32_t fed = 0;
  std::span<const std::byte> bytes;
};

struct BeamSpot {
  float x = 0;
  float y = 0;
  float z = 0;
};

/// What to return besides counts, faults, good tracks and vertices.
struct Products {
  bool hits = false;
  bool pixels = false;
  bool rejected_tracks = false;  ///< the n-tuplets of quality `duplicate` or `bad`
  /// Says that the caller reads a track's hits by `Result::hits_of`. A preset whose tracks can have more than five hits
  /// gives `kInvalid` without it, so that no program takes the first five for all. Other presets ignore it.
  bool long_tracks = false;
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
};

}  // namespace pixeltrack
