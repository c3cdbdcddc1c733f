// The Phase-1 readout, arranged for the stages from raw words to hits. All presets and workers of a back end share it.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "backends/cpu/arena.h"
#include "engine/phase1/addresses.h"
#include "engine/phase1/hit_position.h"
#include "engine/runtime/payloads.h"

namespace pixeltrack::cpu {

/// FEDs that share modules, and those modules. In CMS's cabling each FED is a group of its own.
struct ReadoutGroup {
  std::vector<int> feds;              ///< by index
  std::vector<std::int32_t> modules;  ///< by detector id, as CMS's software packs them
};

/// All that decoding needs to know of a chip, in one word.
template <class Int>
struct ChipEntry {
  static_assert(kModules <= 1 << 11, "a module's number has 11 bits here");
  static constexpr std::int32_t kNotRead = -1;
  Int word;

  PIXELTRACK_HD Mask<Int> is_read() const { return !(word == kNotRead); }
  PIXELTRACK_HD ChipPlace<Int> place() const { return {bits<9, 9>(word), bits<8, 0>(word)}; }
  PIXELTRACK_HD Int module() const { return bits<20, 10>(word); }
  PIXELTRACK_HD Int module_in_group() const { return bits<31, 21>(word); }
};

/// By `slot_in_fed`. Entry 0 is for addresses out of range.
using ChipEntries = std::array<std::int32_t, kSlotsPerFed + 1>;

template <class Int>
PIXELTRACK_HD Int chip_index(Int word) {
  const WordFields<Int> fields = word_fields(word);
  return select(is_valid_address(fields.link, fields.roc), slot_in_fed(fields.link, fields.roc), Int(0));
}

struct ReadoutTables {
  explicit ReadoutTables(const Readout& readout);

  GainScale gain_scale;
  SensorSizes sensor_sizes;
  std::vector<CablingSlot> cabling;
  FedSet feds;
  std::vector<ReadoutGroup> groups;
  Arena memory;              ///< holds the arrays below, since it has huge pages
  Array<ChipEntries> chips;  ///< by FED index
  Array<GainCodes> gains;
  Array<Sensor<float>> sensors;  ///< by module
};

}  // namespace pixeltrack::cpu
