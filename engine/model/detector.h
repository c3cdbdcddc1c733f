// A layered detector, as far as tracking needs to know it. Lengths are in cm, and z runs along the beam.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

namespace pixeltrack {

inline constexpr int kMaxLayers = 64;
/// `Hit::module` has 16 bits.
inline constexpr int kMaxModules = 1 << 16;

/// The name of the CMS Phase-1 pixel detector, which the default settings are for.
inline constexpr const char* kPhase1Name = "cms-phase1";

/// A cylinder around the beam, or a disk across it.
struct Layer {
  bool is_barrel = true;
  std::int32_t first_module = 0;  ///< modules are numbered layer by layer

  bool operator==(const Layer&) const = default;
};

/// A flat sensor. A hit's two variances are along the axes of its module.
struct Module {
  std::array<float, 3> centre = {};
  std::array<float, 3> x_axis = {};  ///< a unit vector
  std::array<float, 3> y_axis = {};
  bool has_unreliable_sizes = false;  ///< its hits skip the cuts on cluster shape, unless conditions are ideal

  bool operator==(const Module&) const = default;
};

struct Detector {
  std::string name;
  std::vector<Layer> layers;
  std::vector<Module> modules;

  int layer_count() const { return static_cast<int>(layers.size()); }
  int module_count() const { return static_cast<int>(modules.size()); }
  /// The module after the layer's last.
  int end_module(int layer) const {
    return layer + 1 < layer_count() ? layers[layer + 1].first_module : module_count();
  }

  bool operator==(const Detector&) const = default;
};

}  // namespace pixeltrack
