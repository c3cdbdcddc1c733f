// A team is a block of threads that runs a kernel together.
//
// Kernels see no thread ids and no barriers, only collectives, each of which ends in a barrier. The calls within one
// collective may run in any order or at once, and share data only through atomics. Code outside the collectives runs
// on every thread, so it must write nothing, and read nothing that the next collective writes.
#pragma once

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>

#include "engine/model/portable.h"
#include "engine/model/settings.h"

namespace pixeltrack::kernels {

/// Relaxed atomics on words in device memory or in a team's scratch memory. All but `store` return the old value.
template <class T>
concept Atomics = requires(const T atomics, std::int32_t& word, std::int32_t value, std::int64_t& wide) {
  { atomics.load(word) } -> std::same_as<std::int32_t>;
  atomics.store(word, value);
  { atomics.add(word, value) } -> std::same_as<std::int32_t>;
  { atomics.add(wide, std::int64_t{value}) } -> std::same_as<std::int64_t>;  // in device memory only
  { atomics.min(word, value) } -> std::same_as<std::int32_t>;
  { atomics.max(word, value) } -> std::same_as<std::int32_t>;
  { atomics.exchange(word, value) } -> std::same_as<std::int32_t>;
  { atomics.compare_exchange(word, /*expected*/ value, /*desired*/ value) } -> std::same_as<std::int32_t>;
};

template <class T>
concept Team = requires(const T team, int count, void (*visit)(int)) {
  { team.index() } -> std::same_as<int>;  // within the launch
  team.for_each(count, visit);
  { team.scan(&count, count) } -> std::same_as<int>;  // counts to starts, in place; returns the total
  { team.template shared<int>() } -> std::same_as<int&>;
  { team.atomics } -> Atomics;
};

inline constexpr std::size_t kScratchAlignment = 16;

/// The start of a team's scratch memory, where `scan` adds up the threads' sums in two levels.
struct alignas(kScratchAlignment) ScanSums {
  static constexpr int kGroup = 16;

  std::array<int, kMaxTeamSize> of_thread;
  std::array<int, kMaxTeamSize / kGroup> of_group;
};

/// How much scratch memory a team needs to run a kernel, whose own part of it is of the type `Kernel::Shared`.
template <class Kernel>
consteval std::size_t scratch_bytes() {
  if constexpr (requires { typename Kernel::Shared; }) {
    constexpr std::size_t kBytes = sizeof(ScanSums) + sizeof(typename Kernel::Shared);
    static_assert(kBytes <= 32 << 10, "32 KiB is all that OpenCL and Kokkos promise a team");
    return kBytes;
  } else {
    return sizeof(ScanSums);
  }
}

/// Room for that, for runtimes that take it as a variable. It starts with anything.
template <class Kernel>
struct alignas(kScratchAlignment) Scratch {
  std::byte bytes[scratch_bytes<Kernel>()];
};

/// The threads of a `ThreadTeam`.
template <class T>
concept Threads = requires(const T threads) {
  threads.team_index();
  threads.rank();
  threads.size();
  threads.barrier();
  { threads.scratch() } -> std::same_as<void*>;  // the team's `scratch_bytes`, aligned to `kScratchAlignment`
};

/// A team of real threads. Every runtime with barriers uses this one, and so does the check under TSan.
template <Threads ThreadsType, Atomics AtomicsType>
struct ThreadTeam {
  ThreadsType threads;
  AtomicsType atomics = {};

  PIXELTRACK_HD int index() const { return threads.team_index(); }

  template <class Visit>
  PIXELTRACK_HD void for_each(int count, Visit visit) const {
    for (int i = threads.rank(); i < count; i += threads.size()) visit(i);
    threads.barrier();
  }

