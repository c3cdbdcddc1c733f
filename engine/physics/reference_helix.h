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
  Circle<Real> circle;                 ///< starts at the first hit
  Real curvature;                      ///< without sign
  Mask<Real> negative;                 ///< the circle runs anticlockwise; the fitted charge may differ
  Real slope;                          ///< dz/ds
  Real secant2;                        ///< 1 + slope^2
  Real cos;                            ///< of the dip angle
  std::array<Approach<Real>, N> at;    ///< for each hit, the nearest point of the circle
  std::array<Real, N> arc;             ///< to each hit in x-y, from the closest approach to the beam
  std::array<Real, N> path;            ///< along the helix, up to a constant
  std::array<Real, N - 1> scattering;  ///< variance of the angle gained between one hit and the next

  PIXELTRACK_HD ReferenceHelix(const std::array<FitHit<Real>, N>& hits, const MethodSettings& settings)
      : circle(circle_through(hits[0].xy, hits[N / 2].xy, hits[N - 1].xy)) {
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
    PIXELTRACK_UNROLL
    for (int i = 0; i < N - 1; ++i)
      scattering[i] = assumed_scattering(path[i + 1] - path[i], pt, secant2, settings.fit);
  }

  PIXELTRACK_HD XY<Real> direction(int hit) const { return direction_at(circle, at[hit]); }

  /// At any hit but the first and the last.
  PIXELTRACK_HD Real kink_variance(int hit) const { return scattering[hit - 1] + scattering[hit]; }
};

}  // namespace pixeltrack
