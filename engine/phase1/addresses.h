// From a payload word to a pixel of a module, and to its place in the conditions' tables.
#pragma once

#include <cstdint>

#include "engine/phase1/readout.h"
#include "engine/physics/numbers.h"

namespace pixeltrack {

template <class Int>
struct WordFields {
  Int link;
  Int roc;
  Int adc;
};

/// The type of a word's fields. It is the word's own, except that a SIMD pack of words may give narrower lanes.
template <class Word>
using FieldOf = decltype(bits<0, 0>(Word()));

template <class Word>
PIXELTRACK_HD WordFields<FieldOf<Word>> word_fields(Word word) {
  return {bits<31, 26>(word), bits<25, 21>(word), bits<7, 0>(word)};
}

template <class Int>
PIXELTRACK_HD Mask<Int> is_valid_address(Int link, Int roc) {
  return link > 0 && link < kLinksPerFed + 1 && roc > 0 && roc < kRocsPerLink + 1;
}

/// From 1 to `kSlotsPerFed` for a valid address.
template <class Int>
PIXELTRACK_HD Int slot_in_fed(Int link, Int roc) {
  static_assert(kRocsPerLink == 1 << 3);
  return ((link - 1) << 3) + roc;
}

PIXELTRACK_HD int cabling_slot(std::uint32_t fed, int link, int roc) {
  return static_cast<int>(fed - kFirstFed) * kSlotsPerFed + slot_in_fed(link, roc);
}

template <class Int>
struct RowColumn {
  Int row;
  Int column;
};

/// Layer 0 has its own kind of chip, which sends column and row. The others send a double column and a zigzag index.
template <class Word, class Int = FieldOf<Word>>
PIXELTRACK_HD RowColumn<Int> pixel_in_chip(Word word, Mask<Int> layer0) {
  const Int zigzag = bits<15, 8>(word);
  return {select(layer0, bits<14, 8>(word), Int(kChipRows) - (zigzag >> 1)),
          select(layer0, bits<20, 15>(word), (bits<20, 16>(word) << 1) + (zigzag & 1))};
}

template <class Int>
PIXELTRACK_HD Mask<Int> is_inside_chip(RowColumn<Int> pixel) {
  return pixel.row > -1 && pixel.row < kChipRows && pixel.column < kChipColumns;
}

/// Where a chip lies in its module. In the upper half its rows run down and its columns up; in the lower half, the
/// other way round.
template <class Int>
struct ChipPlace {
  Int half;          ///< 0 for the module's rows 0-79, else 1
  Int first_column;  ///< the module's column of the chip's column 0
};

PIXELTRACK_HD ChipPlace<std::int32_t> chip_place(const CablingSlot& slot) {
  const bool turned = slot.module < kLayer0Modules ||
                      (slot.module < kBarrelModules && bits<11, 2>(static_cast<std::int32_t>(slot.detector_id)) >= 5);
  // Half a turn puts each chip where the one 8 further on would be.
  const int chip = turned ? slot.chip ^ 8 : slot.chip;
  return chip < 8 ? ChipPlace<std::int32_t>{0, kChipColumns * (8 - chip) - 1}
                  : ChipPlace<std::int32_t>{1, kChipColumns * (chip - 8)};
}

template <class Int>
PIXELTRACK_HD RowColumn<Int> pixel_in_module(RowColumn<Int> in_chip, ChipPlace<Int> place) {
  const Mask<Int> upper = place.half > 0;
  return {select(upper, Int(kModuleRows - 1) - in_chip.row, in_chip.row),
          place.first_column + negate_if(!upper, in_chip.column)};
}

/// The index into `Conditions::gains`. `half` is 0 for rows 0-79, else 1.
template <class Int>
PIXELTRACK_HD Int gain_index(Int module, Int column, Int half) {
  return module * kGainsPerModule + (column << 1) + half;
}

}  // namespace pixeltrack
