#include "engine/phase1/readout.h"

#include "engine/phase1/hit_position.h"

namespace pixeltrack {

Detector detector_of(const Readout& readout) {
  Detector detector = {kPhase1Name, {}, {}};
  for (int layer = 0; layer < kLayers; ++layer) detector.layers.push_back({layer < kBarrelLayers, kFirstModule[layer]});
  for (int module = 0; module < kModules; ++module) {
    const ModuleGeometry& geometry = readout.modules[module];
    detector.modules.push_back(
        {geometry.centre, geometry.x.direction, geometry.y.direction, has_unreliable_sizes(module)});
  }
  return detector;
}

}  // namespace pixeltrack
