#include "engine/runtime/detector_tables.h"

#include <algorithm>

namespace pixeltrack {

std::vector<CablingSlot> padded_cabling(const Conditions& conditions) {
  std::vector<CablingSlot> cabling(kPaddedCablingSlots);
  std::copy(conditions.readout->cabling.begin(), conditions.readout->cabling.end(), cabling.begin());
  return cabling;
}

void fill_sensors(const Conditions& conditions, Sensor<float>* sensors) {
  for (int module = 0; module < kModules; ++module) {
    sensors[module] =
        make_sensor(conditions.readout->modules[module], layer_of_module(module), conditions.readout->sensors);
  }
}

}  // namespace pixeltrack
