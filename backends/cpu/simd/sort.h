// Sorts integers with SIMD packs.
#pragma once

#include "backends/cpu/simd/shuffles.h"

namespace pixeltrack::cpu::PIXELTRACK_ISA {

/// `sort_keys` overwrites up to this many elements past the last key.
inline constexpr int kRoomAfterKeys = kLanes * std::max(kLanes, 4);

/// Sorts into ascending order. The time does not depend on the keys, and grows as n log^2 n.
void sort_keys(Array<std::int32_t> keys);

}  // namespace pixeltrack::cpu::PIXELTRACK_ISA
