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

/// Closed intervals, within +-`kLargest`.
struct Intervals {
  static constexpr std::int16_t kLargest = INT16_MAX - 1;
  std::int16_t* low;
  std::int16_t* high;
};

/// A pack or two of intervals, to be held against others.
class IntervalBlock {
 public:
  static constexpr int kSize = std::min(2 * kShortLanes, 32);

  /// Of those from `first` on, only `count` are real. The others overlap nothing.
  PIXELTRACK_HD IntervalBlock(const Intervals& from, int first, int count) {
    const ShortTag tag;
    const Shorts real = hn::Set(tag, static_cast<std::int16_t>(min(count, kSize)));
    PIXELTRACK_UNROLL
    for (int half = 0; half < kPacks; ++half) {
      const int start = half * kShortLanes;
      low_[half] = hn::IfThenElse(hn::Gt(real, hn::Iota(tag, start)), hn::LoadU(tag, from.low + first + start),
                                  hn::Set(tag, INT16_MAX));
      high_[half] = hn::LoadU(tag, from.high + first + start);
    }
  }

  /// Tells which of the intervals overlap this one, in the form that is quickest to make. `overlaps` reads it.
  PIXELTRACK_HD std::int32_t compare(std::int16_t low, std::int16_t high) const {
    const ShortTag tag;
#if HWY_TARGET == HWY_AVX3
    const __mmask32 start_in_time = _mm512_cmple_epi16_mask(low_[0].raw, hn::Set(tag, high).raw);
    return static_cast<std::int32_t>(_mm512_mask_cmpge_epi16_mask(start_in_time, high_[0].raw, hn::Set(tag, low).raw));
#else
    const auto apart = [&](int half) PIXELTRACK_LAMBDA {
      return hn::VecFromMask(tag,
                             hn::Or(hn::Gt(low_[half], hn::Set(tag, high)), hn::Gt(hn::Set(tag, low), high_[half])));
    };
#if HWY_TARGET == HWY_SCALAR
    return (apart(0).raw & 1) | (apart(1).raw & 2);
#else
    const hn::Repartition<std::int8_t, ShortTag> bytes;
    const auto even = hn::MaskFromVec(hn::BitCast(bytes, hn::Set(tag, 0xFF)));
    const auto both = hn::IfThenElse(even, hn::BitCast(bytes, apart(0)), hn::BitCast(bytes, apart(1)));
    std::array<std::uint8_t, 8> bits = {};
    hn::StoreMaskBits(bytes, hn::MaskFromVec(both), bits.data());
    std::int32_t word = 0;
    std::memcpy(&word, bits.data(), sizeof(word));
    return word;
#endif
#endif
  }

  /// A set bit for each interval that overlaps; `member` says which.
  static PIXELTRACK_HD Ints overlaps(Ints compared) {
    return kPacks == 1 ? compared : compared ^ static_cast<std::int32_t>((std::uint64_t{1} << kSize) - 1);
  }
  static PIXELTRACK_HD Ints member(Ints bit) {
    return kPacks == 1 ? bit : (bit >> 1) + (-(bit & 1) & kShortLanes);
  }

 private:
  static constexpr int kPacks = kSize / kShortLanes;
  std::array<Shorts, kPacks> low_;
  std::array<Shorts, kPacks> high_;
};

}  // namespace pixeltrack::cpu::PIXELTRACK_ISA