  PIXELTRACK_HD int scan(int* counts, int count) const {
    constexpr int kGroup = ScanSums::kGroup;
    ScanSums& sums = *static_cast<ScanSums*>(threads.scratch());
    const int rank = threads.rank();
    const int size = threads.size();
    // An odd share keeps the threads of a warp in different banks of a GPU's scratch memory.
    const int share = (count / size + 1) | 1;
    const int begin = rank * share;
    const int end = begin + share < count ? begin + share : count;
    int own = 0;
    for (int i = begin; i < end; ++i) own += counts[i];
    sums.of_thread[rank] = own;
    threads.barrier();

    const int groups = (size + kGroup - 1) / kGroup;
    if (rank < groups) {
      const int group_end = (rank + 1) * kGroup < size ? (rank + 1) * kGroup : size;
      sums.of_group[rank] = to_starts(sums.of_thread.data(), rank * kGroup, group_end, 0);
    }
    threads.barrier();

    int start = sums.of_thread[rank];
    int total = 0;
    for (int group = 0; group < groups; ++group) {
      start += group == rank / kGroup ? total : 0;
      total += sums.of_group[group];
    }
    to_starts(counts, begin, end, start);
    threads.barrier();
    return total;
  }

  /// The kernel's part of the scratch memory, which is fast on a GPU. It starts with anything.
  template <class Shared>
  PIXELTRACK_HD Shared& shared() const {
    return *reinterpret_cast<Shared*>(static_cast<ScanSums*>(threads.scratch()) + 1);
  }

  /// Replaces each count by the sum of `start` and those before it. Returns the sum of all.
  static PIXELTRACK_HD int to_starts(int* counts, int begin, int end, int start) {
    for (int i = begin; i < end; ++i) {
      const int next = start + counts[i];
      counts[i] = start;
      start = next;
    }
    return start;
  }
};

/// A team of one host thread.
struct OneThread {
  int index;
  void* memory;

  int team_index() const { return index; }
  static int rank() { return 0; }
  static int size() { return 1; }
  static void barrier() {}
  void* scratch() const { return memory; }
};

struct HostAtomics {
  static std::int32_t load(const std::int32_t& word) { return __atomic_load_n(&word, __ATOMIC_RELAXED); }
  static void store(std::int32_t& word, std::int32_t value) { __atomic_store_n(&word, value, __ATOMIC_RELAXED); }
  static std::int32_t add(std::int32_t& word, std::int32_t value) {
    return __atomic_fetch_add(&word, value, __ATOMIC_RELAXED);
  }
  static std::int64_t add(std::int64_t& wide, std::int64_t value) {
    return __atomic_fetch_add(&wide, value, __ATOMIC_RELAXED);
  }
  static std::int32_t min(std::int32_t& word, std::int32_t value) {
    std::int32_t held = load(word);
    while (held > value && !replace(word, held, value)) continue;
    return held;
  }
  static std::int32_t max(std::int32_t& word, std::int32_t value) {
    std::int32_t held = load(word);
    while (held < value && !replace(word, held, value)) continue;
    return held;
  }
  static std::int32_t exchange(std::int32_t& word, std::int32_t value) {
    return __atomic_exchange_n(&word, value, __ATOMIC_RELAXED);
  }
  static std::int32_t compare_exchange(std::int32_t& word, std::int32_t expected, std::int32_t desired) {
    replace(word, expected, desired);
    return expected;
  }

 private:
  /// If `word` does not hold `expected`, that is set to what it holds.
  static bool replace(std::int32_t& word, std::int32_t& expected, std::int32_t desired) {
    return __atomic_compare_exchange_n(&word, &expected, desired, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
  }
};

/// Stores `value` unless `word` holds one that `keeps` prefers. The outcome does not depend on the order of calls.
template <class Keeps>
PIXELTRACK_HD void contest(const Atomics auto& atomics, std::int32_t& word, std::int32_t value, Keeps keeps) {
  for (std::int32_t held = atomics.load(word); !keeps(held);) {
    const std::int32_t found = atomics.compare_exchange(word, held, value);
    if (found == held) return;
    held = found;
  }
}

}  // namespace pixeltrack::kernels
