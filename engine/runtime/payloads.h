// The first step on every back end, done on the host: which fragments to unpack, and what is wrong with the others.
#pragma once

#include <array>
#include <bitset>
#include <cstddef>
#include <cstdint>
#include <span>

#include "engine/model/results.h"
#include "engine/phase1/constants.h"
#include "pixeltrack/event.h"

namespace pixeltrack {

/// FEDs are indexed by their id less `kFirstFed`.
using FedSet = std::bitset<kMaxFeds>;
using FaultCounts = std::array<std::array<std::uint32_t, kFaultTypes>, kMaxFeds>;

FedSet make_fed_set(std::span<const std::uint32_t> feds);

inline void count_fault(FaultCounts& faults, int fed_index, FaultType type, std::uint32_t count = 1) {
  faults[fed_index][static_cast<int>(type)] += count;
}

struct Payload {
  const std::byte* bytes = nullptr;  ///< not aligned
  std::size_t words = 0;
};

struct Payloads {
  std::array<Payload, kMaxFeds> of_fed = {};
  std::int64_t words = 0;
  std::uint32_t bunch_crossing = 0;  ///< as in `Counts`
  FedSet silent;                     ///< those that were to be unpacked, but sent no fragment or an empty one
  FedSet without_trailer;            ///< those that are unpacked although they lack a trailer
};

Payloads find_payloads(std::span<const Fragment> fragments, const FedSet& unpacked, bool as_cmssw, FaultCounts& faults);

}  // namespace pixeltrack
