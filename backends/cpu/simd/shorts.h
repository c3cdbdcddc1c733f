// Packs of 16-bit integers, for filters that want twice the lanes.
#pragma once

#include "backends/cpu/simd/pack.h"

namespace pixeltrack::cpu::PIXELTRACK_ISA {

using ShortTag = hn::ScalableTag<std::int16_t>;
using Shorts = hn::Vec<ShortTag>;
inline constexpr int kShortLanes = HWY_LANES(std::int16_t);

/// The values must be within range.
PIXELTRACK_HD void store_as_shorts(Floats values, std::int16_t* to) {
  const hn::Rebind<std::int16_t, IntTag> tag;
  hn::StoreU(hn::DemoteTo(tag, truncate(values).raw), tag, to);
}

PIXELTRACK_HD Ints load_unsigned(const std::int16_t* from) {
  return hn::PromoteTo(IntTag(),
                       hn::LoadU(hn::Rebind<std::uint16_t, IntTag>(), reinterpret_cast<const std::uint16_t*>(from)));
}

/// Closed intervals.
struct Intervals {
  std::int16_t* low;
  std::int16_t* high;
};

/// Holds a pack of intervals against up to 16 others. Bit j of a lane is clear if it overlaps the j-th of those.
PIXELTRACK_HD Shorts misses(const Intervals& pack, int first, const Intervals& others, int first_other, int count) {
  const ShortTag tag;
  const Shorts low = hn::LoadU(tag, pack.low + first);
  const Shorts high = hn::LoadU(tag, pack.high + first);
  Shorts missed = hn::Set(tag, -1);
  for (std::ptrdiff_t j = first_other + count - 1; j >= first_other; --j) {
    const auto apart = hn::Or(hn::Gt(low, hn::Set(tag, others.high[j])), hn::Gt(hn::Set(tag, others.low[j]), high));
    missed = hn::Sub(hn::Add(missed, missed), hn::VecFromMask(tag, apart));
  }
  return missed;
}

}  // namespace pixeltrack::cpu::PIXELTRACK_ISA
