// Lists of work that one vector loop fills and the next one takes.
#pragma once

#include "backends/cpu/simd/shuffles.h"

namespace pixeltrack::cpu::PIXELTRACK_ISA {

/// Each step runs over about this many entries before the next takes them, which keeps them in the first-level cache.
inline constexpr int kBatch = 512;

/// Rows of `Width` words, which are added a pack at a time.
template <int Width>
struct Table {
  using Row = std::array<Ints, Width>;

  PIXELTRACK_HD Row at(int first) const {
    Row row;
    PIXELTRACK_UNROLL
    for (int c = 0; c < Width; ++c) row[c] = load(&column[c][first]);
    return row;
  }

  /// Writes from place `first` on, and returns the place after.
  PIXELTRACK_HD int put(int first, const Row& row, const Compressor& compress) {
    PIXELTRACK_UNROLL
    for (int c = 0; c < Width; ++c) store(compress(row[c]), &column[c][first]);
    return first + compress.count();
  }

  std::array<std::array<std::int32_t, 2 * kBatch + 4 * kMaxLanes>, Width> column;
};

}  // namespace pixeltrack::cpu::PIXELTRACK_ISA
