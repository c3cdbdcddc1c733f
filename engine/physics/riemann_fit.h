// The Riemann fit of a helix (after Strandlie and Wroldsen, CHEP 2000). It takes a track's hits, and gives the five
// parameters at the closest approach to the beam, with their covariance and chi2.
//
// Lifted onto the paraboloid w = x^2 + y^2, the points of a circle lie in a plane. So the fit is that of a plane, and
// then that of a straight line in the arc length s and z.
//
// Here the origin is the first hit, with x along the reference circle and y to its left. No track's plane is then
// parallel to y, so y can be fitted linearly, and the usual eigenvector is not needed. Only the small difference from
// the reference's own plane is fitted, so single precision is enough.
#pragma once

#include <array>

#include "engine/physics/least_squares.h"
#include "engine/physics/reference_helix.h"

namespace pixeltrack {

template <class Real, int N>
class RiemannFitter {
 public:
  PIXELTRACK_HD RiemannFitter(const std::array<FitHit<Real>, N>& hits, const MethodSettings& settings)
      : hits_(hits), field_(settings.field), helix_(hits, settings) {}

  PIXELTRACK_HD TrackFit<Real> fit() const { return {fit_transverse(), fit_longitudinal()}; }

 private:
  using ByHit = std::array<Real, N>;

  /// The inverse covariance of the hits, from their own errors and from scattering.
  ///
  /// A kink at hit k moves each later hit i by its angle times `lever(k, i)`. A kink at the first hit moves the others
  /// as another track would, so it changes no weight, and is added to the fit's covariance instead.
  template <class Lever>
  PIXELTRACK_HD Weights<Real, N> weigh(const ByHit& hit_variance, Lever lever) const {
    Weights<Real, N> weights;
    weights.factorise([&](int row, int column) PIXELTRACK_LAMBDA {
      Real sum = row == column ? hit_variance[row] : Real(0.F);
      PIXELTRACK_UNROLL
      for (int k = 1; k < column; ++k) sum = sum + lever(k, row) * helix_.kink_variance[k] * lever(k, column);
      return sum;
    });
    return weights;
  }

  /// Fits y + curvature w / 2 = step + turn x - bend w / 2, where the curvature is the reference's. The three values
  /// say how far the track is shifted, turned and bent against the reference at the first hit.
  PIXELTRACK_HD LinearFit<Real, 3> fit_plane() const {
    const Circle<Real>& circle = helix_.circle;
    std::array<ByHit, 3> terms;
    ByHit measured;
    ByHit variance;
    PIXELTRACK_UNROLL
    for (int i = 0; i < N; ++i) {
      const XY<Real> from_first = hits_[i].xy - circle.start;
      terms[0][i] = 1.F;
      terms[1][i] = dot(circle.direction, from_first);
      terms[2][i] = -0.5F * dot(from_first, from_first);
      measured[i] = 0.5F * scaled_power(circle, from_first);
      variance[i] = variance_along(hits_[i], left_of(helix_.direction(i)), Real(0.F));
    }
    const Real secant = helix_.secant2 * helix_.cos;
    const auto lever = [&](int k, int i)
                           PIXELTRACK_LAMBDA { return secant * advance_between(helix_.at[k], helix_.at[i]); };
    return fit_linear<3>(terms, measured, weigh(variance, lever));
  }

  PIXELTRACK_HD TransverseFit<Real> fit_transverse() const {
    const LinearFit<Real, 3> plane = fit_plane();
    const Real step = plane.values[0];
    const Real turn = plane.values[1];
    const Real bent = helix_.circle.curvature + plane.values[2];

    // The plane cuts a circle out of the paraboloid. `track` is that circle, started nearest to the first hit.
    const Real slant2 = 1.F + square(turn);
    const Real slant = sqrt(slant2);
    const Real norm = sqrt(slant2 + 2.F * bent * step);
    const XY<Real> direction = (1.F / slant) * turned(helix_.circle.direction, Real(1.F), -turn);
    const Circle<Real> track = {helix_.circle.start + (2.F * step / (norm + slant)) * left_of(direction), direction,
                                bent / norm};

    // The derivatives of the track's parameters by step, turn and bend. They leave out terms of the order of
    // step * curvature, which are tiny.
    using Derivatives = std::array<Real, 3>;
    const PerigeeShifts<Real> by = perigee_shifts(track);
    const Real per_norm = 1.F / norm;
    const Real per_norm2 = square(per_norm);
    const Derivatives kappa = {-square(track.curvature) * per_norm, -track.curvature * turn * per_norm2, per_norm};
    Derivatives phi = {by.step.phi * per_norm, by.turn.phi * per_norm2, Real(0.F)};
    Derivatives tip = {by.step.tip * per_norm, by.turn.tip * per_norm2, Real(0.F)};
    add_multiple(phi, by.bend.phi, kappa);
    add_multiple(tip, by.bend.tip, kappa);
    const Real first_kink = helix_.secant2 * helix_.kink_variance[0];
    return at_perigee(
        track, field_,
        {plane.covariance(phi, phi) + square(by.turn.phi) * first_kink,
         plane.covariance(phi, tip) + by.turn.phi * by.turn.tip * first_kink, plane.covariance(phi, kappa) / field_,
         plane.covariance(tip, tip) + square(by.turn.tip) * first_kink, plane.covariance(tip, kappa) / field_,
         plane.covariance(kappa, kappa) / square(field_)},
        plane.chi2);
  }

  /// Fits two values: how far the track lies above the reference at the first hit, and how much steeper it is.
  PIXELTRACK_HD LongitudinalFit<Real> fit_longitudinal() const {
    std::array<ByHit, 2> terms;
    ByHit measured;
    ByHit variance;
    PIXELTRACK_UNROLL
    for (int i = 0; i < N; ++i) {
      terms[0][i] = 1.F;
      terms[1][i] = helix_.arc[i] - helix_.arc[0];
      measured[i] = (hits_[i].z - hits_[0].z) - helix_.slope * terms[1][i];
      variance[i] = variance_along(hits_[i], -helix_.slope * helix_.direction(i), Real(1.F));
    }
    const auto lever = [&](int k, int i) PIXELTRACK_LAMBDA { return helix_.secant2 * (helix_.arc[i] - helix_.arc[k]); };
    const LinearFit<Real, 2> line = fit_linear<2>(terms, measured, weigh(variance, lever));

    using Derivatives = std::array<Real, 2>;
    const Derivatives cot = {Real(0.F), Real(1.F)};
    const Derivatives zip = {Real(1.F), -helix_.arc[0]};
    const auto covariance = [&](const Derivatives& a, const Derivatives& b) PIXELTRACK_LAMBDA {
      return line.covariance(a, b) + a[1] * (square(helix_.secant2) * helix_.kink_variance[0]) * b[1];
    };
    const Real cot_theta = helix_.slope + line.values[1];
    return {cot_theta,
            hits_[0].z + (line.values[0] - cot_theta * helix_.arc[0]),
            {covariance(cot, cot), covariance(cot, zip), covariance(zip, zip)},
            line.chi2};
  }

  const std::array<FitHit<Real>, N>& hits_;
  float field_;
  ReferenceHelix<Real, N> helix_;
};

}  // namespace pixeltrack
