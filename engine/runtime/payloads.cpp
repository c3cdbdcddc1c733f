#include "engine/runtime/payloads.h"

#include <optional>

#include "engine/phase1/fragment.h"

namespace pixeltrack {
namespace {

/// The index of the fragment's FED, unless the fragment is to be passed over. An empty fragment counts as missing.
std::optional<int> fed_index(const Fragment& fragment, const FedSet& unpacked) {
  const std::uint32_t index = fragment.fed - kFirstFed;
  if (index >= kMaxFeds || !unpacked[index] || fragment.bytes.empty()) return std::nullopt;
  return index;
}

}  // namespace

FedSet make_fed_set(std::span<const std::uint32_t> feds) {
  FedSet set;
  for (const std::uint32_t fed : feds) set.set(fed - kFirstFed);
  return set;
}

Payloads find_payloads(std::span<const Fragment> fragments, const FedSet& unpacked, bool as_cmssw,
                       FaultCounts& faults) {
  FedSet seen;
  FedSet repeated;
  for (const Fragment& fragment : fragments) {
    const auto fed = fed_index(fragment, unpacked);
    if (!fed) continue;
    (seen[*fed] ? repeated : seen).set(*fed);
    // Reading a frame misses the cache at both ends of its fragment. Asking for all ends first lets those overlap.
    __builtin_prefetch(&fragment.bytes.front());
    __builtin_prefetch(&fragment.bytes.back());
  }

  Payloads payloads;
  payloads.silent = unpacked & ~seen;
  int lowest_fed = kMaxFeds;
  for (const Fragment& fragment : fragments) {
    const auto fed = fed_index(fragment, unpacked);
    if (!fed) continue;
    const Frame frame = as_cmssw ? read_frame_as_cmssw(fragment.fed, fragment.bytes.data(), fragment.bytes.size())
                                 : read_frame(fragment.fed, fragment.bytes.data(), fragment.bytes.size());
    if (frame.malformed) {
      count_fault(faults, *fed, FaultType::kMalformedFragment);
    } else if (frame.crc_error) {
      count_fault(faults, *fed, FaultType::kCrcError);
    } else if (repeated[*fed]) {
      count_fault(faults, *fed, FaultType::kRepeatedFragment);
    } else {
      if (frame.wrong_fed_ids > 0) count_fault(faults, *fed, FaultType::kWrongFedId, frame.wrong_fed_ids);
      if (frame.wrong_lengths > 0) count_fault(faults, *fed, FaultType::kWrongLength, frame.wrong_lengths);
      if (frame.lacks_trailer) {
        count_fault(faults, *fed, FaultType::kMalformedFragment);
        payloads.without_trailer.set(*fed);
      }
      payloads.of_fed[*fed] = {fragment.bytes.data() + frame.payload_offset, frame.payload_words};
      payloads.words += static_cast<std::int64_t>(frame.payload_words);
      if (*fed < lowest_fed && frame.has_header) {
        lowest_fed = *fed;
        payloads.bunch_crossing = frame.bunch_crossing;
      }
    }
  }
  return payloads;
}

}  // namespace pixeltrack
