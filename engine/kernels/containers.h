// Views of device memory. Zeroed memory is an empty container of each kind.
#pragma once

#include <cstdint>

#include "engine/kernels/team.h"

namespace pixeltrack::kernels {

#ifdef __CUDA_ARCH__
/// Ends the kernel with a fault, in the module that `scripts/gpu-check` builds with the checks on.
__device__ inline void report_out_of_bounds(int /*index*/, int /*size*/) {
  __trap();
}
#else
/// Defined by the `checked` back end.
[[noreturn]] void report_out_of_bounds(int index, int size);
#endif

template <class T>
struct Span {
  T* data = nullptr;
  int size = 0;

  PIXELTRACK_HD T& operator[](int index) const {
#ifdef PIXELTRACK_CHECK_BOUNDS
    if (index < 0 || index >= size) report_out_of_bounds(index, size);
#endif
    return data[index];
  }
};

/// Files items under keys, with one atomic each and in no particular order. Read it in a later kernel.
struct Chains {
  static constexpr int kEnd = -1;

  Span<std::int32_t> first;  ///< by key: an item plus one; starts at zero
  Span<std::int32_t> next;   ///< by item

  PIXELTRACK_HD void add(const Atomics auto& atomics, int key, int item) const {
    next[item] = atomics.exchange(first[key], item + 1) - 1;
  }
  PIXELTRACK_HD int begin(int key) const { return first[key] - 1; }
};

/// A hash set of items whose keys are stored elsewhere, by an earlier kernel. It has at least twice as many slots as
/// items.
struct IndexSet {
  static constexpr int kMissing = -1;

  Span<std::int32_t> slots;  ///< an item plus one; starts at zero

  /// Returns the first item to have been inserted with this key. `has_key` tells that of any item.
  template <class HasKey>
  PIXELTRACK_HD int insert(const Atomics auto& atomics, std::uint32_t key, int item, HasKey has_key) const {
    for (int slot = home(key);; slot = after(slot)) {
      const int held = atomics.compare_exchange(slots[slot], 0, item + 1) - 1;
      if (held == kMissing) return item;
      if (has_key(held)) return held;
    }
  }

  template <class HasKey>
  PIXELTRACK_HD int find(std::uint32_t key, HasKey has_key) const {
    for (int slot = home(key);; slot = after(slot)) {
      const int held = slots[slot] - 1;
      if (held == kMissing || has_key(held)) return held;
    }
  }

 private:
  /// Two rounds of Fibonacci hashing: after one, a grid of pixels still forms long runs.
  PIXELTRACK_HD int home(std::uint32_t key) const {
    constexpr std::uint32_t kGolden = 0x9E3779B1;
    key *= kGolden;
    key = (key ^ key >> 15) * kGolden;
    return static_cast<int>(std::uint64_t{key} * static_cast<std::uint32_t>(slots.size) >> 32);
  }
  PIXELTRACK_HD int after(int slot) const { return slot + 1 == slots.size ? 0 : slot + 1; }
};

}  // namespace pixeltrack::kernels
