// Scalar loops that follow indices, for use between the loops over packs.
#pragma once

#include "backends/cpu/simd/shuffles.h"

namespace pixeltrack::cpu::PIXELTRACK_ISA {

/// Calls `visit` with a pointer to every eight indices. It first sets spare ones to 0, which saves a loop over the rest
/// and the mispredicted branch at its end.
template <class Index, class Visit>
PIXELTRACK_HD void for_each_eight(const Array<Index> indices, Visit visit) {
  std::memset(indices.end(), 0, 8 * sizeof(Index));
  for (Index *eight = indices.begin(), *const end = indices.end(); eight < end; eight += 8) visit(eight);
}

/// Replaces each index by what `entry` gives for it, and overwrites spare elements. `entry` must take an index of 0. A
/// scalar loop beats gather instructions on most processors.
template <class Entry>
PIXELTRACK_HD void replace_indices(const Array<std::int32_t> indices, Entry entry) {
  using Four = std::int32_t __attribute__((vector_size(16)));
  for_each_eight(indices, [entry](std::int32_t* eight) PIXELTRACK_LAMBDA {
    PIXELTRACK_UNROLL
    for (std::int32_t* const four : {eight, eight + 4}) {
      const Four entries = {entry(four[0]), entry(four[1]), entry(four[2]), entry(four[3])};
      std::memcpy(four, &entries, sizeof(entries));  // one store for four, since stores limit the speed
    }
  });
}

PIXELTRACK_HD void look_up(const std::int32_t* table, Array<std::int32_t> indices) {
  replace_indices(indices, [table](std::ptrdiff_t index) PIXELTRACK_LAMBDA { return table[index]; });
}

/// The first half of a counting sort. `starts` holds a zero for each value of a key, and gets where the items with that
/// value start. Each item's rank is its place among those. The second half is then a loop in which no item waits for
/// another.
PIXELTRACK_HD void count_keys(const Array<std::int32_t> keys, const Array<std::int32_t> starts, std::int32_t* ranks) {
#pragma GCC unroll 4
  for (std::ptrdiff_t i = 0; i < keys.size; ++i) ranks[i] = starts[keys[i]]++;
  make_starts(starts);
}

}  // namespace pixeltrack::cpu::PIXELTRACK_ISA
