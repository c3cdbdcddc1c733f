// A line that may break at each inner point (Blobel, NIM A 566 (2006) 14).
//
// It finds the offsets u that minimise  sum (y - u)^2 / variance + sum kink^2 / kink_variance.  With D the map from
// offsets to kinks and C the points' covariance, that needs only G = kink_variance + D C D', which has N - 2 rows.
// Unlike the normal equations in u, G stays well conditioned for a stiff track.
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

/// The line's first two offsets, which are all that the track's parameters need.
template <class Real>
struct FirstSegment {
  Real u0;
  Real u1;
  Real var0;
  Real cov01;
  Real var1;
  Real chi2;
};

/// With a curvature, which adds curvature * (s[i + 1] - s[i - 1]) / 2 to kink i. The covariance of `straight` is that
/// at a fixed curvature; the offsets move with the curvature by the two slopes.
template <class Real>
struct CurvedSegment {
  FirstSegment<Real> straight;
  Real curvature;
  Real curvature_variance;
  Real u0_slope;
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
    Kinks lever;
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
  using Row = std::array<Real, 3>;  ///< of D: kink k's derivatives by offsets k to k + 2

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

/// The covariance of two linear functions of the segment's offsets, given by their derivatives.
template <class Real>
PIXELTRACK_HD Real covariance(const FirstSegment<Real>& segment, Real a0, Real a1, Real b0, Real b1) {
  return a0 * (segment.var0 * b0 + segment.cov01 * b1) + a1 * (segment.cov01 * b0 + segment.var1 * b1);
}

}  // namespace pixeltrack
