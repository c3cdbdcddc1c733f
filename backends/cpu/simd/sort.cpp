// Batcher's bitonic sort (AFIPS Spring Joint Computer Conference, 1968), which has no branch that depends on the keys.
// For the several hundred keys of a readout group it takes about half the time of Highway's quicksort.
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
  high = max(low, high);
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

/// The loops below take four packs at a time.
constexpr std::ptrdiff_t kFour = 4 * kLanes;

/// Compares each key in the lower half of a block with its mirror image in the upper half. If both halves were sorted,
/// each is then bitonic, and no key of the lower is above any of the upper. The packs of the upper half are left with
/// their lanes reversed, which does no harm to the following steps.
PIXELTRACK_HD void fold(std::int32_t* keys, std::ptrdiff_t end, std::ptrdiff_t half) {
  for (std::ptrdiff_t middle = half; middle < end; middle += 2 * half) {
    for (std::ptrdiff_t i = 0, size = std::min(half, end - middle); i < size; i += kFour) {
      std::int32_t* const below = keys + middle - i - kLanes;
      std::int32_t* const above = keys + middle + i;
#pragma GCC unroll 4
      for (std::ptrdiff_t k = 0; k < kFour; k += kLanes) {
        Ints low = load(below - k);
        Ints high = reversed(load(above + k));
        order(low, high);
        store(low, below - k);
        store(high, above + k);
      }
    }
  }
}

/// Splits each bitonic block of twice `distance` keys into a lower and a higher one.
PIXELTRACK_HD void split(std::int32_t* keys, std::ptrdiff_t end, std::ptrdiff_t distance) {
  // This visits the places that have a 0 in the bit `distance`.
  for (std::ptrdiff_t i = 0; i + distance < end; i = ((i | distance) + kFour) & ~distance) {
    std::int32_t* const below = keys + i;
    std::int32_t* const above = below + distance;
#pragma GCC unroll 4
    for (std::ptrdiff_t k = 0; k < kFour; k += kLanes) {
      Ints low = load(below + k);
      Ints high = load(above + k);
      order(low, high);
      store(low, below + k);
      store(high, above + k);
    }
  }
}

/// Sorts two packs that are bitonic together. Each zip brings the keys that are to be compared next into the same lane,
/// and the last restores their places (Stone, IEEE Trans. Comput. C-20, 1971).
PIXELTRACK_HD void merge(Ints& first, Ints& second) {
  PIXELTRACK_UNROLL
  for (int round = 0; round <= kLaneBits; ++round) {
    order(first, second);
    const auto [lower, upper] = zip(first, second);
    first = lower;
    second = upper;
  }
}

/// Sorts every four packs, which must be bitonic together, or else each sorted if `AreSorted`.
template <bool AreSorted>
PIXELTRACK_HD void merge_fours(std::int32_t* keys, std::ptrdiff_t end) {
  for (std::int32_t* four = keys; four < keys + end; four += kFour) {
    std::array<Ints, 4> packs;
#pragma GCC unroll 4
    for (std::ptrdiff_t k = 0; k < 4; ++k) packs[k] = load(four + k * kLanes);
    auto& [a, b, c, d] = packs;
    if constexpr (AreSorted) {
      merge(a, b = reversed(b));
      merge(c, d = reversed(d));
      d = reversed(std::exchange(c, reversed(d)));
    }
    order(a, c);
    order(b, d);
    merge(a, b);
    merge(c, d);
#pragma GCC unroll 4
    for (std::ptrdiff_t k = 0; k < 4; ++k) store(packs[k], four + k * kLanes);
  }
}

}  // namespace

[[gnu::noinline]] void sort_keys(const Array<std::int32_t> keys) {
  PIXELTRACK_UNROLL
  for (std::ptrdiff_t i = 0; i < kRoomAfterKeys; i += kLanes) store(Ints(INT32_MAX), keys.end() + i);
  const std::ptrdiff_t end = (keys.size + kFour - 1) / kFour * kFour;
  sort_each_pack(keys.data, end);
  merge_fours<true>(keys.data, end);
  for (std::ptrdiff_t sorted = kFour; sorted < end; sorted *= 2) {
    // A last block without a partner stays as it is.
    const std::ptrdiff_t merged = std::min(end, (end + sorted - 1) & -(2 * sorted));
    fold(keys.data, merged, sorted);
    for (std::ptrdiff_t distance = sorted / 2; distance >= kFour; distance /= 2) split(keys.data, merged, distance);
    merge_fours<false>(keys.data, merged);
  }
}

}  // namespace pixeltrack::cpu::PIXELTRACK_ISA
