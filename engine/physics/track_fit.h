// What goes into a fit of a helix and what comes out, whatever the method.
#pragma once

#include <array>

#include "engine/physics/circle.h"
#include "engine/physics/functions.h"
#include "engine/physics/space_point.h"

namespace pixeltrack {

/// In 1/cm, and far below what the pixels can measure. Hits exactly in line get it in place of 0, so that their circle
/// has a radius, and their track a finite pT.
inline constexpr float kMinCurvature = 1e-9F;

template <class Real>
struct FitHit {
  XY<Real> xy;
  Real z;
  Real var_x;  ///< along the module's axes
  Real var_y;
  std::array<Real, 3> x_axis;
  std::array<Real, 3> y_axis;
  Real material;  ///< radiation lengths at a right angle to the module; read only with `fit.layer_material`
};

template <class Real>
PIXELTRACK_HD FitHit<Real> make_fit_hit(const Position<Real>& at, Real var_x, Real var_y,
                                        const ModuleRow<Real>& module) {
  return {{at.x, at.y}, at.z, var_x, var_y, module.x_axis, module.y_axis, Real(0.F)};
}

/// The variance of the scalar product of the hit's position with the vector (xy, z).
template <class Real>
PIXELTRACK_HD Real variance_along(const FitHit<Real>& hit, XY<Real> xy, Real z) {
  return hit.var_x * square(xy.x * hit.x_axis[0] + xy.y * hit.x_axis[1] + z * hit.x_axis[2]) +
         hit.var_y * square(xy.x * hit.y_axis[0] + xy.y * hit.y_axis[1] + z * hit.y_axis[2]);
}

/// The track in x-y, at its closest approach to the beam, which is called its perigee.
template <class Real>
struct TransverseFit {
  Real phi;
  Real tip;
  Real q_over_pt;
  std::array<Real, 6> covariance;  ///< upper triangle, row by row
  Real chi2;
};

/// The track in the plane of z and the arc length s. The covariance is the upper triangle for (cot theta, zip).
template <class Real>
struct LongitudinalFit {
  Real cot_theta;
  Real zip;
  std::array<Real, 3> covariance;
  Real chi2;
};

template <class Real>
struct TrackFit {
  TransverseFit<Real> xy;
  LongitudinalFit<Real> sz;
};

/// Turns a fitted circle into the parameters at its perigee. The covariance must already be for those.
template <class Real>
PIXELTRACK_HD TransverseFit<Real> at_perigee(const Circle<Real>& track, float field,
                                             const std::array<Real, 6>& covariance, Real chi2) {
  const Approach<Real> perigee = approach_to_origin(track);
  const XY<Real> direction = direction_at(track, perigee);
  const Real curvature = negate_if(track.curvature < 0.F, max(Real(kMinCurvature), abs(track.curvature)));
  return {arc_tangent(direction.y, direction.x), perigee.offset, curvature / field, covariance, chi2};
}

/// The derivatives of phi and tip by one cause of error.
template <class Real>
struct PerigeeShift {
  Real phi;
  Real tip;
};

/// How the perigee changes if a circle is moved to the left at its start (`step`), is turned to the left there
/// (`turn`), or gets more curvature (`bend`).
template <class Real>
struct PerigeeShifts {
  PerigeeShift<Real> step;
  PerigeeShift<Real> turn;
  PerigeeShift<Real> bend;
};

template <class Real>
PIXELTRACK_HD PerigeeShifts<Real> perigee_shifts(const Circle<Real>& circle) {
  const Approach<Real> perigee = approach_to_origin(circle);
  const Real ratio = perigee.radius_ratio;
  return {{-square(circle.curvature) * perigee.advance * ratio, -perigee.cos},
          {perigee.cos * ratio, -perigee.advance},
          {-perigee.advance * ratio, square(perigee.advance) / (1.F + perigee.cos)}};
}

}  // namespace pixeltrack
