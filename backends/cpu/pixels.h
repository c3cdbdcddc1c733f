// Pixels and clusters, as the stages from raw words to hits pass them on.
#pragma once

#include <array>
#include <cstdint>

#include "backends/cpu/context.h"

namespace pixeltrack::cpu {

/// A pixel's place in its readout group, in one word: its column over its line. Lines number the rows of all the
/// group's modules, with a gap between one module and the next.
struct PixelAddress {
  static constexpr int kModuleShift = 8;
  static constexpr int kLinesPerModule = 1 << kModuleShift;
  static constexpr int kColumnShift = 22;
  static constexpr std::int32_t kLineBits = (1 << kColumnShift) - 1;
  static constexpr std::int32_t kColumnBits = INT32_MAX & ~kLineBits;
  /// A word that gives no pixel is filed under this column, with its FED's index for a row.
  static constexpr std::int32_t kDroppedColumn = kModuleColumns;

  template <class Int>
  static PIXELTRACK_HD Int make(Int column, Int module_in_group, Int row) {
    return (column << kColumnShift) + (module_in_group << kModuleShift) + row;
  }
  template <class Int>
  static PIXELTRACK_HD Int column(Int address) {
    return address >> kColumnShift;
  }
  template <class Int>
  static PIXELTRACK_HD Int row(Int address) {
    return address & (kLinesPerModule - 1);
  }
  static PIXELTRACK_HD int line(std::int32_t address) { return address & kLineBits; }
  static PIXELTRACK_HD int module_in_group(std::int32_t address) { return line(address) >> kModuleShift; }
};

struct PackedPixel {
  std::int32_t address;
  std::int32_t signal;  ///< FED index, ADC and charge from the top down; for a dropped word, the word

  template <class Int>
  static PIXELTRACK_HD Int make_signal(Int fed_index, Int adc, Int charge) {
    return (fed_index << 24) | (adc << 16) | charge;
  }
  PIXELTRACK_HD int fed_index() const { return bits<31, 24>(signal); }
  PIXELTRACK_HD int adc() const { return bits<23, 16>(signal); }
  PIXELTRACK_HD int charge() const { return bits<15, 0>(signal); }
};

using Pixels = Array<PackedPixel>;

/// The four entries are for the lowest and highest row, and the lowest and highest column.
struct Cluster {
  std::array<std::int32_t, 4> edges;  ///< the line or column bits of an address, inverted for the two lowest
  std::array<std::int32_t, 4> charges;
};

/// Those that become hits. In each module they are in the order of their first columns.
struct Clusters {
  Cluster* edges;
  std::uint64_t* charges;
  std::int32_t* first_addresses;
  std::int32_t* modules;
  int count = 0;
  int lit_modules = 0;
};

/// Counts the faults of words that gave no pixel.
void account_for_dropped_words(const Context& context, Pixels dropped, FaultCounts& faults);

/// Drops and counts every copy of a pixel that occurs more than once. The others end up sorted by address.
Pixels drop_repeated_pixels(Pixels pixels, FaultCounts& faults);

/// The number that each cluster has as a hit of the result. They live in `context.scratch`.
Array<int> number_hits(const Context& context, const Clusters& clusters);

/// Appends a group's pixels to the result, each with the index of its cluster in place of a hit. Label i has the
/// index `place_of[i]`, unless the next label has that too.
void report_pixels(const ReadoutGroup& group, Pixels pixels, Array<int> labels, Array<int> place_of, Result& result);

/// Replaces those indices by hits, and sorts the result's pixels.
void finish_pixels(Array<int> numbers, Result& result);

}  // namespace pixeltrack::cpu
