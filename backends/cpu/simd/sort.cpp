// Batcher's bitonic sort (AFIPS Spring Joint Computer Conference, 1968), which has no branch that depends on the keys.
// For the several hundred keys of a readout group it takes under half the time of Highway's quicksort.
//
// First each pack is sorted. Each round then merges sorted blocks of packs in twos. The lower key of every comparison
// goes to the lower place, so the packs that the last block lacks can be taken as infinite, and left out.
#include "backends/cpu/simd/sort.h"

namespace pixeltrack::cpu::PIXELTRACK_ISA {
namespace {

constexpr int kLaneBits = std::countr_zero<unsigned>(kLanes);

/// Leaves the lower key of each lane in `low`, and the higher in `high`.
PIXELTRACK_HD void order(Ints& low, Ints& high) {
  const Ints lower = min(low, high);
  // Intel's processors have one unit for the minima and maxima of 512 bits, but two for logic.
  high = kLanes == 16 ? low ^ high ^ lower : max(low, high);
  low = lower;
}

/// The comparisons of Batcher's odd-even merge sort for `kLanes` keys, which are fewer than those of the bitonic sort.
struct Comparisons {
  constexpr Comparisons() {
    for (int sorted = 1; sorted < kLanes; sorted *= 2) {
      for (int distance = sorted; distance > 0; distance /= 2) {
        for (int i = distance % sorted; i + distance < kLanes; ++i) {
          const bool is_lower = (i - distance % sorted) / distance % 2 == 0;
          if (is_lower && i / (2 * sorted) == (i + distance) / (2 * sorted)) pairs[count++] = {i, i + distance};
        }
      }
    }
  }

  std::array<std::array<int, 2>, 64> pairs = {};
  int count = 0;
};

/// Makes each pack a sorted one. It sorts the columns of a square of packs, and turns those into its rows.
PIXELTRACK_HD void sort_each_pack(std::int32_t* keys, std::ptrdiff_t end) {
  constexpr Comparisons kComparisons;
  for (std::ptrdiff_t first = 0; first < end; first += kLanes * kLanes) {
    std::array<Ints, kLanes> rows;
    PIXELTRACK_UNROLL
    for (std::ptrdiff_t i = 0; i < kLanes; ++i) rows[i] = load(keys + first + i * kLanes);
    // The keys of the last square must not spread into the packs past the end.
    if (first + kLanes * kLanes > end) interleave(rows);
#pragma GCC unroll 64
    for (int i = 0; i < kComparisons.count; ++i) order(rows[kComparisons.pairs[i][0]], rows[kComparisons.pairs[i][1]]);
    interleave(rows);
    PIXELTRACK_UNROLL
    for (std::ptrdiff_t i = 0; i < kLanes; ++i) store(rows[i], keys + first + i * kLanes);
  }
}

/// The next two packs whose place has a 0 in the bit `distance`.
PIXELTRACK_HD std::ptrdiff_t next_two_below(std::ptrdiff_t place, std::ptrdiff_t distance) {
  return ((place | distance) + 2 * kLanes) & ~distance;
}

/// Compares each key in the lower half of a block with its mirror image in the upper half. If both halves were sorted,
/// each is then bitonic, and no key of the lower is above any of the upper. The packs of the upper half are left with
/// their lanes reversed, which the following steps bear.
PIXELTRACK_HD void fold(std::int32_t* keys, std::ptrdiff_t end, std::ptrdiff_t half) {
  for (std::ptrdiff_t middle = half; middle < end; middle += 2 * half) {
    std::int32_t* below = keys + middle;
    for (std::int32_t *above = below, *const stop = keys + std::min(middle + half, end); above < stop;) {
      PIXELTRACK_UNROLL
      for (int k = 0; k < 2; ++k, above += kLanes) {
        Ints low = load(below -= kLanes);
        Ints high = reversed(load(above));
        order(low, high);
        store(low, below);
        store(high, above);
      }
    }
  }
}

/// Splits each bitonic block of twice `distance` keys into a lower and a higher one.
PIXELTRACK_HD void split(std::int32_t* keys, std::ptrdiff_t end, std::ptrdiff_t distance) {
  for (std::ptrdiff_t i = 0; i + distance < end; i = next_two_below(i, distance)) {
    PIXELTRACK_UNROLL
    for (std::int32_t* const pack : {keys + i, keys + i + kLanes}) {
      Ints low = load(pack);
      Ints high = load(pack + distance);
      order(low, high);
      store(low, pack);
      store(high, pack + distance);
    }
  }
}

/// Sorts every two packs, which must be bitonic, or else both sorted if `AreSorted`. Each zip brings the keys that are
/// to be compared next into the same lane, and the last restores their places (Stone, IEEE Trans. Comput. C-20, 1971).
template <bool AreSorted>
PIXELTRACK_HD void merge_twos(std::int32_t* keys, std::ptrdiff_t end) {
#pragma GCC unroll 2
  for (std::int32_t* two = keys; two < keys + end; two += 2 * kLanes) {
    std::array<Ints, 2> packs = {load(two), AreSorted ? reversed(load(two + kLanes)) : load(two + kLanes)};
    PIXELTRACK_UNROLL
    for (int round = 0; round <= kLaneBits; ++round) {
      order(packs[0], packs[1]);
      packs = zip(packs[0], packs[1]);
    }
    store(packs[0], two);
    store(packs[1], two + kLanes);
  }
}

}  // namespace

[[gnu::noinline]] void sort_keys(const Array<std::int32_t> keys) {
  PIXELTRACK_UNROLL
  for (std::ptrdiff_t i = 0; i < kRoomAfterKeys; i += kLanes) store(Ints(INT32_MAX), keys.end() + i);
  const std::ptrdiff_t end = (keys.size + 2 * kLanes - 1) / (2 * kLanes) * (2 * kLanes);
  sort_each_pack(keys.data, end);
  merge_twos<true>(keys.data, end);
  for (std::ptrdiff_t sorted = 2 * kLanes; sorted < end; sorted *= 2) {
    fold(keys.data, end, sorted);
    for (std::ptrdiff_t distance = sorted / 2; distance > kLanes; distance /= 2) split(keys.data, end, distance);
    merge_twos<false>(keys.data, end);
  }
}

}  // namespace pixeltrack::cpu::PIXELTRACK_ISA
