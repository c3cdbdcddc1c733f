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
};

/// A view of one event. The caller keeps the fragments alive until the result is there.
struct Event {
  std::span<const Fragment> fragments;
  std::optional<BeamSpot> beam_spot = std::nullopt;  ///< replaces that of the conditions
  Products products = {};
};

}  // namespace pixeltrack
