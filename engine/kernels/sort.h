// Searching and sorting within a kernel.
#pragma once

#include "engine/kernels/containers.h"
#include "engine/physics/numbers.h"

namespace pixeltrack::kernels {

/// The first index from `begin` at which `holds` is false, or `end`. It must hold for no later index.
template <class Holds>
PIXELTRACK_HD int bisect(int begin, int end, Holds holds) {
  while (begin < end) {
    const int middle = (begin + end) >> 1;
    if (holds(middle)) {
      begin = middle + 1;
    } else {
      end = middle;
    }
  }
  return begin;
}

/// Sorts the first `count` of `items`, of which no two may tie. Returns `items` or `spare`, whichever then holds them.
///
/// This is a merge sort in which each item finds its own place, so that all threads have work in every round: first by
/// counting within a short run, and then by bisecting the run with which its own is merged.
template <class T, class ComesBefore>
PIXELTRACK_HD Span<T> sort(const Team auto& team, Span<T> items, Span<T> spare, int count, ComesBefore comes_before) {
  constexpr int kFirstRun = 8;
  team.for_each(count, [&](int i) PIXELTRACK_LAMBDA {
    const T own = items[i];
    const int begin = i & -kFirstRun;
    int place = begin;
    for (int j = begin; j < min(begin + kFirstRun, count); ++j) place += comes_before(items[j], own) ? 1 : 0;
    spare[place] = own;
  });
  Span<T> from = spare;
  Span<T> to = items;
  for (int run = kFirstRun; run < count; run *= 2) {
    team.for_each(count, [&](int i) PIXELTRACK_LAMBDA {
      const T own = from[i];
      const int other_run = (i & -run) ^ run;
      const int after_earlier = bisect(other_run, min(other_run + run, count),
                                       [&](int j) PIXELTRACK_LAMBDA { return comes_before(from[j], own); });
      to[(i & ~run) + after_earlier - other_run] = own;
    });
    const Span<T> merged = to;
    to = from;
    from = merged;
  }
  return from;
}

}  // namespace pixeltrack::kernels
