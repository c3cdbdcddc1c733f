// Packs of 16-bit integers, for filters that want twice the lanes. Their arithmetic wraps unless it says otherwise.
#pragma once

#include "backends/cpu/simd/shuffles.h"

namespace pixeltrack::cpu::PIXELTRACK_ISA {

/// Two 16-bit numbers in each 32-bit word.
PIXELTRACK_HD Ints pair_of(Ints low, Ints high) {
  return (low & 0xFFFF) | (high << 16);
}

/// A word with the same 16-bit number in both halves. Broadcasting a whole word from memory needs no shuffle.
PIXELTRACK_HD Ints twice(Ints value) {
  return pair_of(value, value);
}

#if HWY_TARGET != HWY_SCALAR

using ShortTag = hn::ScalableTag<std::int16_t>;
using Shorts = hn::Vec<ShortTag>;
inline constexpr int kShortLanes = 2 * kLanes;

PIXELTRACK_HD Shorts load(const std::int16_t* from) {
  return hn::LoadU(ShortTag(), from);
}

PIXELTRACK_HD Shorts as_shorts(Ints pairs) {
  return hn::BitCast(ShortTag(), pairs.raw);
}

PIXELTRACK_HD Ints as_pairs(Shorts values) {
  return hn::BitCast(IntTag(), values);
}

/// Stores the low half of each word.
PIXELTRACK_HD void store_as_shorts(Ints values, std::int16_t* to) {
  const hn::Rebind<std::uint16_t, IntTag> tag;
  const auto words = hn::BitCast(hn::RebindToUnsigned<IntTag>(), values.raw);
  hn::StoreU(hn::TruncateTo(tag, words), tag, reinterpret_cast<std::uint16_t*>(to));
}

/// Bit i is lane i.
PIXELTRACK_HD unsigned lane_bits(hn::Mask<ShortTag> mask) {
#if HWY_TARGET <= HWY_AVX3
  return mask.raw;
#elif HWY_TARGET == HWY_AVX2
  // Highway would use `pext`, which is very slow on AMD's processors before Zen 3.
  return _mm_movemask_epi8(_mm_packs_epi16(_mm256_castsi256_si128(mask.raw), _mm256_extracti128_si256(mask.raw, 1)));
#else
  return _mm_movemask_epi8(_mm_packs_epi16(mask.raw, _mm_setzero_si128()));
#endif
}

/// Truncates both numbers and pairs them, each limited to the range of 16 bits. What is not a number, or is beyond the
/// range of 32 bits on either side, becomes the lowest value.
PIXELTRACK_HD Ints saturated_pair_of(Floats low, Floats high) {
  // Highway's conversion would spend five more operations on those cases.
  const auto convert = [](Floats values) PIXELTRACK_LAMBDA {
#if HWY_TARGET <= HWY_AVX3
    return hn::Vec<IntTag>{_mm512_maskz_cvttps_epi32(0xFFFF, values.raw.raw)};
#elif HWY_TARGET == HWY_AVX2
    return hn::Vec<IntTag>{_mm256_cvttps_epi32(values.raw.raw)};
#else
    return hn::Vec<IntTag>{_mm_cvttps_epi32(values.raw.raw)};
#endif
  };
  // Each 128-bit block has four of `low` and then four of `high`, which this order of bytes interleaves.
  alignas(16) static constexpr std::array<std::int32_t, 4> kInterleave = {0x09080100, 0x0B0A0302, 0x0D0C0504,
                                                                          0x0F0E0706};
  const Shorts blocks = hn::ReorderDemote2To(ShortTag(), convert(low), convert(high));
  return hn::TableLookupBytes(blocks, hn::LoadDup128(IntTag(), kInterleave.data()));
}

#endif

}  // namespace pixeltrack::cpu::PIXELTRACK_ISA
