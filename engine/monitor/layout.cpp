#include "engine/monitor/layout.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "engine/runtime/module_mask.h"
#include "engine/runtime/readout_tables.h"

namespace pixeltrack {
namespace {

/// In cm. Phase-1's rings are at least 4 cm apart, and the centres in one ring differ by under 1 cm.
constexpr float kGapBetweenRings = 2;

void number_rings(const Detector& detector, std::vector<ModulePlace>& places) {
  std::uint32_t ring = 0;
  for (int layer = 0; layer < detector.layer_count(); ++layer, ++ring) {
    std::vector<std::pair<float, int>> along;
    for (int module = detector.layers[layer].first_module; module < detector.end_module(layer); ++module) {
      const std::array<float, 3>& centre = detector.modules[module].centre;
      along.emplace_back(detector.layers[layer].is_barrel ? centre[2] : std::hypot(centre[0], centre[1]), module);
    }
    std::ranges::sort(along);
    for (std::size_t i = 0; i < along.size(); ++i) {
      if (i > 0 && along[i].first - along[i - 1].first > kGapBetweenRings) ++ring;
      places[along[i].second].layer = layer;
      places[along[i].second].ring = ring;
    }
  }
}

}  // namespace

DetectorLayout make_layout(const Conditions& conditions, const ReconstructionSettings& preset) {
  const ModuleMask mask(conditions, preset);
  DetectorLayout layout = {conditions.detector.name, conditions.detector.layer_count()};
  if (!conditions.readout) return layout;
  const Readout& readout = *conditions.readout;
  layout.feds = readout.feds;
  std::ranges::sort(layout.feds);
  for (const ModuleGeometry& module : readout.modules)
    layout.modules.push_back({.detector_id = module.detector_id, .is_masked = true});
  number_rings(conditions.detector, layout.modules);
  for_each_connected_chip(readout, [&](std::uint32_t fed, int /*link*/, int /*roc*/, const CablingSlot& slot) {
    layout.modules[slot.module].fed = fed;
    if (slot.state == ChipState::kActive && !mask.covers(slot.module)) layout.modules[slot.module].is_masked = false;
  });
  return layout;
}

}  // namespace pixeltrack
