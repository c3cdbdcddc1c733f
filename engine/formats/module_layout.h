// Tiles a cylinder or a disk with flat modules, for the layers that detector.toml gives by their shape. Lengths are in
// cm.
#pragma once

#include <vector>

#include "engine/model/detector.h"

namespace pixeltrack {

/// The sensitive area of a module: a trapezoid around its centre, which reaches `half_x + taper * y` to either side at
/// each local y.
struct Outline {
  double half_x = 0;
  double half_y = 0;
  double taper = 0;
};

struct Tile {
  Module module;
  Outline outline;
};

struct Tiling {
  /// The share by which each module is wider than its place, so that neighbours in azimuth overlap.
  double overlap = 0.05;
  /// The gap between overlapping neighbours, which stand alternately in front of and behind the layer's surface.
  double stagger = 0.1;
};

struct BarrelShape {
  double radius = 0;
  double half_length = 0;
  int ladders = 0;
  int modules_per_ladder = 0;
};

struct DiskShape {
  double z = 0;
  double inner_radius = 0;
  double outer_radius = 0;
  std::vector<int> rings;  ///< the modules in each ring, from the inside out; the rings are equally wide
};

/// Ladder by ladder anticlockwise from the x axis, and along each from -z. Local x runs along phi, and y along z.
std::vector<Tile> tile(const BarrelShape& shape, const Tiling& tiling);

/// Ring by ring, and anticlockwise from the x axis in each. Local x runs along phi, and y along the radius.
std::vector<Tile> tile(const DiskShape& shape, const Tiling& tiling);

}  // namespace pixeltrack
