// The tables that every back end's front end for raw data derives from the readout.
#pragma once

#include <vector>

#include "engine/phase1/hit_position.h"
#include "engine/phase1/readout.h"

namespace pixeltrack {

/// The last address of the last FED lies one beyond the map.
inline constexpr int kPaddedCablingSlots = kCablingSlots + 1;

std::vector<CablingSlot> padded_cabling(const Readout& readout);

/// Writes a sensor for each module.
void fill_sensors(const Readout& readout, Sensor<float>* sensors);

}  // namespace pixeltrack
