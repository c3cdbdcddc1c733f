#include "engine/runtime/readout_tables.h"

#include <algorithm>

namespace pixeltrack {

std::vector<CablingSlot> padded_cabling(const Readout& readout) {
  std::vector<CablingSlot> cabling(kPaddedCablingSlots);
  std::copy(readout.cabling.begin(), readout.cabling.end(), cabling.begin());
  return cabling;
}

void fill_sensors(const Readout& readout, Sensor<float>* sensors) {
  for (int module = 0; module < kModules; ++module) {
    sensors[module] = make_sensor(readout.modules[module], layer_of_module(module), readout.sensors);
  }
}

}  // namespace pixeltrack
