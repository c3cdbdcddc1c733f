// Views of device memory. Zeroed memory is an empty container of each kind.
#pragma once

#include <cstdint>
#include <type_traits>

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

  /// Stores a record 8 or 16 bytes at a time, where nvcc would store it field by field or even byte by byte. The span
  /// must start at a multiple of 16 bytes.
  PIXELTRACK_HD void put(int index, const T& record) const {
    static_assert(sizeof(T) % 8 == 0);
#ifdef __CUDA_ARCH__
    using Word = std::conditional_t<sizeof(T) % 16 == 0, uint4, uint2>;
    struct Words {
      Word at[sizeof(T) / sizeof(Word)];
    };
    const Words words = __builtin_bit_cast(Words, record);
    PIXELTRACK_UNROLL
    for (std::size_t i = 0; i < sizeof(T) / sizeof(Word); ++i)
      reinterpret_cast<Word*>(&(*this)[index])[i] = words.at[i];
#else
    (*this)[index] = record;
#endif
  }
};

/// A record that a GPU can load 16 bytes at a time. It does so only if the copy is of this type too.
template <class T>
struct alignas(16) Aligned : T {};

/// A linked list of items for each key, in no particular order. Adding an item takes one atomic operation. The lists
/// may be read only by a later kernel than the one that fills them.
struct Chains {
  static constexpr int kEnd = -1;

  Span<std::int32_t> first;  ///< by key: an item plus one; starts at zero
  Span<std::int32_t> next;   ///< by item

  PIXELTRACK_HD void add(const Atomics auto& atomics, int key, int item) const {
    next[item] = atomics.exchange(first[key], item + 1) - 1;
  }
  PIXELTRACK_HD int begin(int key) const { return first[key] - 1; }

  /// Empties a chain while others read it. They must then use this `begin`.
  PIXELTRACK_HD void drop(const Atomics auto& atomics, int key) const { atomics.store(first[key], 0); }
  PIXELTRACK_HD int begin(const Atomics auto& atomics, int key) const { return atomics.load(first[key]) - 1; }
};

/// A hash set of items whose keys are stored elsewhere, before they are inserted. It has at least twice as many slots
/// as items.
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
