#include "engine/formats/module_layout.h"

#include <array>
#include <cmath>
#include <numbers>

namespace pixeltrack {
namespace {

/// The point at the distance `r` from the beam, in the direction of module `index` of `count` around it.
std::array<float, 3> point_at(double r, int index, int count, double z) {
  const double phi = 2 * std::numbers::pi * index / count;
  return {static_cast<float>(r * std::cos(phi)), static_cast<float>(r * std::sin(phi)), static_cast<float>(z)};
}

std::array<float, 3> along_phi(int index, int count) {
  const std::array<float, 3> outward = point_at(1, index, count, 0);
  return {-outward[1], outward[0], 0};
}

/// -1/2 for an even index, and 1/2 for an odd one.
double alternate(int index) {
  return index % 2 - 0.5;
}

/// Half the width that one of `count` modules around the beam needs, for each cm of its distance from the beam.
double half_width_per_radius(int count, const Tiling& tiling) {
  return std::tan(std::numbers::pi / count) * (1 + tiling.overlap);
}

}  // namespace

std::vector<Tile> tile(const BarrelShape& shape, const Tiling& tiling) {
  const double half_y = shape.half_length / shape.modules_per_ladder;
  std::vector<Tile> tiles;
  for (int ladder = 0; ladder < shape.ladders; ++ladder) {
    const double radius = shape.radius + alternate(ladder) * tiling.stagger;
    for (int place = 0; place < shape.modules_per_ladder; ++place) {
      const double z = (2 * place + 1) * half_y - shape.half_length;
      tiles.push_back({{point_at(radius, ladder, shape.ladders, z), along_phi(ladder, shape.ladders), {0, 0, 1}},
                       {radius * half_width_per_radius(shape.ladders, tiling), half_y}});
    }
  }
  return tiles;
}

std::vector<Tile> tile(const DiskShape& shape, const Tiling& tiling) {
  const double width = (shape.outer_radius - shape.inner_radius) / static_cast<double>(shape.rings.size());
  std::vector<Tile> tiles;
  for (int ring = 0; ring < std::ssize(shape.rings); ++ring) {
    const int count = shape.rings[ring];
    // A ring's inner edge is a polygon. Its corners are put on the circle that the ring inside covers, to leave no gap.
    const double inner = (shape.inner_radius + ring * width) * (ring == 0 ? 1 : std::cos(std::numbers::pi / count));
    const double outer = shape.inner_radius + (ring + 1) * width;
    const double middle = (inner + outer) / 2;
    const double taper = half_width_per_radius(count, tiling);
    for (int index = 0; index < count; ++index) {
      const double z = shape.z + std::copysign(tiling.stagger, shape.z) * (alternate(index) + 2 * alternate(ring));
      tiles.push_back({{point_at(middle, index, count, z), along_phi(index, count), point_at(1, index, count, 0)},
                       {middle * taper, outer - middle, taper}});
    }
  }
  return tiles;
}

}  // namespace pixeltrack
