// The weights of the neural network that scores tracks. `engine/physics/classifier.h` has its inputs and its formula.
#pragma once

#include <array>

namespace pixeltrack {

/// As a file of weights names them, in the order of `make_features`.
inline constexpr std::array kFeatureNames = {
    "chi2",         "pt",        "secant",      "hits",          "tip_pull",       "tip",     "tip_variance",
    "zip_variance", "zip",       "first_r",     "second_r",      "last_r",         "first_z", "second_z",
    "last_z",       "occupancy", "vertex_pull", "vertex_tracks", "is_first_vertex"};

/// Two hidden layers of rectified linear units, and one output. A smaller network leaves the other weights at 0.
struct Network {
  static constexpr int kFeatures = kFeatureNames.size();
  static constexpr int kFirstUnits = 32;
  static constexpr int kSecondUnits = 16;

  struct alignas(16) FirstUnit {
    std::array<float, kFeatures> weights;
    float bias;
    std::array<float, kSecondUnits> onward;  ///< its weight in each unit of the second layer
  };

  std::array<FirstUnit, kFirstUnits> first;
  std::array<float, kSecondUnits> second_biases;
  std::array<float, kSecondUnits> output_weights;
  float output_bias;
};

}  // namespace pixeltrack
