// The helix through a track's first, middle and last hit, with each hit's place along it and the scattering to expect
// there. Both fits start from this helix, and find a small correction to it.
#pragma once

#include <array>

#include "engine/physics/scattering.h"
#include "engine/physics/track_fit.h"

namespace pixeltrack {

/// The sine of the angle by which a circle turns between two of its points, divided by its curvature. For a nearly
/// straight track that is the distance between the points.
template <class Real>
PIXELTRACK_HD Real advance_between(const Approach<Real>& from, const Approach<Real>& to) {
  return to.advance * from.cos - to.cos * from.advance;
}

template <class Real>
PIXELTRACK_HD Real clockwise_angle(const Approach<Real>& from, const Approach<Real>& to, Real curvature) {
  return arc_tangent(curvature * advance_between(from, to),
                     to.cos * from.cos + square(curvature) * to.advance * from.advance);
}

template <class Real, int N>
struct ReferenceHelix {
  /// The middle hit is number N / 2. With `fit.central_reference` and more than three hits, it is the hit before that
  /// unless hit N / 2 is nearer in x-y to the midpoint of the first and last hit.
  Mask<Real> takes_earlier_middle;
  Mask<Real> negative;                    ///< the circle runs anticlockwise; the fitted charge may differ
  Circle<Real> circle;                    ///< starts at the first hit
  Real curvature;                         ///< without sign
  Real slope;                             ///< dz/ds
  Real secant2;                           ///< 1 + slope^2
  Real cos;                               ///< of the dip angle
  std::array<Approach<Real>, N> at;       ///< for each hit, the nearest point of the circle
  std::array<Real, N> arc;                ///< to each hit in x-y, from the closest approach to the beam
  std::array<Real, N> path;               ///< along the helix, up to a constant
  std::array<Real, N - 1> kink_variance;  ///< of the scattering angle, at each hit but the last

  PIXELTRACK_HD ReferenceHelix(const std::array<FitHit<Real>, N>& hits, const MethodSettings& settings)
      : takes_earlier_middle(Real(0.F) > 0.F) {  // false, for one track or for a SIMD pack of them
    XY<Real> middle = hits[N / 2].xy;
    if (N > 3 && settings.fit.central_reference) {
      const XY<Real> midpoint = Real(0.5F) * (hits[0].xy + hits[N - 1].xy);
      const XY<Real> earlier = hits[N / 2 - 1].xy;
      takes_earlier_middle = !(dot(middle - midpoint, middle - midpoint) < dot(earlier - midpoint, earlier - midpoint));
      middle = {select(takes_earlier_middle, earlier.x, middle.x), select(takes_earlier_middle, earlier.y, middle.y)};
    }
    circle = circle_through(hits[0].xy, middle, hits[N - 1].xy);

    // The sign must be the circle's own. Other hits of a stiff track may bend the other way, and taking it from those
    // would reverse every arc length, and with them cot theta.
    negative = circle.curvature < 0.F;
    curvature = max(Real(kMinCurvature), abs(circle.curvature));
    circle.curvature = negate_if(negative, curvature);

    at[0] = {Real(0.F), Real(1.F), Real(0.F), Real(1.F)};
    PIXELTRACK_UNROLL
    for (int i = 1; i < N; ++i) at[i] = approach(circle, hits[i].xy);
    const Approach<Real> perigee = approach_to_origin(circle);
    const Real signed_radius = negate_if(negative, 1.F / curvature);
    PIXELTRACK_UNROLL
    for (int i = 0; i < N; ++i) arc[i] = signed_radius * clockwise_angle(perigee, at[i], circle.curvature);
    slope = (hits[N - 1].z - hits[0].z) / (signed_radius * clockwise_angle(at[0], at[N - 1], circle.curvature));
    secant2 = 1.F + square(slope);
    cos = 1.F / sqrt(secant2);

    const Real pt = settings.field / curvature;
    PIXELTRACK_UNROLL
    for (int i = 0; i < N; ++i) path[i] = cos * (arc[i] + slope * hits[i].z);
    const FitSettings& fit = settings.fit;
    std::array<Real, N - 1> radiation_lengths;
    PIXELTRACK_UNROLL
    for (int i = 0; i < N - 1; ++i) radiation_lengths[i] = abs(path[i + 1] - path[i]) * fit.inverse_radiation_length;
    if (fit.layer_material > 0) {
      PIXELTRACK_UNROLL
      for (int i = 0; i < N - 1; ++i) radiation_lengths[i] = hits[i].material / cos_of_incidence(hits[i], direction(i));
    }
    PIXELTRACK_UNROLL
    for (int i = 0; i < N - 1; ++i) kink_variance[i] = assumed_scattering(radiation_lengths[i], pt, secant2, fit);
    if (fit.layer_material > 0) return;
    // Material that is spread evenly acts at both ends of each flight between two hits.
    PIXELTRACK_UNROLL
    for (int i = N - 2; i > 0; --i) kink_variance[i] = kink_variance[i - 1] + kink_variance[i];
  }

  PIXELTRACK_HD XY<Real> direction(int hit) const { return direction_at(circle, at[hit]); }

  /// The cosine between the helix and the normal of the hit's module. It has a floor, since a track that grazes a
  /// module leaves it by the edge.
  PIXELTRACK_HD Real cos_of_incidence(const FitHit<Real>& hit, XY<Real> heading) const {
    const std::array<Real, 3>& u = hit.x_axis;
    const std::array<Real, 3>& v = hit.y_axis;
    const Real along_normal = heading.x * (u[1] * v[2] - u[2] * v[1]) + heading.y * (u[2] * v[0] - u[0] * v[2]) +
                              slope * (u[0] * v[1] - u[1] * v[0]);
    return max(abs(along_normal) * cos, Real(kLeastCosOfIncidence));
  }
};

}  // namespace pixeltrack
