// SIMD packs for the formulas of engine/physics, on Highway.
//
// The sources of all `simd` folders are compiled as one, once for every instruction set, into the namespace
// PIXELTRACK_ISA. This header switches the instruction set on, and the last source, pipeline.cpp, switches it off. All
// that lies between must be in that namespace or be always inlined; any other header is included before the switch.
// Otherwise the linker could pick an AVX2 copy of some inline function for the whole program.
#pragma once

#include <hwy/highway.h>
#include <immintrin.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <new>
#include <numbers>
#include <optional>
#include <utility>
#include <vector>

#include "backends/cpu/arena.h"
#include "engine/model/assert.h"
#include "engine/model/cold_memory.h"
#include "engine/model/portable.h"
#include "engine/model/reconstruction_settings.h"
#include "engine/runtime/cancellation.h"
#include "engine/runtime/limits.h"
#include "engine/runtime/stage_times.h"

HWY_BEFORE_NAMESPACE();

#include "engine/physics/numbers.h"

namespace pixeltrack::cpu::PIXELTRACK_ISA {

namespace hn = hwy::HWY_NAMESPACE;
using FloatTag = hn::ScalableTag<float>;
using IntTag = hn::ScalableTag<std::int32_t>;
inline constexpr int kLanes = HWY_LANES(float);
static_assert(kLanes <= kMaxLanes);

struct Floats {
  Floats() = default;
  PIXELTRACK_HD Floats(float value) : raw(hn::Set(FloatTag(), value)) {}
  PIXELTRACK_HD Floats(hn::Vec<FloatTag> vector) : raw(vector) {}
  hn::Vec<FloatTag> raw;
};

struct Ints {
  Ints() = default;
  PIXELTRACK_HD Ints(std::int32_t value) : raw(hn::Set(IntTag(), value)) {}
  PIXELTRACK_HD Ints(hn::Vec<IntTag> vector) : raw(vector) {}
  hn::Vec<IntTag> raw;
};

struct Masks {
  hn::Mask<FloatTag> raw;
};

// The overloads below would hide those for single numbers.
using pixeltrack::abs, pixeltrack::max, pixeltrack::min, pixeltrack::select, pixeltrack::sqrt, pixeltrack::to_real;

// clang-format off
PIXELTRACK_HD Masks from_int_mask(hn::Mask<IntTag> mask) { return {hn::RebindMask(FloatTag(), mask)}; }
PIXELTRACK_HD Masks operator&&(Masks a, Masks b) { return {hn::And(a.raw, b.raw)}; }
PIXELTRACK_HD Masks operator||(Masks a, Masks b) { return {hn::Or(a.raw, b.raw)}; }
PIXELTRACK_HD Masks operator!(Masks a) { return {hn::Not(a.raw)}; }

PIXELTRACK_HD Floats operator+(Floats a, Floats b) { return hn::Add(a.raw, b.raw); }
PIXELTRACK_HD Floats operator-(Floats a, Floats b) { return hn::Sub(a.raw, b.raw); }
PIXELTRACK_HD Floats operator*(Floats a, Floats b) { return hn::Mul(a.raw, b.raw); }
PIXELTRACK_HD Floats operator/(Floats a, Floats b) { return hn::Div(a.raw, b.raw); }
PIXELTRACK_HD Floats operator-(Floats a) { return hn::Neg(a.raw); }
PIXELTRACK_HD Masks operator<(Floats a, Floats b) { return {hn::Lt(a.raw, b.raw)}; }
PIXELTRACK_HD Masks operator>(Floats a, Floats b) { return {hn::Gt(a.raw, b.raw)}; }
PIXELTRACK_HD Masks operator<=(Floats a, Floats b) { return {hn::Le(a.raw, b.raw)}; }
PIXELTRACK_HD Masks operator>=(Floats a, Floats b) { return {hn::Ge(a.raw, b.raw)}; }
PIXELTRACK_HD Floats select(Masks mask, Floats yes, Floats no) { return hn::IfThenElse(mask.raw, yes.raw, no.raw); }
PIXELTRACK_HD Floats abs(Floats a) { return hn::Abs(a.raw); }
PIXELTRACK_HD Floats sqrt(Floats a) { return hn::Sqrt(a.raw); }
// Highway's one-lane minimum and maximum treat NaN differently from x86's.
PIXELTRACK_HD Floats min(Floats a, Floats b) { return kLanes > 1 ? hn::Min(a.raw, b.raw) : select(a < b, a, b); }
PIXELTRACK_HD Floats max(Floats a, Floats b) { return kLanes > 1 ? hn::Max(a.raw, b.raw) : select(a > b, a, b); }
/// a * b + c, a * b - c and c - a * b, rounded once or twice by instruction set: only for filters that have a margin.
PIXELTRACK_HD Floats rough_multiply_add(Floats a, Floats b, Floats c) { return hn::MulAdd(a.raw, b.raw, c.raw); }
PIXELTRACK_HD Floats rough_multiply_subtract(Floats a, Floats b, Floats c) { return hn::MulSub(a.raw, b.raw, c.raw); }
PIXELTRACK_HD Floats rough_negated_multiply_add(Floats a, Floats b, Floats c) { return hn::NegMulAdd(a.raw, b.raw, c.raw); }
/// Good to 4e-4, or else infinite or not a number. Likewise only for filters.
PIXELTRACK_HD Floats rough_sqrt(Floats a) { return kLanes > 1 ? a * hn::ApproximateReciprocalSqrt(a.raw) : sqrt(a); }

PIXELTRACK_HD Ints operator+(Ints a, Ints b) { return hn::Add(a.raw, b.raw); }
PIXELTRACK_HD Ints operator-(Ints a, Ints b) { return hn::Sub(a.raw, b.raw); }
PIXELTRACK_HD Ints operator*(Ints a, Ints b) { return hn::Mul(a.raw, b.raw); }
PIXELTRACK_HD Ints operator-(Ints a) { return hn::Neg(a.raw); }
PIXELTRACK_HD Ints operator&(Ints a, Ints b) { return hn::And(a.raw, b.raw); }
PIXELTRACK_HD Ints operator|(Ints a, Ints b) { return hn::Or(a.raw, b.raw); }
PIXELTRACK_HD Ints operator^(Ints a, Ints b) { return hn::Xor(a.raw, b.raw); }
PIXELTRACK_HD Ints operator<<(Ints a, int count) { return hn::ShiftLeftSame(a.raw, count); }
PIXELTRACK_HD Ints operator>>(Ints a, int count) { return hn::ShiftRightSame(a.raw, count); }
PIXELTRACK_HD Ints operator<<(Ints a, Ints counts) { return a.raw << counts.raw; }
PIXELTRACK_HD Ints operator>>(Ints a, Ints counts) { return a.raw >> counts.raw; }
PIXELTRACK_HD Masks operator<(Ints a, Ints b) { return from_int_mask(hn::Lt(a.raw, b.raw)); }
PIXELTRACK_HD Masks operator>(Ints a, Ints b) { return from_int_mask(hn::Gt(a.raw, b.raw)); }
PIXELTRACK_HD Masks operator==(Ints a, Ints b) { return from_int_mask(hn::Eq(a.raw, b.raw)); }
PIXELTRACK_HD Ints abs(Ints a) { return hn::Abs(a.raw); }
PIXELTRACK_HD Ints min(Ints a, Ints b) { return hn::Min(a.raw, b.raw); }
PIXELTRACK_HD Ints max(Ints a, Ints b) { return hn::Max(a.raw, b.raw); }

PIXELTRACK_HD Floats to_real(Ints a) { return hn::ConvertTo(FloatTag(), a.raw); }
PIXELTRACK_HD Ints to_bits(Floats a) { return hn::BitCast(IntTag(), a.raw); }
PIXELTRACK_HD Floats from_bits(Ints a) { return hn::BitCast(FloatTag(), a.raw); }
PIXELTRACK_HD Ints select(Masks mask, Ints yes, Ints no) { return to_bits(select(mask, from_bits(yes), from_bits(no))); }
PIXELTRACK_HD Ints zero_unless(Masks mask, Ints a) { return to_bits(hn::IfThenElseZero(mask.raw, from_bits(a).raw)); }
PIXELTRACK_HD float largest(Floats a) { return hn::GetLane(hn::MaxOfLanes(FloatTag(), a.raw)); }
PIXELTRACK_HD int largest(Ints a) { return hn::GetLane(hn::MaxOfLanes(IntTag(), a.raw)); }
PIXELTRACK_HD int sum_of(Ints a) { return hn::GetLane(hn::SumOfLanes(IntTag(), a.raw)); }

PIXELTRACK_HD Floats load(const float* from) { return hn::LoadU(FloatTag(), from); }
PIXELTRACK_HD Ints load(const std::int32_t* from) { return hn::LoadU(IntTag(), from); }
PIXELTRACK_HD void store(Floats a, float* to) { hn::StoreU(a.raw, FloatTag(), to); }
PIXELTRACK_HD void store(Ints a, std::int32_t* to) { hn::StoreU(a.raw, IntTag(), to); }
PIXELTRACK_HD Ints lane_numbers() { return hn::Iota(IntTag(), 0); }
// clang-format on

/// Returns the index, but hides its value from the compiler. If two arrays take the same index, g++ would otherwise
/// compute their common offset with extra instructions, although x86's addressing modes do that at no cost.
PIXELTRACK_HD std::ptrdiff_t opaque(std::ptrdiff_t& index) {
  asm volatile("" : "+r"(index));
  return index;
}

/// `a + b` in the lanes of the mask, and `a` in the others.
PIXELTRACK_HD Ints add_if(Masks mask, Ints a, Ints b) {
#if HWY_TARGET <= HWY_AVX3
  return hn::Vec<IntTag>{_mm512_mask_add_epi32(a.raw.raw, mask.raw.raw, a.raw.raw, b.raw.raw)};
#else
  return a + zero_unless(mask, b);
#endif
}

PIXELTRACK_HD Ints short_product(Ints a, Ints b) {
#if HWY_TARGET <= HWY_AVX3
  return hn::Vec<IntTag>{_mm512_madd_epi16(a.raw.raw, b.raw.raw)};
#elif HWY_TARGET == HWY_AVX2
  return hn::Vec<IntTag>{_mm256_madd_epi16(a.raw.raw, b.raw.raw)};
#else
  return a * b;
#endif
}

/// The values must be within range, which saves Highway's five operations that saturate.
PIXELTRACK_HD Ints truncate(Floats a) {
#if HWY_TARGET == HWY_SCALAR
  return static_cast<std::int32_t>(a.raw.raw);
#else
  using Lanes = std::int32_t __attribute__((vector_size(sizeof(Ints))));
  return hn::Vec<IntTag>{reinterpret_cast<decltype(Ints().raw.raw)>(__builtin_convertvector(a.raw.raw, Lanes))};
#endif
}

/// The number of the lowest bit that is set, read off a float's exponent. It is negative if no bit is set.
PIXELTRACK_HD Ints lowest_bit(Ints word) {
  return ((to_bits(to_real(word & -word)) >> 23) & 0xFF) - 127;
}

/// Bit i is lane i.
PIXELTRACK_HD unsigned lane_bits(Masks mask) {
#if HWY_TARGET <= HWY_AVX3
  return mask.raw.raw;
#else
  std::array<std::uint8_t, 8> bytes;
  hn::StoreMaskBits(FloatTag(), mask.raw, bytes.data());
  return bytes[0];
#endif
}

/// The bits of the lanes below `count`, which must not be negative.
PIXELTRACK_HD unsigned first_lanes(int count) {
  return (1U << min(count, kLanes)) - 1;
}

}  // namespace pixeltrack::cpu::PIXELTRACK_ISA
