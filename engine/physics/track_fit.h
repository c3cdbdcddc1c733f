// The broken-line fit of a helix: one fit across a reference helix in s-z, and one in x-y (docs/method.md).
#pragma once

#include <array>

#include "engine/model/reconstruction_settings.h"
#include "engine/physics/broken_line.h"
#include "engine/physics/circle.h"
#include "engine/physics/functions.h"
#include "engine/physics/scattering.h"

namespace pixeltrack {

template <class Real>
struct FitHit {
  XY<Real> xy;
  Real z;
  Real var_x;  ///< along the module's axes
  Real var_y;
  std::array<Real, 3> x_axis;
  std::array<Real, 3> y_axis;
};

/// The track in x-y.
template <class Real>
struct TransverseFit {
  Real phi;
  Real tip;
  Real q_over_pt;
  std::array<Real, 6> covariance;  ///< upper triangle, row by row
  Real chi2;
};

/// The track in s-z.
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

template <class Real, int N>
class HelixFitter {
 public:
  PIXELTRACK_HD HelixFitter(const std::array<FitHit<Real>, N>& hits, const ReconstructionSettings& settings)
      : hits_(hits), field_(settings.field) {
    follow_reference_circle();
    secant2_ = 1.F + square(slope_);
    cos_ = 1.F / sqrt(secant2_);
    const Real pt = field_ / curvature_;

    PIXELTRACK_UNROLL
    for (int i = 0; i < N; ++i) path_[i] = cos_ * (arc_[i] + slope_ * hits[i].z);
    PIXELTRACK_UNROLL
    for (int i = 0; i < N - 1; ++i)
      scattering_[i] = assumed_scattering(path_[i + 1] - path_[i], pt, secant2_, settings.fit);
  }

  PIXELTRACK_HD TrackFit<Real> fit() const { return {fit_transverse(), fit_longitudinal()}; }

 private:
  /// Finds the arc lengths, normals and residuals on the circle through the first, middle and last hit.
  PIXELTRACK_HD void follow_reference_circle() {
    constexpr float kMinCurvature = 1e-9F;  // keeps three hits in a line from dividing by zero
    Circle<Real> circle = circle_through(hits_[0].xy, hits_[N / 2].xy, hits_[N - 1].xy);
    const Mask<Real> anticlockwise = circle.curvature < 0.F;
    curvature_ = max(Real(kMinCurvature), abs(circle.curvature));
    circle.curvature = negate_if(anticlockwise, curvature_);
    negative_ = cross(hits_[1].xy - hits_[0].xy, hits_[N - 1].xy - hits_[N - 2].xy) > 0.F;

    std::array<Approach<Real>, N> at;
    at[0] = {Real(0.F), Real(1.F), Real(0.F), Real(1.F)};
    PIXELTRACK_UNROLL
    for (int i = 1; i < N; ++i) at[i] = approach(circle, hits_[i].xy);
    const Approach<Real> perigee = approach_to_origin(circle);
    const Real signed_radius = negate_if(negative_, 1.F / curvature_);
    PIXELTRACK_UNROLL
    for (int i = 0; i < N; ++i) {
      arc_[i] = signed_radius * clockwise_angle(perigee, at[i], circle.curvature);
      outward_[i] = negate_if(anticlockwise, Real(1.F)) * left_of(direction_at(circle, at[i]));
      residual_[i] = i == N / 2 || i == N - 1 ? Real(0.F) : negate_if(anticlockwise, at[i].offset);
    }
    slope_ = (hits_[N - 1].z - hits_[0].z) / (signed_radius * clockwise_angle(at[0], at[N - 1], circle.curvature));
  }

  static PIXELTRACK_HD Real clockwise_angle(const Approach<Real>& from, const Approach<Real>& to, Real curvature) {
    return arc_tangent(curvature * (to.advance * from.cos - to.cos * from.advance),
                       to.cos * from.cos + square(curvature) * to.advance * from.advance);
  }

  static PIXELTRACK_HD Real variance_along(const FitHit<Real>& hit, XY<Real> xy, Real z) {
    return hit.var_x * square(xy.x * hit.x_axis[0] + xy.y * hit.x_axis[1] + z * hit.x_axis[2]) +
           hit.var_y * square(xy.x * hit.y_axis[0] + xy.y * hit.y_axis[1] + z * hit.y_axis[2]);
  }

