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
  std::vector<std::int32_t> modules;  ///< layer 0 first, and otherwise by detector id, as CMS's software packs them
  int layer0_modules = 0;
  int first_place = 0;  ///< of its modules in the tables, which have the modules of one group after another
};

/// All that decoding needs to know of a chip, in 16 bits.
template <class Int>
struct ChipEntry {
  static_assert(kModules < 1 << 11, "a module's place in its group has 11 bits here");
  static constexpr std::int16_t kNotRead = -1;
  Int word;

  static ChipEntry make(int module_in_group, const ChipPlace<Int>& place) {
    return {module_in_group << 4 | place.half << 3 | place.first_column / kChipColumns};
  }

  PIXELTRACK_HD Mask<Int> is_read() const { return word > kNotRead; }
  PIXELTRACK_HD Int module_in_group() const { return word >> 4; }
  PIXELTRACK_HD ChipPlace<Int> place() const {
    const Int half = bits<3, 3>(word);
    return {half, bits<2, 0>(word) * kChipColumns + ((half - 1) & (kChipColumns - 1))};
  }
};

/// By `chip_index`. It fills whole cache lines.
using ChipEntries = std::array<std::int16_t, kSlotsPerFed + 32>;

/// Addresses that are out of range get `kSlotsPerFed`.
template <class Word, class Int = FieldOf<Word>>
PIXELTRACK_HD Int chip_index(Word word) {
  const WordFields<Int> fields = word_fields(word);
  return select(is_valid_address(fields.link, fields.roc), slot_in_fed(fields.link, fields.roc) - 1, Int(kSlotsPerFed));
}

/// Each word of a `Sensor`, and then its module's number. A pack of hits lies on a few modules that are neighbours in a
/// column, so one load and one shuffle give the pack a word.
using SensorColumns = std::array<std::array<float, kModules + kMaxLanes>, sizeof(Sensor<float>) / sizeof(float) + 1>;

/// A module's gains are in the order of `gain_index`, but padded to this many, so that a pixel's address gives its
/// index by a shift.
inline constexpr int kPaddedGainsPerModule = 1024;

struct ReadoutTables {
  explicit ReadoutTables(const Readout& readout);

  GainScale gain_scale;
  SensorSizes sensor_sizes;
  std::vector<CablingSlot> cabling;
  std::vector<ReadoutGroup> groups;
  Arena memory;              ///< holds the arrays below, since it has huge pages
  Array<ChipEntries> chips;  ///< by FED index
  Array<GainCodes> gains;    ///< by a module's place
  SensorColumns* sensor_columns;
};

}  // namespace pixeltrack::cpu
