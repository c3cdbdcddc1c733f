// A team is a block of threads that runs a kernel together.
//
// Kernels see no thread ids and no barriers, only collectives, each of which ends in a barrier. The calls within one
// collective may run in any order or at once, and share data only through atomics. Code outside the collectives runs
// on every thread, so it must write nothing, and read nothing that the next collective writes.
#pragma once

#include <concepts>
#include <cstdint>

#include "engine/model/portable.h"

namespace pixeltrack::kernels {

/// Relaxed atomics on words in device memory. All but `store` return the old value.
template <class T>
concept Atomics = requires(const T atomics, std::int32_t& word, std::int32_t value) {
  { atomics.load(word) } -> std::same_as<std::int32_t>;
  atomics.store(word, value);
  { atomics.add(word, value) } -> std::same_as<std::int32_t>;
  { atomics.exchange(word, value) } -> std::same_as<std::int32_t>;
  { atomics.compare_exchange(word, /*expected*/ value, /*desired*/ value) } -> std::same_as<std::int32_t>;
};

template <class T>
concept Team = requires(const T team, int count, void (*visit)(int)) {
  { team.index() } -> std::same_as<int>;  // within the launch
  team.for_each(count, visit);
  { team.scan(&count, count) } -> std::same_as<int>;  // counts to starts, in place; returns the total
  { team.atomics } -> Atomics;
};

/// The threads of a `ThreadTeam`.
template <class T>
concept Threads = requires(const T threads) {
  threads.team_index();
  threads.rank();
  threads.size();
  threads.barrier();
  { threads.scratch() } -> std::same_as<int*>;  // one word for each thread, shared by the team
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
    const int share = (count + threads.size() - 1) / threads.size();
    const int begin = threads.rank() * share;
    const int end = begin + share < count ? begin + share : count;
    int own = 0;
    for (int i = begin; i < end; ++i) own += counts[i];
    threads.scratch()[threads.rank()] = own;
    threads.barrier();

    int start = 0;
    int total = 0;
    for (int rank = 0; rank < threads.size(); ++rank) {
      start = rank == threads.rank() ? total : start;
      total += threads.scratch()[rank];
    }
    for (int i = begin; i < end; ++i) {
      const int next = start + counts[i];
      counts[i] = start;
      start = next;
    }
    threads.barrier();
    return total;
  }
};

/// A team of one host thread.
struct OneThread {
  int index;
  mutable int word = 0;

  int team_index() const { return index; }
  static int rank() { return 0; }
  static int size() { return 1; }
  static void barrier() {}
  int* scratch() const { return &word; }
};

struct HostAtomics {
  static std::int32_t load(const std::int32_t& word) { return __atomic_load_n(&word, __ATOMIC_RELAXED); }
  static void store(std::int32_t& word, std::int32_t value) { __atomic_store_n(&word, value, __ATOMIC_RELAXED); }
  static std::int32_t add(std::int32_t& word, std::int32_t value) {
    return __atomic_fetch_add(&word, value, __ATOMIC_RELAXED);
  }
  static std::int32_t exchange(std::int32_t& word, std::int32_t value) {
    return __atomic_exchange_n(&word, value, __ATOMIC_RELAXED);
  }
  static std::int32_t compare_exchange(std::int32_t& word, std::int32_t expected, std::int32_t desired) {
    __atomic_compare_exchange_n(&word, &expected, desired, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
    return expected;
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

PIXELTRACK_HD void raise_to(const Atomics auto& atomics, std::int32_t& word, std::int32_t value) {
  contest(atomics, word, value, [value](std::int32_t held) PIXELTRACK_LAMBDA { return held >= value; });
}

}  // namespace pixeltrack::kernels
