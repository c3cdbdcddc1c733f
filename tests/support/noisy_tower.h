// Random noisy patches in modules that lie behind each other, which is what makes the most work of the fewest hits.
#pragma once

#include <algorithm>
#include <cmath>
#include <numbers>
#include <random>
#include <vector>

#include "data/raw_encoder.h"
#include "tests/support/engine.h"

namespace pixeltrack::test {

/// The module of `layer` whose direction from the origin is nearest to that of `seen`.
inline int module_behind(int seen, int layer) {
  const auto distance = [&](int module) {
    const auto& a = nominal().readout->modules[seen].centre;
    const auto& b = nominal().readout->modules[module].centre;
    const double turn = std::remainder(std::atan2(a[1], a[0]) - std::atan2(b[1], b[0]), 2 * std::numbers::pi);
    return 10 * std::abs(turn) + std::abs(a[2] / std::hypot(a[0], a[1]) - b[2] / std::hypot(b[0], b[1]));
  };
  int nearest = kFirstModule[layer];
  for (int module = nearest; module < kFirstModule[layer + 1]; ++module) {
    if (distance(module) < distance(nearest)) nearest = module;
  }
  return nearest;
}

/// Each barrel layer gets from one to `most_hits` lone pixels, spread evenly in the logarithm. They lie in a patch of
/// random shape, in one module or in two that overlap.
inline RawEvent noisy_tower(unsigned seed, int most_hits) {
  std::mt19937 random(seed);
  const auto below = [&](int end) { return static_cast<int>(random() % end); };
  const int seen = kFirstModule[1] + kModulesPerLadder * below(28) + 2 + below(4);
  std::vector<sim::Digi> digis;
  for (int layer = 0; layer < kBarrelLayers; ++layer) {
    const int module = module_behind(seen, layer);
    const int layer_size = kFirstModule[layer + 1] - kFirstModule[layer];
    const int beside = kFirstModule[layer] + (module - kFirstModule[layer] + kModulesPerLadder) % layer_size;
    const int modules = 1 + below(2);
    const int hits = static_cast<int>(std::pow(most_hits, std::min(below(130), 100) / 100.));
    // Sizes are in steps of two pixels, so that no two lit ones touch.
    const int rows = 1 + below(kModuleRows / 2);
    const int columns = 1 + below(kModuleColumns / 2);
    const int first_row = below(kModuleRows / 2 - rows + 1);
    const int first_column = below(kModuleColumns / 2 - columns + 1);
    const int places = modules * rows * columns;
    for (int place = 0; place < places; ++place) {
      if (below(places) >= hits) continue;
      digis.push_back({place < rows * columns ? module : beside, 2 * (first_row + place % rows),
                       2 * (first_column + place / rows % columns), 200});
    }
  }
  return sim::RawEncoder(nominal()).make_event(digis);
}

}  // namespace pixeltrack::test
