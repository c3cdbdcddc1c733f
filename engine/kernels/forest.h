// Union-find without locks. Each item holds its parent, and a root holds itself.
#pragma once

#include <cstdint>

#include "engine/kernels/containers.h"

namespace pixeltrack::kernels {

/// Halves the path as it goes. Other threads may be doing the same, or joining trees.
PIXELTRACK_HD int find_root(const Atomics auto& atomics, const Span<std::int32_t>& parent, int item) {
  for (;;) {
    const int above = atomics.load(parent[item]);
    const int further = atomics.load(parent[above]);
    if (further == above) return above;
    atomics.store(parent[item], further);
    item = further;
  }
}

/// Of two roots, the one of lower `rank` stays a root. So the roots do not depend on the order of calls.
template <class Rank>
PIXELTRACK_HD void join_trees(const Atomics auto& atomics, const Span<std::int32_t>& parent, int a, int b, Rank rank) {
  for (;;) {
    a = find_root(atomics, parent, a);
    b = find_root(atomics, parent, b);
    if (a == b) return;
    const int later = rank(a) > rank(b) ? a : b;
    if (atomics.compare_exchange(parent[later], later, a + b - later) == later) return;
  }
}

PIXELTRACK_HD void join_trees(const Atomics auto& atomics, const Span<std::int32_t>& parent, int a, int b) {
  join_trees(atomics, parent, a, b, [](int item) PIXELTRACK_LAMBDA { return item; });
}

}  // namespace pixeltrack::kernels
