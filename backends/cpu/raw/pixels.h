// The pixels of one readout group, as the stages from raw words to clusters pass them on.
#pragma once

#include <array>
#include <cstdint>

#include "backends/cpu/context.h"
#include "backends/cpu/raw/readout_tables.h"

namespace pixeltrack::cpu {

/// A pixel's place in its readout group, in one word: module, column and row from the top down. CMS's software writes
/// pixels in ascending order of this.
struct PixelAddress {
  static constexpr int kColumnShift = 8;
  static constexpr int kModuleShift = 17;
  static constexpr int kHalfShift = kColumnShift - 1;  ///< from an address to its place among gains

  template <class Int>
  static PIXELTRACK_HD Int make(Int column, Int module_in_group, Int row) {
    return (column << kColumnShift) + (module_in_group << kModuleShift) + row;
  }

  // The two halves of what `make` gives, for 16-bit lanes.
  template <class Short>
  static PIXELTRACK_HD Short low_half(Short column, Short row) {
    return (column << kColumnShift) + row;
  }
  template <class Short>
  static PIXELTRACK_HD Short high_half(Short column, Short module_in_group) {
    return (column >> (16 - kColumnShift)) + (module_in_group << (kModuleShift - 16));
  }

  /// The index into `ReadoutTables::gains`, for a group whose modules start at `first_place`.
  template <class Int>
  static PIXELTRACK_HD Int gain_index(Int address, int first_place) {
    // The offset carries the rows of the module's upper half into the top bit of their field.
    static_assert(kPaddedGainsPerModule == 1 << (kModuleShift - kHalfShift));
    return (address + ((first_place << kModuleShift) + (1 << kHalfShift) - kChipRows)) >> kHalfShift;
  }
  template <class Int>
  static PIXELTRACK_HD Int column(Int address) {
    return bits<kModuleShift - 1, kColumnShift>(address);
  }
  template <class Int>
  static PIXELTRACK_HD Int row(Int address) {
    return bits<kColumnShift - 1, 0>(address);
  }
  template <class Int>
  static PIXELTRACK_HD Int module_in_group(Int address) {
    return address >> kModuleShift;
  }
};

struct PackedPixel {
  std::int32_t address;
  std::int32_t signal;  ///< FED index, ADC and charge from the top down

  template <class Int>
  static PIXELTRACK_HD Int make_signal(Int fed_index, Int adc, Int charge) {
    return (fed_index << 24) | (adc << 16) | charge;
  }
  PIXELTRACK_HD int fed_index() const { return bits<31, 24>(signal); }
  PIXELTRACK_HD int adc() const { return bits<23, 16>(signal); }
  PIXELTRACK_HD int charge() const { return bits<15, 0>(signal); }
};

using Pixels = Array<PackedPixel>;

/// Fetches the gains that the next readout group needs, which are too many for the cache. The processor can wait for
/// only a dozen cache lines at once, so the loops of the present group each ask for a share as they go.
struct GainFetcher {
  /// The loops do not look for the list's end, but ask for fewer lines than this in a group of so many words.
  static constexpr int most_calls(int words) { return 2 * words + kModules; }

  PIXELTRACK_HD void fetch_one() { __builtin_prefetch(gains + *next++); }
  PIXELTRACK_HD void fetch_rest() {
    while (next < end) fetch_one();
  }

  const GainCodes* gains;
  const std::int32_t* next;
  const std::int32_t* end;
};

/// Those words of a readout group that point to a pixel, one FED after another.
struct LocatedWords {
  LocatedWords(Arena& arena, int capacity)
      : words(arena.zeros<std::int32_t>(capacity + kMaxLanes * kMaxLanes).data),
        addresses(arena.array<std::int32_t>(capacity + kMaxLanes).data),
        gain_indices(arena.array<std::int32_t>(capacity).data),
        gain_lines{arena.zeros<std::int32_t>(GainFetcher::most_calls(capacity)).data} {}

  std::int32_t* words;  ///< once they have been sorted, only their ADC counts are left
  std::int32_t* addresses;
  std::int32_t* gain_indices;  ///< until `unpack` replaces each by its `GainCodes`
  /// One gain's index for each cache line that the words need. Those up to the capacity are valid too.
  Array<std::int32_t> gain_lines;
  std::array<int, kMaxFeds> ends;  ///< by a FED's place in the group
  int count = 0;
};

/// Merges the trees of two pixels in a union-find. The earlier root stays one, so parents come before their children.
PIXELTRACK_HD void merge_trees(Array<int> parent, int pixel, int other_pixel) {
  const auto root_of = [parent](int from) PIXELTRACK_LAMBDA {
    while (parent[from] != from) from = parent[from] = parent[parent[from]];
    return from;
  };
  const int a = root_of(pixel);
  const int b = root_of(other_pixel);
  parent[a > b ? a : b] = a > b ? b : a;
}

/// Counts the fault of a word that points to no pixel, unless it is a filler or its chip is masked.
void account_for_dropped_word(const ReadoutTables& tables, int fed_index, std::int32_t word, FaultCounts& faults);

/// Drops and counts every copy of a pixel that occurs more than once. The others end up sorted by address.
Pixels drop_repeated_pixels(Pixels pixels, FaultCounts& faults);

}  // namespace pixeltrack::cpu
