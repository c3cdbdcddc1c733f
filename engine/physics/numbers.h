// The arithmetic that the formulas need beyond operators, for single numbers.
//
// Formulas are templates on `Real` and `Int`: `float` and `std::int32_t`, or SIMD packs that overload these same
// functions. Each is exactly defined by IEEE 754, so all give the same bits. Masks combine with && and ||.
#pragma once

#include <cmath>
#include <cstdint>

#include "engine/model/portable.h"

namespace pixeltrack {

PIXELTRACK_HD float select(bool condition, float yes, float no) {
  return condition ? yes : no;
}
PIXELTRACK_HD std::int32_t select(bool condition, std::int32_t yes, std::int32_t no) {
  return condition ? yes : no;
}
PIXELTRACK_HD float abs(float x) {
  return __builtin_fabsf(x);
}
PIXELTRACK_HD std::int32_t abs(std::int32_t x) {
  return x < 0 ? -x : x;
}
PIXELTRACK_HD float sqrt(float x) {
  // Not the builtin, which clang rounds less well on AMD GPUs.
  return ::sqrtf(x);
}
/// `b` if either is not a number, as x86 has it.
PIXELTRACK_HD float min(float a, float b) {
  return a < b ? a : b;
}
PIXELTRACK_HD float max(float a, float b) {
  return a > b ? a : b;
}
PIXELTRACK_HD std::int32_t min(std::int32_t a, std::int32_t b) {
  return a < b ? a : b;
}
PIXELTRACK_HD std::int32_t max(std::int32_t a, std::int32_t b) {
  return a > b ? a : b;
}
PIXELTRACK_HD float to_real(std::int32_t x) {
  return static_cast<float>(x);
}
/// `x` must be within the range of the result.
PIXELTRACK_HD std::int32_t truncate(float x) {
  return static_cast<std::int32_t>(x);
}
PIXELTRACK_HD std::int32_t to_bits(float x) {
  return __builtin_bit_cast(std::int32_t, x);
}
PIXELTRACK_HD float from_bits(std::int32_t x) {
  return __builtin_bit_cast(float, x);
}

/// `a + b` if the condition holds, or else `a`.
PIXELTRACK_HD std::int32_t add_if(bool condition, std::int32_t a, std::int32_t b) {
  return a + (condition ? b : 0);
}
/// The product of two numbers from 0 to 32767, which SIMD packs compute faster than any other.
PIXELTRACK_HD std::int32_t short_product(std::int32_t a, std::int32_t b) {
  return a * b;
}

template <class Number>
using Mask = decltype(Number() < Number());
template <class Real>
using IntOf = decltype(truncate(Real()));
template <class Int>
using RealOf = decltype(to_real(Int()));

/// Unlike `&&` between the tests themselves, this runs them all, so that they need no branches.
template <class... Masks>
PIXELTRACK_HD auto all_of(Masks... conditions) {
  return (... && conditions);
}

template <class Real>
PIXELTRACK_HD Real square(Real x) {
  return x * x;
}

template <class Real>
PIXELTRACK_HD Real negate_if(Mask<Real> condition, Real x) {
  return select(condition, -x, x);
}

template <class Int>
PIXELTRACK_HD Int one_if(Mask<Int> condition) {
  return select(condition, Int(1), Int(0));
}

template <class Real>
PIXELTRACK_HD Mask<Real> is_finite(Real x) {
  return abs(x) <= __FLT_MAX__;
}

/// Bits `high` down to `low` of a word.
template <int High, int Low, class Int>
PIXELTRACK_HD Int bits(Int word) {
  return (word >> Low) & ((1 << (High - Low + 1)) - 1);
}

template <class Int>
PIXELTRACK_HD Int wrap_to_16_bits(Int x) {
  return ((x + 0x8000) & 0xFFFF) - 0x8000;
}

}  // namespace pixeltrack
