// Pixels and clusters, as the stages from raw words to hits pass them on.
#pragma once

#include <cstdint>

#include "backends/cpu/context.h"

namespace pixeltrack::cpu {

/// A pixel's place in its readout group, in one word: column, module and row from the top down.
struct PixelAddress {
  static constexpr int kModuleShift = 8;
  static constexpr int kColumnShift = 19;
  static constexpr std::int32_t kRowBits = (1 << kModuleShift) - 1;
  static constexpr std::int32_t kColumnBits = 511 << kColumnShift;
  /// A word that gives no pixel is filed under this column, with its FED's index for a row.
  static constexpr std::int32_t kDroppedColumn = kModuleColumns;

  template <class Int>
  static PIXELTRACK_HD Int make(Int column, Int module_in_group, Int row) {
    return (column << kColumnShift) + (module_in_group << kModuleShift) + row;
  }
  static PIXELTRACK_HD int column(std::int32_t address) { return address >> kColumnShift; }
  static PIXELTRACK_HD int module_in_group(std::int32_t address) { return bits<18, kModuleShift>(address); }
  static PIXELTRACK_HD int row(std::int32_t address) { return address & kRowBits; }
  /// The same for all columns of one row of one module.
  static PIXELTRACK_HD int line(std::int32_t address) { return bits<kColumnShift - 1, 0>(address); }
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

/// The pixels of one readout group, sorted by column alone.
struct GroupPixels {
  Array<PackedPixel> pixels;
  int* column_start;  ///< for columns -1 to `kModuleColumns`
};

using Int4 = std::int32_t __attribute__((vector_size(16)));

/// The four lanes are the lowest and highest row, and the lowest and highest column.
struct Cluster {
  /// The row or column bits of an address, inverted for the two lowest, so that every edge is a maximum.
  Int4 edges;
  Int4 edge_charges;
  std::uint64_t charge;
  std::int32_t inverted_first;  ///< the lowest address, inverted
};

/// Sorts into the order of the hits: module, column and row of the first pixel, and the cluster's index.
struct ClusterKey {
  static constexpr int kModuleShift = 49;
  std::uint64_t word;

  static PIXELTRACK_HD ClusterKey make(std::uint64_t module, std::uint64_t column, std::uint64_t row, int cluster) {
    return {module << kModuleShift | column << 40 | row << 32 | static_cast<std::uint32_t>(cluster)};
  }
  PIXELTRACK_HD int module() const { return static_cast<int>(word >> kModuleShift); }
  PIXELTRACK_HD int cluster() const { return static_cast<std::int32_t>(word); }
};

struct Clusters {
  Array<Cluster> all;
  Array<ClusterKey> kept;  ///< those that become hits
  int lit_modules = 0;
};

/// Counts the faults of words that gave no pixel.
void account_for_dropped_words(const Context& context, Array<PackedPixel> dropped, FaultCounts& faults);

/// Drops and counts every copy of a pixel that occurs more than once. The others end up sorted by address.
Array<PackedPixel> drop_repeated_pixels(Array<PackedPixel> pixels, FaultCounts& faults);

/// Sorts `clusters.kept`.
void order_clusters(const Context& context, Clusters& clusters);

/// Appends a group's pixels to the result, each with the index of its cluster in place of a hit.
void report_pixels(const ReadoutGroup& group, Array<PackedPixel> pixels, Array<int> labels, int first_cluster,
                   Result& result);

/// Replaces those indices by hits, and sorts the result's pixels.
void finish_pixels(const Context& context, const Clusters& clusters, Result& result);

}  // namespace pixeltrack::cpu
