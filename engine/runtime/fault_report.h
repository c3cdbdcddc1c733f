// From the faults that a back end has counted, by FED and type, to a result's `faults`, `fed_errors` and `silent_feds`.
//
// A back end takes words in any order, and counts each faulty one. CMS's type and the link of a word, and whether CMSSW
// would count it, are worked out here on the host, by reading again only the FEDs that have such words.
#pragma once

#include <cstdint>
#include <vector>

#include "engine/phase1/readout.h"
#include "engine/runtime/payloads.h"

namespace pixeltrack {

/// All that it takes to tell a word's fault, in half the room of a `CablingSlot`.
struct ChipSlot {
  std::uint16_t module = 0;
  ChipState state = ChipState::kUnconnected;
};

/// By `cabling_slot`, with one slot to spare at the end.
std::vector<ChipSlot> make_chip_slots(const Readout& readout);

/// `payloads` are the words that the back end was given. They may have changed since, in memory that a client shares.
void report_faults(const FaultCounts& counted, const Payloads& payloads, std::span<const ChipSlot> slots, bool as_cmssw,
                   Result& result);

}  // namespace pixeltrack