  PIXELTRACK_HD LongitudinalFit<Real> fit_longitudinal() const {
    LinePoints<Real, N> points;
    PIXELTRACK_UNROLL
    for (int i = 0; i < N; ++i) {
      points.s[i] = path_[i];
      points.y[i] = cos_ * (hits_[i].z - slope_ * arc_[i]);
      // The clockwise tangent, for either charge, as pixeltrack-standalone has it.
      points.variance[i] = variance_along(hits_[i], (cos_ * slope_) * left_of(outward_[i]), cos_);
    }
    PIXELTRACK_UNROLL
    for (int k = 0; k < N - 2; ++k) points.kink_variance[k] = scattering_[k] + scattering_[k + 1];
    const FirstSegment<Real> segment = BrokenLine<Real, N>(points).fit_straight();

    const Real per_step = 1.F / (path_[1] - path_[0]);
    const Real tilt = (segment.u1 - segment.u0) * per_step;
    const Real tilt_variance = covariance(segment, -per_step, per_step, -per_step, per_step) + scattering_[0];
    const Real tilt_with_u0 = (segment.cov01 - segment.var0) * per_step;

    const Real unturn = 1.F / (1.F - slope_ * tilt);
    const Real cot_by_tilt = secant2_ * square(unturn);
    const Real zip_by_u0 = unturn / cos_;
    const Real zip_by_tilt = (slope_ * segment.u0 - path_[0]) * zip_by_u0 * unturn;
    const Real zip_with_tilt = zip_by_tilt * tilt_variance + zip_by_u0 * tilt_with_u0;
    const Real zip_with_u0 = zip_by_tilt * tilt_with_u0 + zip_by_u0 * segment.var0;
    return {(slope_ + tilt) * unturn,
            (segment.u0 - tilt * path_[0]) * zip_by_u0,
            {square(cot_by_tilt) * tilt_variance, cot_by_tilt * zip_with_tilt,
             zip_by_tilt * zip_with_tilt + zip_by_u0 * zip_with_u0},
            segment.chi2};
  }

  PIXELTRACK_HD TransverseFit<Real> fit_transverse() const {
    LinePoints<Real, N> points;
    PIXELTRACK_UNROLL
    for (int i = 0; i < N; ++i) {
      points.s[i] = arc_[i];
      points.y[i] = residual_[i];
      points.variance[i] = variance_along(hits_[i], outward_[i], Real(0.F));
    }
    PIXELTRACK_UNROLL
    for (int k = 0; k < N - 2; ++k) points.kink_variance[k] = (scattering_[k] + scattering_[k + 1]) * secant2_;
    const CurvedSegment<Real> segment = BrokenLine<Real, N>(points).fit_curved();

    const XY<Real> p0 = hits_[0].xy + (segment.straight.u0 - residual_[0]) * outward_[0];
    const XY<Real> p1 = hits_[1].xy + (segment.straight.u1 - residual_[1]) * outward_[1];
    const Real chord2 = dot(p1 - p0, p1 - p0);
    const Real chord = sqrt(chord2);
    const XY<Real> along = (1.F / chord) * (p1 - p0);
    const Real sagitta = 0.25F * curvature_ * chord2 / (1.F + sqrt(1.F - 0.25F * square(curvature_) * chord2));
    const Circle<Real> track = {Real(0.5F) * (p0 + p1) + negate_if(negative_, sagitta) * left_of(along), along,
                                negate_if(negative_, curvature_ + segment.curvature)};

    const Approach<Real> perigee = approach_to_origin(track);
    const XY<Real> direction = direction_at(track, perigee);
    return {arc_tangent(direction.y, direction.x), perigee.offset, track.curvature / field_,
            transverse_covariance(segment, Circle<Real>{p0, along, track.curvature}, chord), segment.straight.chi2};
  }

  /// How (phi, tip) change with one of the causes of error.
  struct Shift {
    Real phi;
    Real tip;
  };

