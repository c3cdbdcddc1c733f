// Seeded random detectors with their presets and hits, and hits as an event's input.
#pragma once

#include <random>
#include <span>
#include <vector>

#include "engine/conditions/conditions.h"
#include "pixeltrack/result.h"

namespace pixeltrack::test {

/// Owns the columns of a `HitInput`.
struct HitColumns {
  HitColumns() = default;
  explicit HitColumns(std::span<const Hit> hits) {
    for (const Hit& hit : hits) add(hit);
  }

  void add(const Hit& hit) {
    module.push_back(hit.module);
    x.push_back(hit.x);
    y.push_back(hit.y);
    z.push_back(hit.z);
    var_x.push_back(hit.var_x);
    var_y.push_back(hit.var_y);
    size_y.push_back(hit.size_y);
  }

  HitInput input() const { return {module, x, y, z, var_x, var_y, size_y, true}; }

  std::vector<std::uint32_t> module;
  std::vector<float> x, y, z, var_x, var_y;
  std::vector<std::int32_t> size_y;
};

/// Cylinders and disks of random sizes, numbered in a random order, with a preset of random pairs and cuts. Some layers
/// share a radius, so that steps in r are zero or negative, and some get no hits.
class ToyDetector {
 public:
  ToyDetector(unsigned seed, int layers);

  /// Draws the settings that the default preset leaves off: long tracks, further cuts, material, field and ranking.
  /// From then on, a track can leave several hits on a layer's overlapping modules.
  void vary_method();

  /// Helices from the beam, some of them very steep, and noise, in a random order.
  HitColumns simulate(int tracks);

  Conditions conditions;
  ReconstructionSettings preset;

 private:
  struct Surface {
    bool is_barrel;
    float place;  ///< the radius of a cylinder, or the z of a disk
    bool is_dead;
  };

  double uniform(double low, double high) { return low + (high - low) * static_cast<double>(random_()) / 0x1p32; }
  bool one_in(unsigned n) { return random_() % n == 0; }
  void add_layer(const Surface& surface);
  void add_pairs();
  Hit hit_at(int layer, double r, double phi, double z, double slope);

  std::mt19937 random_;
  bool has_overlaps_ = false;
  std::vector<Surface> surfaces_;  ///< by layer
};

}  // namespace pixeltrack::test
