// The tables that every back end's front end for raw data derives from the readout.
#pragma once

#include <vector>

#include "engine/phase1/addresses.h"
#include "engine/phase1/hit_position.h"
#include "engine/phase1/readout.h"

namespace pixeltrack {

/// The last address of the last FED lies one beyond the map.
inline constexpr int kPaddedCablingSlots = kCablingSlots + 1;

std::vector<CablingSlot> padded_cabling(const Readout& readout);

/// Calls `visit(fed, link, roc, slot)` for each chip of the FEDs that are read, masked or not.
template <class Visit>
void for_each_connected_chip(const Readout& readout, Visit visit) {
  for (const std::uint32_t fed : readout.feds) {
    for (int link = 1; link <= kLinksPerFed; ++link) {
      for (int roc = 1; roc <= kRocsPerLink && cabling_slot(fed, link, roc) < kCablingSlots; ++roc) {
        const CablingSlot& slot = readout.cabling[cabling_slot(fed, link, roc)];
        if (slot.state != ChipState::kUnconnected) visit(fed, link, roc, slot);
      }
    }
  }
}

/// Writes a sensor for each module.
void fill_sensors(const Readout& readout, Sensor<float>* sensors);

}  // namespace pixeltrack
