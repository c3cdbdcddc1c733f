// Our own logarithm and arc tangent. Those of the maths libraries differ in the last bit from one device to another.
// Both are good to a few units in the last place.
#pragma once

#include <numbers>

#include "engine/physics/numbers.h"

namespace pixeltrack {

inline constexpr float kPi = std::numbers::pi_v<float>;
inline constexpr float kRadiansPerIphi = kPi / 32768;  ///< an integer azimuth has 65536 steps in a turn

/// The natural logarithm of `x` > 0. It is -88 rather than infinite at 0.
template <class Real>
PIXELTRACK_HD Real logarithm(Real x) {
  constexpr int kMantissaBits = 23;
  constexpr std::int32_t kSqrtHalfBits = 0x3f3504f3;
  // x = m 2^exponent with m within a factor sqrt(2) of 1, and log m = 2 atanh s.
  const IntOf<Real> shifted = (to_bits(x) & INT32_MAX) - kSqrtHalfBits;
  const Real m = from_bits(bits<kMantissaBits - 1, 0>(shifted) + kSqrtHalfBits);
  const Real s = (m - 1.F) / (m + 1.F);
  const Real s2 = s * s;
  const Real series = 2.F + s2 * (2.F / 3 + s2 * (2.F / 5 + s2 * (2.F / 7 + s2 * (2.F / 9))));
  return to_real(shifted >> kMantissaBits) * std::numbers::ln2_v<float> + s * series;
}

/// The angle of the point (x, y), from -pi to pi, with full relative precision near 0. Not a number at the origin.
template <class Real>
PIXELTRACK_HD Real arc_tangent(Real y, Real x) {
  constexpr float kTanEighthPi = 0.41421356F;
  const Mask<Real> steep = abs(y) > abs(x);
  const Real small = select(steep, abs(x), abs(y));
  const Real large = select(steep, abs(y), abs(x));
  // Measured from the nearest multiple of pi/4, the angle is small enough for Gregory's series.
  const Mask<Real> diagonal = small > kTanEighthPi * large;
  const Real t = select(diagonal, small - large, small) / select(diagonal, small + large, large);
  const Real t2 = t * t;
  const Real tail = 1.F / 9 - t2 * (1.F / 11 - t2 * (1.F / 13 - t2 * (1.F / 15)));
  const Real series = t - t * t2 * (1.F / 3 - t2 * (1.F / 5 - t2 * (1.F / 7 - t2 * tail)));
  const Real in_octant = select(diagonal, kPi / 4 + series, series);
  const Real in_quadrant = select(steep, kPi / 2 - in_octant, in_octant);
  return negate_if(y < 0.F, select(x < 0.F, kPi - in_quadrant, in_quadrant));
}

}  // namespace pixeltrack
