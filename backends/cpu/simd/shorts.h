// Packs of 16-bit integers, for work that wants twice the lanes. Their arithmetic wraps unless it says otherwise.
#pragma once

#include "backends/cpu/simd/shuffles.h"

namespace pixeltrack::cpu::PIXELTRACK_ISA {

using ShortTag = hn::ScalableTag<std::int16_t>;
inline constexpr int kShortLanes = HWY_LANES(std::int16_t);

struct Shorts {
  Shorts() = default;
  PIXELTRACK_HD Shorts(int value) : raw(hn::Set(ShortTag(), static_cast<std::int16_t>(value))) {}
  PIXELTRACK_HD Shorts(hn::Vec<ShortTag> vector) : raw(vector) {}
  hn::Vec<ShortTag> raw;
};

struct ShortMasks {
  hn::Mask<ShortTag> raw;
};

// clang-format off
PIXELTRACK_HD ShortMasks operator&&(ShortMasks a, ShortMasks b) { return {hn::And(a.raw, b.raw)}; }
PIXELTRACK_HD ShortMasks operator||(ShortMasks a, ShortMasks b) { return {hn::Or(a.raw, b.raw)}; }
PIXELTRACK_HD ShortMasks operator!(ShortMasks a) { return {hn::Not(a.raw)}; }

PIXELTRACK_HD Shorts operator+(Shorts a, Shorts b) { return hn::Add(a.raw, b.raw); }
PIXELTRACK_HD Shorts operator-(Shorts a, Shorts b) { return hn::Sub(a.raw, b.raw); }
PIXELTRACK_HD Shorts operator*(Shorts a, Shorts b) { return hn::Mul(a.raw, b.raw); }
PIXELTRACK_HD Shorts operator-(Shorts a) { return hn::Neg(a.raw); }
PIXELTRACK_HD Shorts operator&(Shorts a, Shorts b) { return hn::And(a.raw, b.raw); }
PIXELTRACK_HD Shorts operator|(Shorts a, Shorts b) { return hn::Or(a.raw, b.raw); }
PIXELTRACK_HD Shorts operator<<(Shorts a, int count) { return hn::ShiftLeftSame(a.raw, count); }
PIXELTRACK_HD Shorts operator>>(Shorts a, int count) { return hn::ShiftRightSame(a.raw, count); }
PIXELTRACK_HD ShortMasks operator<(Shorts a, Shorts b) { return {hn::Lt(a.raw, b.raw)}; }
PIXELTRACK_HD ShortMasks operator>(Shorts a, Shorts b) { return {hn::Gt(a.raw, b.raw)}; }
PIXELTRACK_HD ShortMasks operator==(Shorts a, Shorts b) { return {hn::Eq(a.raw, b.raw)}; }
PIXELTRACK_HD Shorts select(ShortMasks mask, Shorts yes, Shorts no) { return hn::IfThenElse(mask.raw, yes.raw, no.raw); }
PIXELTRACK_HD Shorts zero_unless(ShortMasks mask, Shorts a) { return hn::IfThenElseZero(mask.raw, a.raw); }
PIXELTRACK_HD Shorts abs(Shorts a) { return hn::Abs(a.raw); }
PIXELTRACK_HD Shorts min(Shorts a, Shorts b) { return hn::Min(a.raw, b.raw); }
PIXELTRACK_HD Shorts max(Shorts a, Shorts b) { return hn::Max(a.raw, b.raw); }

/// a * b / 32768, rounded.
PIXELTRACK_HD Shorts fixed_point_product(Shorts a, Shorts b) { return hn::MulFixedPoint15(a.raw, b.raw); }

PIXELTRACK_HD Shorts load(const std::int16_t* from) { return hn::LoadU(ShortTag(), from); }
PIXELTRACK_HD void store(Shorts a, std::int16_t* to) { hn::StoreU(a.raw, ShortTag(), to); }
// clang-format on

/// `a + b` in the lanes of the mask, and `a` in the others.
PIXELTRACK_HD Shorts add_if(ShortMasks mask, Shorts a, Shorts b) {
#if HWY_TARGET <= HWY_AVX3
  return hn::Vec<ShortTag>{_mm512_mask_add_epi16(a.raw.raw, mask.raw.raw, a.raw.raw, b.raw.raw)};
#else
  return a + zero_unless(mask, b);
#endif
}

/// Bit i is lane i.
PIXELTRACK_HD unsigned lane_bits(ShortMasks mask) {
#if HWY_TARGET <= HWY_AVX3
  return mask.raw.raw;
#elif HWY_TARGET == HWY_AVX2
  // Highway would use `pext`, which is very slow on AMD's processors before Zen 3.
  const __m256i lanes = mask.raw.raw;
  return _mm_movemask_epi8(_mm_packs_epi16(_mm256_castsi256_si128(lanes), _mm256_extracti128_si256(lanes, 1)));
#elif HWY_TARGET == HWY_SCALAR
  return mask.raw.bits & 1U;
#else
  return _mm_movemask_epi8(_mm_packs_epi16(mask.raw.raw, _mm_setzero_si128()));
#endif
}

/// Those of the `lanes` in which a <= b.
PIXELTRACK_HD unsigned lanes_at_most(unsigned lanes, Shorts a, Shorts b) {
#if HWY_TARGET <= HWY_AVX3
  return _mm512_mask_cmple_epi16_mask(lanes, a.raw.raw, b.raw.raw);
#else
  return lanes & ~lane_bits(a > b);
#endif
}

/// By how much a exceeds b, or else 0, where both are read as unsigned.
PIXELTRACK_HD Shorts unsigned_excess(Shorts a, Shorts b) {
  const hn::RebindToUnsigned<ShortTag> tag;
  return hn::BitCast(ShortTag(), hn::SaturatedSub(hn::BitCast(tag, a.raw), hn::BitCast(tag, b.raw)));
}

/// An array for loops over `Shorts`, which need more elements to spare than an arena gives.
template <class T>
PIXELTRACK_HD Array<T> array_for_shorts(Arena& arena, int size) {
  return {arena.array<T>(size + kMaxLanes).data, size};
}

/// Each lane gets 16 bits of one word, from that word's byte `Byte` on. It may read one word more than it has lanes.
template <int Byte>
PIXELTRACK_HD Shorts load_parts(const std::int32_t* words) {
  const auto* const from = reinterpret_cast<const std::int16_t*>(reinterpret_cast<const std::byte*>(words) + Byte);
#if HWY_TARGET == HWY_SCALAR
  return load(from);
#else
  return hn::ConcatEven(ShortTag(), load(from + kShortLanes).raw, load(from).raw);
#endif
}

/// Stores a word for each lane.
PIXELTRACK_HD void store_words(Shorts low, Shorts high, std::int32_t* to) {
#if HWY_TARGET == HWY_SCALAR
  *to = high.raw.raw << 16 | (low.raw.raw & 0xFFFF);
#else
  store(zip_blocks(hn::BitCast(IntTag(), hn::InterleaveLower(ShortTag(), low.raw, high.raw)),
                   hn::BitCast(IntTag(), hn::InterleaveUpper(ShortTag(), low.raw, high.raw))),
        to);
#endif
}

/// Loads `kLanes` numbers.
PIXELTRACK_HD Ints load_widened(const std::int16_t* from) {
  return hn::PromoteTo(IntTag(), hn::LoadU(hn::Rebind<std::int16_t, IntTag>(), from));
}

/// Stores each number, limited to the range of 16 bits.
PIXELTRACK_HD void store_saturated(Ints values, std::int16_t* to) {
  const hn::Rebind<std::int16_t, IntTag> tag;
  hn::StoreU(hn::DemoteTo(tag, values.raw), tag, to);
}

/// Two 16-bit numbers in each 32-bit word.
PIXELTRACK_HD Ints pair_of(Ints low, Ints high) {
  return (low & 0xFFFF) | (high << 16);
}

/// A word with the same 16-bit number in both halves. Broadcasting a whole word from memory needs no shuffle.
PIXELTRACK_HD Ints twice(Ints value) {
  return pair_of(value, value);
}

#if HWY_TARGET != HWY_SCALAR

PIXELTRACK_HD Shorts as_shorts(Ints pairs) {
  return hn::BitCast(ShortTag(), pairs.raw);
}

PIXELTRACK_HD Ints as_pairs(Shorts values) {
  return hn::BitCast(IntTag(), values.raw);
}

/// Stores the low half of each word.
PIXELTRACK_HD void store_as_shorts(Ints values, std::int16_t* to) {
  const hn::Rebind<std::uint16_t, IntTag> tag;
  const auto words = hn::BitCast(hn::RebindToUnsigned<IntTag>(), values.raw);
  hn::StoreU(hn::TruncateTo(tag, words), tag, reinterpret_cast<std::uint16_t*>(to));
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
  const auto blocks = hn::ReorderDemote2To(ShortTag(), convert(low), convert(high));
  return hn::TableLookupBytes(blocks, hn::LoadDup128(IntTag(), kInterleave.data()));
}

#endif

}  // namespace pixeltrack::cpu::PIXELTRACK_ISA
