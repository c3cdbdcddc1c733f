// Pixels and clusters, as the stages from raw words to hits pass them on.
#pragma once

#include <array>
#include <cstdint>

#include "backends/cpu/context.h"
#include "backends/cpu/raw/readout_tables.h"

namespace pixeltrack::cpu {

/// A pixel's place in its readout group, in one word: its column over its line. Lines number the rows of all the
/// group's modules, with a gap between one module and the next.
struct PixelAddress {
  static constexpr int kModuleShift = 8;
  static constexpr int kLinesPerModule = 1 << kModuleShift;
  static constexpr int kColumnShift = 22;
  static constexpr std::int32_t kLineBits = (1 << kColumnShift) - 1;
  static constexpr std::int32_t kColumnBits = INT32_MAX & ~kLineBits;
  /// A word that gives no pixel has this column, with its FED's index for a row.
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
  template <class Int>
  static PIXELTRACK_HD Int module_in_group(Int address) {
    return (address & kLineBits) >> kModuleShift;
  }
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

enum class Order {
  kAscending,  ///< by module, column and row, as CMS's software writes them, and none repeated
  kByColumn,   ///< into which pixels in any other order are sorted
};

/// The words of a readout group, one FED after another, and where each points.
struct LocatedWords {
  LocatedWords(Arena& arena, int capacity)
      : words(arena.array<std::int32_t>(capacity).data),
        addresses(arena.array<std::int32_t>(capacity).data),
        gain_indices(arena.zeros<std::int32_t>(capacity).data) {}

  std::int32_t* words;
  std::int32_t* addresses;
  std::int32_t* gain_indices;  ///< all are valid, even beyond `count`
  int count = 0;
};

/// A cluster in the making. Each lane keeps the maximum of some bits of its pixels' addresses, and sums some bits of
/// the charges of the pixels at that maximum. So one update serves the lowest and highest row, the lowest and highest
/// column, the first pixel and the total.
struct Cluster {
  static constexpr int kWidth = 8;
  static constexpr std::int32_t kRow = PixelAddress::kLineBits;
  static constexpr std::int32_t kColumn = PixelAddress::kColumnBits;
  using Lanes = std::array<std::int32_t, kWidth>;
  static constexpr Lanes kAddressBits = {kRow, kRow, kColumn, kColumn, INT32_MAX};
  static constexpr Lanes kInverted = {kRow, 0, kColumn, 0, INT32_MAX};
  /// The total is in two parts, each of which fits 32 bits.
  static constexpr Lanes kChargeBits = {0xFFFF, 0xFFFF, 0xFFFF, 0xFFFF, 0, 0x7FFF, 0x8000};

  PIXELTRACK_HD std::int32_t first_address() const { return maxima[4] ^ INT32_MAX; }
  PIXELTRACK_HD std::uint64_t charge() const {
    return std::uint64_t{static_cast<std::uint32_t>(charges[5])} + static_cast<std::uint32_t>(charges[6]);
  }

  Lanes maxima;
  Lanes charges;
};

struct FoundClusters {
  Array<Cluster> all;
  Order order;  ///< of their first pixels
};

/// Those of a group's clusters that become hits.
struct KeptClusters {
  Array<std::int32_t> cluster;
  std::int32_t* module;
  std::int32_t* rank;  ///< in the module, by the column and row of the first pixel
};

/// What an event's clusters have come to so far, by module.
struct ModuleTally {
  explicit ModuleTally(Arena& arena)
      : lit(arena.zeros<bool>(kModules)), hits(arena.zeros<int>(kModules)), latest(arena.zeros<int>(kModules)) {}

  Array<bool> lit;
  Array<int> hits;
  Array<int> latest;  ///< one more than the place of its latest hit among those of its group
};

/// Counts the faults of words that gave no pixel.
void account_for_dropped_words(const Context& context, Pixels dropped, FaultCounts& faults);

/// The copy lives in `scratch`.
Pixels sort_by_column(Arena& scratch, Pixels unsorted);

/// Drops and counts every copy of a pixel that occurs more than once. The others end up sorted by address.
Pixels drop_repeated_pixels(Pixels pixels, FaultCounts& faults);

/// The lists live in `context.scratch`.
KeptClusters keep_clusters(const Context& context, const ReadoutGroup& group, const FoundClusters& found,
                           const ModuleTally& tally);

/// Appends a group's pixels to the result. Their hits count on from `first_hit`, in the order of `kept`.
void report_pixels(Arena& scratch, const ReadoutGroup& group, Pixels pixels, Array<int> labels,
                   const KeptClusters& kept, int first_hit, Result& result);

/// Moves the result's hit i to `numbers[i]`, renumbers the hits of its pixels likewise, and sorts the pixels.
void renumber_hits(Arena& scratch, Array<int> numbers, Result& result);

}  // namespace pixeltrack::cpu
