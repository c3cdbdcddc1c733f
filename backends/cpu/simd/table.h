// Lists of work that one vector loop fills and the next one takes.
#pragma once

#include "backends/cpu/simd/shuffles.h"

namespace pixeltrack::cpu::PIXELTRACK_ISA {

/// Each step runs over about this many entries before the next takes them, which keeps them in the first-level cache.
inline constexpr int kBatch = 512;

/// An array that starts with a cache line. A load or store that spans two lines takes twice as long.
template <class T, std::size_t Size>
struct alignas(kCacheLineBytes) AlignedArray : std::array<T, Size> {};

/// Rows of `Width` words, which are added a pack at a time.
template <int Width>
struct Table {
  static constexpr std::size_t kRoom = 2 * kBatch + 4 * kMaxLanes;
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

  std::array<AlignedArray<std::int32_t, kRoom>, Width> column;
};

}  // namespace pixeltrack::cpu::PIXELTRACK_ISA
