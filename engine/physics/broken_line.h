// The broken-line fit in one plane (Blobel, NIM A 566 (2006) 14). It takes N measured points, and the variance of the
// kink that scattering may give the track at each inner point. It gives the fitted track's first segment, and the chi2.
//
// The unknowns are the track's offsets u at the points. They minimise
//
//   sum (y - u)^2 / variance + sum kink^2 / kink_variance.
//
// Let D be the matrix that turns offsets into kinks, and C the diagonal covariance of the points. The solution is then
// u = y - C D' G^-1 D y, where G = kink_variance + D C D' has only N - 2 rows. The paper solves the normal equations in
// u instead, but those lose all digits of a float for a stiff track, whose kinks have almost no variance.
#pragma once

#include <array>

#include "engine/physics/least_squares.h"

namespace pixeltrack {

template <class Real, int N>
struct LinePoints {
  std::array<Real, N> s;  ///< along the line
  std::array<Real, N> y;  ///< across it
  std::array<Real, N> variance;
  std::array<Real, N - 2> kink_variance;  ///< at points 1 to N - 2
};

/// The fitted offsets at the first two points, with their covariance. The track's parameters are those of this segment,
/// since the particle has scattered least there.
template <class Real>
struct FirstSegment {
  Real u0;
  Real u1;
  Real var0;
  Real cov01;
  Real var1;
  Real chi2;
};

/// The result of a fit in which the line may also curve. A curvature adds curvature * (s[i + 1] - s[i - 1]) / 2 to the
/// kink at point i.
template <class Real>
struct CurvedSegment {
  FirstSegment<Real> straight;  ///< its covariance is that which remains if the curvature is held fixed
  Real curvature;
  Real curvature_variance;
  Real u0_slope;  ///< the derivative of the offset u0 by the curvature
  Real u1_slope;
};

template <class Real, int N>
class BrokenLine {
 public:
  PIXELTRACK_HD explicit BrokenLine(const LinePoints<Real, N>& points) : points_(points) {
    std::array<Real, N - 1> inverse_step;
    PIXELTRACK_UNROLL
    for (int i = 0; i < N - 1; ++i) inverse_step[i] = 1.F / (points.s[i + 1] - points.s[i]);

    std::array<Row, kKinks> d;
    Kinks measured;
    PIXELTRACK_UNROLL
    for (int k = 0; k < kKinks; ++k) {
      d[k] = {inverse_step[k], -(inverse_step[k] + inverse_step[k + 1]), inverse_step[k + 1]};
      measured[k] = (points.y[k + 2] - points.y[k + 1]) * d[k][2] - (points.y[k + 1] - points.y[k]) * d[k][0];
    }
    weights_.factorise([&](int row, int column) PIXELTRACK_LAMBDA {
      Real sum = column == row ? points.kink_variance[row] : Real(0.F);
      PIXELTRACK_UNROLL
      for (int p = row; p <= column + 2; ++p) sum = sum + d[row][p - row] * d[column][p - column] * points.variance[p];
      return sum;
    });
    measured_ = weights_.decorrelate(measured);
    PIXELTRACK_UNROLL
    for (int point = 0; point < 2; ++point) {
      Kinks column;
      PIXELTRACK_UNROLL
      for (int k = 0; k < kKinks; ++k) column[k] = k <= point ? d[k][point - k] * points.variance[point] : Real(0.F);
      response_[point] = weights_.decorrelate(column);
    }
  }

  PIXELTRACK_HD FirstSegment<Real> fit_straight() const { return solve(measured_); }

  PIXELTRACK_HD CurvedSegment<Real> fit_curved() const {
    Kinks lever;  // how much each kink changes for a unit of curvature
    PIXELTRACK_UNROLL
    for (int k = 0; k < kKinks; ++k) lever[k] = 0.5F * (points_.s[k + 2] - points_.s[k]);
    lever = weights_.decorrelate(lever);
    const Real variance = 1.F / weights_.product(lever, lever);
    const Real curvature = -weights_.product(lever, measured_) * variance;
    Kinks remaining;
    PIXELTRACK_UNROLL
    for (int k = 0; k < kKinks; ++k) remaining[k] = measured_[k] + curvature * lever[k];
    return {solve(remaining), curvature, variance, -weights_.product(response_[0], lever),
            -weights_.product(response_[1], lever)};
  }

 private:
  static constexpr int kKinks = N - 2;
  using Kinks = std::array<Real, kKinks>;
  using Row = std::array<Real, 3>;  ///< row k of D: the derivatives of kink k by the offsets k to k + 2

  PIXELTRACK_HD FirstSegment<Real> solve(const Kinks& kinks) const {
    return {points_.y[0] - weights_.product(response_[0], kinks),
            points_.y[1] - weights_.product(response_[1], kinks),
            points_.variance[0] - weights_.product(response_[0], response_[0]),
            -weights_.product(response_[0], response_[1]),
            points_.variance[1] - weights_.product(response_[1], response_[1]),
            weights_.product(kinks, kinks)};
  }

  const LinePoints<Real, N>& points_;
  Weights<Real, kKinks> weights_;  ///< the inverse of G
  Kinks measured_;                 ///< D y, decorrelated
  std::array<Kinks, 2> response_;  ///< the first two columns of D C, decorrelated
};

/// The covariance of a0 u0 + a1 u1 with b0 u0 + b1 u1.
template <class Real>
PIXELTRACK_HD Real covariance(const FirstSegment<Real>& segment, Real a0, Real a1, Real b0, Real b1) {
  return a0 * (segment.var0 * b0 + segment.cov01 * b1) + a1 * (segment.cov01 * b0 + segment.var1 * b1);
}

}  // namespace pixeltrack
