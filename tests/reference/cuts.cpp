// Which cut applies to which layer, as docs/method.md states it.
#include "tests/reference/reference.h"

namespace pixeltrack::reference {
namespace {

template <class T>
T own_or(T general, T LayerSettings::*setting, int layer, const ReconstructionSettings& settings) {
  for (const LayerSettings& own : settings.layers) {
    if (own.layer == layer && own.*setting >= 0) return own.*setting;
  }
  return general;
}

}  // namespace

int layer_of(int module, const Detector& detector) {
  int layer = detector.layer_count() - 1;
  while (module < detector.layers[layer].first_module) --layer;
  return layer;
}

SpacePoint<float> space_point(const Hit& hit, const Detector& detector, const ReconstructionSettings& settings) {
  const bool trusted = settings.ideal_conditions || !detector.modules[hit.module].has_unreliable_sizes;
  return {make_position(hit.x, hit.y, hit.z), hit.iphi, trusted ? hit.size_y : 0, layer_of(hit.module, detector),
          hit.module};
}

PairCuts<float> cuts_of(const LayerPair& pair, const Detector& detector, const ReconstructionSettings& settings) {
  const ShapeCuts& shape = settings.doublets.shape;
  const int layer = pair.inner;
  PairCuts<float> cuts = {{pair.max_delta_iphi, pair.min_z, pair.max_z, pair.max_delta_r}, INT32_MAX, 0, INT32_MAX, 0};
  if (!detector.layers[layer].is_barrel) {
    cuts.theta = own_or(settings.links.disk_theta, &LayerSettings::theta, layer, settings);
    return cuts;
  }
  cuts.theta = own_or(settings.links.barrel_theta, &LayerSettings::theta, layer, settings);
  if (detector.layers[pair.outer].is_barrel) {
    const int general = layer == 0 ? shape.layer0_max_difference : shape.max_difference;
    cuts.max_size_difference = own_or(general, &LayerSettings::max_size_difference, layer, settings);
    if (shape.barrel_max_residual >= 0) cuts.max_size_residual = shape.barrel_max_residual;
  } else {
    const int general = layer == 0 ? shape.layer0_min_size : layer == 1 ? shape.layer1_min_size : 0;
    cuts.min_size = own_or(general, &LayerSettings::min_size, layer, settings);
    cuts.max_size_residual = shape.max_residual;
  }
  return cuts;
}

float material_of(int layer, const ReconstructionSettings& settings) {
  return own_or(settings.fit.layer_material, &LayerSettings::material, layer, settings);
}

float max_dca_of(int layer, const ReconstructionSettings& settings) {
  return own_or(layer == 0 ? settings.links.layer0_max_dca : settings.links.max_dca, &LayerSettings::max_dca, layer,
                settings);
}

}  // namespace pixeltrack::reference