  /// Propagates through the circle that passes both ends of the first segment. `first` starts along its chord.
  PIXELTRACK_HD std::array<Real, 6> transverse_covariance(const CurvedSegment<Real>& segment, const Circle<Real>& first,
                                                          Real chord) const {
    const Real kappa = first.curvature;
    const Real half_sin = 0.5F * kappa * chord;
    const Real half_cos = sqrt(1.F - square(half_sin));
    const Circle<Real> circle = {first.start, turned(first.direction, half_cos, -half_sin), kappa};
    const Approach<Real> perigee = approach_to_origin(circle);

    // The effect of a step to the left, a turn to the left and more curvature, all at the first hit.
    const Real ratio = perigee.radius_ratio;
    const Shift by_step = {-square(kappa) * perigee.advance * ratio, -perigee.cos};
    const Shift by_turn = {perigee.cos * ratio, -perigee.advance};
    const Shift by_bend = {-perigee.advance * ratio, square(perigee.advance) / (1.F + perigee.cos)};

    // Each of those needs the turn that still reaches the second hit.
    const Real turn_per_step = 1.F / (chord * half_cos);
    const Real step0 = cross(circle.direction, outward_[0]);
    const Real step1 = cross(turned(first.direction, half_cos, half_sin), outward_[1]);
    const Shift by_u0 = mix(step0, by_step, step0 * (2.F * square(half_sin) - 1.F) * turn_per_step, by_turn);
    const Shift by_u1 = {step1 * turn_per_step * by_turn.phi, step1 * turn_per_step * by_turn.tip};
    const Real charge = negate_if(negative_, Real(1.F));
    const Shift by_curvature_alone = mix(charge, by_bend, charge * 0.5F * square(chord) * turn_per_step, by_turn);
    const Shift by_curvature =
        mix(Real(1.F), by_curvature_alone, Real(1.F), mix(segment.u0_slope, by_u0, segment.u1_slope, by_u1));

    const FirstSegment<Real>& offsets = segment.straight;
    const Real bend = segment.curvature_variance;
    const Real turn = secant2_ * scattering_[0];
    const Real per_field = charge / field_;
    return {covariance(offsets, by_u0.phi, by_u1.phi, by_u0.phi, by_u1.phi) + square(by_curvature.phi) * bend +
                square(by_turn.phi) * turn,
            covariance(offsets, by_u0.phi, by_u1.phi, by_u0.tip, by_u1.tip) +
                by_curvature.phi * by_curvature.tip * bend + by_turn.phi * by_turn.tip * turn,
            by_curvature.phi * bend * per_field,
            covariance(offsets, by_u0.tip, by_u1.tip, by_u0.tip, by_u1.tip) + square(by_curvature.tip) * bend +
                square(by_turn.tip) * turn,
            by_curvature.tip * bend * per_field,
            bend * square(per_field)};
  }

  static PIXELTRACK_HD Shift mix(Real of_a, const Shift& a, Real of_b, const Shift& b) {
    return {of_a * a.phi + of_b * b.phi, of_a * a.tip + of_b * b.tip};
  }

  const std::array<FitHit<Real>, N>& hits_;
  float field_;

  Real curvature_;                      ///< of the reference circle, without sign
  Mask<Real> negative_;                 ///< the charge
  Real slope_;                          ///< dz/ds of the reference helix
  Real secant2_;                        ///< 1 + slope^2
  Real cos_;                            ///< of the dip angle
  std::array<Real, N> arc_;             ///< from the perigee, in x-y
  std::array<Real, N> path_;            ///< along the helix, up to a constant
  std::array<XY<Real>, N> outward_;     ///< unit vectors from the circle's centre
  std::array<Real, N> residual_;        ///< along those
  std::array<Real, N - 1> scattering_;  ///< variance of the angle gained between one hit and the next
};

/// The hits go from the inside out. N is 3, 4 or 5.
template <int N, class Real>
PIXELTRACK_HD TrackFit<Real> fit_track(const std::array<FitHit<Real>, std::size_t{N}>& hits,
                                       const ReconstructionSettings& settings) {
  return HelixFitter<Real, N>(hits, settings).fit();
}

}  // namespace pixeltrack
