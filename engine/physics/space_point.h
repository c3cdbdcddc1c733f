// A hit as tracking sees it. Both front ends, for raw data and for hits, produce these, and nothing after them knows
// which of the two ran. Lengths are in cm from the beam spot.
#pragma once

#include <array>
#include <cstdint>

#include "engine/physics/numbers.h"

namespace pixeltrack {

/// An azimuth as a signed 16-bit number, 65536 to the turn. A polynomial stands in for the arc tangent. A point
/// on the z axis, which has no azimuth, gets 8192.
template <class Real>
PIXELTRACK_HD IntOf<Real> integer_azimuth(Real x, Real y) {
  using Int = IntOf<Real>;
  const Real sum = abs(x) + abs(y);
  const Real t = negate_if(x < 0.F, select(sum > 0.F, (abs(x) - abs(y)) / sum, Real(0.F)));
  const Real t2 = t * t;
  const Real series =
      t * (-10422.177734375F + t2 * (3349.97412109375F + t2 * (-1525.589599609375F + t2 * 406.64190673828125F)));
  const Int angle = negate_if(y < 0.F, select(x < 0.F, Int(24576), Int(8192)) + truncate(series));
  return wrap_to_16_bits(angle);
}

template <class Real>
struct Position {
  Real x;
  Real y;
  Real z;
  Real r;  ///< from the z axis
};

template <class Real>
PIXELTRACK_HD Position<Real> make_position(Real x, Real y, Real z) {
  return {x, y, z, sqrt(square(x) + square(y))};
}

template <class Real>
struct RZ {
  Real r;
  Real z;
};

/// All that the cuts on doublets and links read of a hit.
template <class Real>
struct SpacePoint {
  Position<Real> at;
  IntOf<Real> iphi;
  IntOf<Real> shape_size;  ///< see `size_for_shape_cuts`
  IntOf<Real> layer;
  IntOf<Real> module;
};

template <class Real>
PIXELTRACK_HD RZ<Real> in_rz(const SpacePoint<Real>& point) {
  return {point.at.r, point.at.z};
}

/// The cluster's size along its module's y axis, or 0 if that is not to be trusted. The cuts on cluster shape pass over
/// a size that is not positive.
template <class Int>
PIXELTRACK_HD Int size_for_shape_cuts(Int size_y, Mask<Int> is_unreliable, bool ideal_conditions) {
  return ideal_conditions ? size_y : select(is_unreliable, Int(0), size_y);
}

/// What tracking reads of a `Module`, in half a cache line.
template <class Real>
struct ModuleRow {
  std::array<Real, 3> x_axis;
  std::array<Real, 3> y_axis;
  IntOf<Real> layer;
  IntOf<Real> has_unreliable_sizes;  ///< 0 or 1
};

/// One row of a `HitInput`, with its position measured from the beam spot.
struct alignas(16) InputHit {
  float x;
  float y;
  float z;
  float var_x;
  float var_y;
  std::int32_t module;
  std::int32_t size_y;
};

PIXELTRACK_HD SpacePoint<float> make_space_point(const InputHit& hit, const ModuleRow<float>& module,
                                                 bool ideal_conditions) {
  return {make_position(hit.x, hit.y, hit.z), integer_azimuth(hit.x, hit.y),
          size_for_shape_cuts(hit.size_y, module.has_unreliable_sizes != 0, ideal_conditions), module.layer,
          hit.module};
}

}  // namespace pixeltrack
