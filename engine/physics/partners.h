// The filters that narrow the search for links around a middle hit.
//
// A candidate is a hit in a window of azimuth on a neighbouring layer. A partner is a candidate that passes the cheap
// cuts on doublets. Each partner gets an interval of slopes in r-z, and only an inner and an outer partner whose
// intervals overlap can form a link. What passes each filter counts towards `limits.link_steps`, so every back end
// must agree on it.
#pragma once

#include <array>
#include <cstdint>

#include "engine/physics/azimuth_bins.h"
#include "engine/physics/link_cuts.h"

namespace pixeltrack {

/// The cuts on a doublet's inner hit alone.
template <class Real>
PIXELTRACK_HD Mask<Real> can_start_doublet(Real z, IntOf<Real> shape_size, const Neighbour& pair) {
  return all_of(is_in_z_range<Real>(z, {0, pair.window.min_z, pair.window.max_z, 0.F}),
                !is_too_short<IntOf<Real>>(shape_size, pair.min_size));
}

/// The cuts on partners that do not look at z.
template <class Real>
PIXELTRACK_HD Mask<Real> agree_in_azimuth_and_size(const SpacePoint<Real>& inner, const SpacePoint<Real>& outer,
                                                   const Neighbour& pair, float min_radius) {
  return all_of(is_stiff_enough(inner.at.r, outer.at.r, abs(wrap_to_16_bits(outer.iphi - inner.iphi)), min_radius),
                !sizes_differ<IntOf<Real>>(inner.shape_size, outer.shape_size, pair.max_size_difference));
}

/// It reads neither hit's x, y, layer or module.
template <class Real>
PIXELTRACK_HD Mask<Real> are_partners(const SpacePoint<Real>& inner, const SpacePoint<Real>& outer,
                                      const Neighbour& pair, const DoubletSettings& settings) {
  return all_of(can_start_doublet(inner.at.z, inner.shape_size, pair),
                points_to_luminous_region<Real>(in_rz(inner), in_rz(outer), pair.window.max_delta_r, settings.max_z0),
                agree_in_azimuth_and_size(inner, outer, pair, settings.min_radius));
}

/// Slopes dz/dr, in units that suit 16-bit integers. The ends are yet to be truncated to those.
template <class Real>
struct SlopeInterval {
  static constexpr float kUnitsPerSlope = 2048;
  static constexpr float kLargest = INT16_MAX;

  Real low;
  Real high;

  /// If dr is zero, the arguments are not numbers, and `max` and `min` then give the whole range.
  static PIXELTRACK_HD SlopeInterval around(Real slope, Real width) {
    const Real lowest = -kLargest;
    const Real highest = +kLargest;
    return {min(max(slope - width, lowest), highest), max(min(slope + width, highest), lowest)};
  }
};

/// Makes intervals such that those of a link's two doublets overlap.
///
/// `is_straight_in_rz` needs |dz1 dr2 - dz2 dr1| <= k L (dr1 + dr2), with k = `max_kink` and L at most the lengths
/// of both steps together. Give each step the slack s = k * its length + e. Here e covers rounding, since the areas and
/// slopes are then off by less than 32 epsilon * largest z * (dr1 + dr2). So the slopes dz/dr may differ by
///
///   (s1 + s2) (1/dr1 + 1/dr2)  <=  w1 + w2,   where w = (s + c/dr)^2 / 2c,
///
/// by 2ab <= a^2 + b^2, for any c > 0. Scaling, truncating and clamping keep the order of the intervals' ends.
struct SlopeFilter {
  float max_kink;
  float c;
  float e;
  float scale;  ///< from (s + c/dr)^2 to w in the intervals' units, with a little room for rounding

  /// `theta` is that of the middle hit's layer. `largest_z` is the largest |z| of all the event's hits.
  static PIXELTRACK_HD SlopeFilter make(float theta, float largest_z, const LinkSettings& settings) {
    constexpr float kTypicalLengthTimesDr = 40;  // cm^2; decides only how tight the intervals are
    const float max_kink = theta / settings.min_pt;
    const float c = max(max_kink, 1e-4F) * kTypicalLengthTimesDr;
    return {max_kink, c, 16 * __FLT_EPSILON__ * max(largest_z, 1.F),
            1.0005F * SlopeInterval<float>::kUnitsPerSlope / (2 * c)};
  }

  /// For the step from a doublet's inner hit to its outer hit.
  template <class Real>
  PIXELTRACK_HD SlopeInterval<Real> interval(Real dr, Real dz) const {
    const Real per_dr = 1.F / dr;
    const Real slack = max_kink * sqrt(dr * dr + dz * dz) + e;
    return SlopeInterval<Real>::around(SlopeInterval<Real>::kUnitsPerSlope * dz * per_dr,
                                       scale * square(c * per_dr + slack));
  }
};

}  // namespace pixeltrack
