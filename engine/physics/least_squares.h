// Generalised least squares for a few correlated measurements. It takes their covariance and the terms of a linear
// model, and gives the parameters, their errors and the chi2. Every sum has a fixed order, so all devices give the same
// bits.
#pragma once

#include <array>

#include "engine/physics/numbers.h"

namespace pixeltrack {

/// Stands for the inverse of a covariance matrix V. It holds the LDL' factors V = L diag(1 / weight) L', where L is
/// lower triangular with ones on its diagonal.
template <class Real, int N>
class Weights {
 public:
  using Vector = std::array<Real, N>;

  /// `covariance(row, column)` gives V, for column <= row.
  template <class Covariance>
  PIXELTRACK_HD void factorise(Covariance covariance) {
    PIXELTRACK_UNROLL
    for (int row = 0; row < N; ++row) {
      Vector remaining;
      PIXELTRACK_UNROLL
      for (int column = 0; column <= row; ++column) {
        Real sum = covariance(row, column);
        PIXELTRACK_UNROLL
        for (int k = 0; k < column; ++k) sum = sum - remaining[k] * lower_[column][k];
        remaining[column] = sum;
        if (column < row) lower_[row][column] = sum * weight_[column];
      }
      weight_[row] = 1.F / remaining[row];
    }
  }

  /// Multiplies by the inverse of L, which leaves values whose errors are independent.
  PIXELTRACK_HD Vector decorrelate(Vector values) const {
    PIXELTRACK_UNROLL
    for (int row = 1; row < N; ++row) {
      PIXELTRACK_UNROLL
      for (int column = 0; column < row; ++column) values[row] = values[row] - lower_[row][column] * values[column];
    }
    return values;
  }

  /// a' V^-1 b, for decorrelated vectors.
  PIXELTRACK_HD Real product(const Vector& a, const Vector& b) const {
    Real sum = a[0] * weight_[0] * b[0];
    PIXELTRACK_UNROLL
    for (int k = 1; k < N; ++k) sum = sum + a[k] * weight_[k] * b[k];
    return sum;
  }

 private:
  std::array<Vector, N> lower_;
  Vector weight_;
};

template <class Real, int Parameters>
struct LinearFit {
  using Vector = std::array<Real, Parameters>;

  Vector values;
  Real chi2;
  /// The covariance of the values, split into independent causes of error. Cause k has the variance `variances[k]`, and
  /// one unit of it changes the values by `moves[k]`.
  Vector variances;
  std::array<Vector, Parameters> moves;

  /// The covariance of two linear functions of the values. `a` and `b` are their derivatives by the values.
  PIXELTRACK_HD Real covariance(const Vector& a, const Vector& b) const {
    Real sum = 0.F;
    PIXELTRACK_UNROLL
    for (int k = 0; k < Parameters; ++k) sum = sum + effect(k, a) * variances[k] * effect(k, b);
    return sum;
  }

 private:
  /// How much a unit of cause k changes a function. `moves[k]` is 1 at place k and 0 after it, which shortens the sum.
  PIXELTRACK_HD Real effect(int k, const Vector& derivatives) const {
    Real sum = derivatives[k];
    PIXELTRACK_UNROLL
    for (int p = 0; p < k; ++p) sum = sum + derivatives[p] * moves[k][p];
    return sum;
  }
};

template <class Real, std::size_t N>
PIXELTRACK_HD void add_multiple(std::array<Real, N>& to, Real factor, const std::array<Real, N>& values) {
  PIXELTRACK_UNROLL
  for (std::size_t i = 0; i < N; ++i) to[i] = to[i] + factor * values[i];
}

/// Finds the multiples of `terms` whose sum is closest to `measured`. It uses the modified Gram-Schmidt method, which
/// loses half as many digits as the normal equations do.
template <int Parameters, class Real, int N>
PIXELTRACK_HD LinearFit<Real, Parameters> fit_linear(
    std::array<typename Weights<Real, N>::Vector, std::size_t{Parameters}> terms,
    const typename Weights<Real, N>::Vector& measured, const Weights<Real, N>& weights) {
  LinearFit<Real, Parameters> fit;
  std::array<Real, N> remaining = weights.decorrelate(measured);
  PIXELTRACK_UNROLL
  for (int k = 0; k < Parameters; ++k) {
    terms[k] = weights.decorrelate(terms[k]);
    PIXELTRACK_UNROLL
    for (int p = 0; p < Parameters; ++p) fit.moves[k][p] = p == k ? 1.F : 0.F;
    PIXELTRACK_UNROLL
    for (int p = 0; p < k; ++p) {
      const Real overlap = weights.product(terms[p], terms[k]) * fit.variances[p];
      add_multiple(terms[k], -overlap, terms[p]);
      add_multiple(fit.moves[k], -overlap, fit.moves[p]);
    }
    fit.variances[k] = 1.F / weights.product(terms[k], terms[k]);
    const Real amount = weights.product(terms[k], remaining) * fit.variances[k];
    add_multiple(remaining, -amount, terms[k]);
    fit.values[k] = amount;
    PIXELTRACK_UNROLL
    for (int p = 0; p < k; ++p) fit.values[p] = fit.values[p] + amount * fit.moves[k][p];
  }
  fit.chi2 = weights.product(remaining, remaining);
  return fit;
}

}  // namespace pixeltrack
