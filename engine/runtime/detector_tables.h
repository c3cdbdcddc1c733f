// The tables that every back end derives from the conditions.
#pragma once

#include <vector>

#include "engine/conditions/conditions.h"
#include "engine/phase1/hit_position.h"

namespace pixeltrack {

/// The last address of the last FED lies one beyond the map.
inline constexpr int kPaddedCablingSlots = kCablingSlots + 1;

std::vector<CablingSlot> padded_cabling(const Conditions& conditions);

/// Writes one for each module.
void fill_sensors(const Conditions& conditions, Sensor<float>* sensors);

}  // namespace pixeltrack
