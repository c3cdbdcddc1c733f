// Both fits of docs/method.md in double precision, by the textbook's means: circles by centre and radius, normal
// equations, and numerical derivatives. It takes a track's hits, and gives its state, covariance and chi2.
#include <Eigen/Core>
#include <Eigen/Geometry>
#include <Eigen/LU>

#include <cmath>
#include <complex>
#include <functional>
#include <numbers>

#include "tests/reference/reference.h"

namespace pixeltrack::reference {
namespace {

using Eigen::MatrixXd;
using Eigen::Vector2d;
using Eigen::Vector3d;
using Eigen::VectorXd;

double cross(const Vector2d& a, const Vector2d& b) {
  return a.x() * b.y() - a.y() * b.x();
}
double angle(const Vector2d& from, const Vector2d& to) {
  return std::atan2(cross(from, to), from.dot(to));
}
Vector2d left_of(const Vector2d& a) {
  return {-a.y(), a.x()};
}

struct Solution {
  VectorXd values;
  MatrixXd covariance;
  double chi2;
};

Solution solve(const MatrixXd& design, const VectorXd& target, const MatrixXd& weights) {
  const MatrixXd weighted = design.transpose().lazyProduct(weights);
  const MatrixXd covariance = MatrixXd(weighted.lazyProduct(design)).inverse();
  const VectorXd values = covariance.lazyProduct(VectorXd(weighted.lazyProduct(target)));
  const VectorXd residuals = design.lazyProduct(values) - target;
  return {values, covariance, residuals.dot(weights.lazyProduct(residuals))};
}

/// The unknowns are the offsets, and then the change of curvature if `curved`.
Solution solve_broken_line(const VectorXd& s, const VectorXd& measured, const VectorXd& variance,
                           const VectorXd& kink_variance, bool curved) {
  const Eigen::Index n = s.size();
  MatrixXd design = MatrixXd::Zero(2 * n - 2, curved ? n + 1 : n);
  VectorXd target = VectorXd::Zero(2 * n - 2);
  for (int i = 0; i < n; ++i) {
    design(i, i) = 1 / std::sqrt(variance[i]);
    target[i] = measured[i] * design(i, i);
  }
  for (int i = 1; i < n - 1; ++i) {
    auto kink = design.row(n + i - 1);
    kink[i - 1] = 1 / (s[i] - s[i - 1]);
    kink[i + 1] = 1 / (s[i + 1] - s[i]);
    kink[i] = -kink[i - 1] - kink[i + 1];
    if (curved) kink[n] = (s[i + 1] - s[i - 1]) / 2;
    kink /= std::sqrt(kink_variance[i]);
  }
  return solve(design, target, MatrixXd::Identity(2 * n - 2, 2 * n - 2));
}

void set_covariance(const MatrixXd& block, int first, Fit& fit) {
  for (int i = 0; i < block.rows(); ++i) {
    for (int j = 0; j < block.rows(); ++j) fit.covariance[first + i][first + j] = block(i, j);
  }
}

/// Adds J C J' to the block of the fit's covariance that starts at `first`, with J by central differences.
template <class Function>
void propagate(Function function, const VectorXd& at, const MatrixXd& covariance, int first, Fit& fit) {
  MatrixXd jacobian(function(at).size(), at.size());
  for (int i = 0; i < at.size(); ++i) {
    VectorXd step = VectorXd::Zero(at.size());
    step[i] = 0.01 * std::sqrt(covariance(i, i));
    VectorXd change = function(at + step) - function(at - step);
    if (first == 0) change[0] = std::remainder(change[0], 2 * std::numbers::pi);
    jacobian.col(i) = change / (2 * step[i]);
  }
  set_covariance(MatrixXd(jacobian.lazyProduct(covariance)).lazyProduct(jacobian.transpose()), first, fit);
}

class Fitter {
 public:
  /// `material` is by hit, and is used only with `fit.layer_material`.
  Fitter(std::span<const Hit> hits, const std::vector<double>& material, const Conditions& conditions,
         const ReconstructionSettings& settings)
      : hits_(hits), conditions_(conditions), settings_(settings), n_(hits.size()), s_(n_), path_(n_), kinks_(n_) {
    const auto off_centre = [&](int i) { return (xy(i) - (xy(0) + xy(n_ - 1)) / 2).norm(); };
    const bool earlier = settings.fit.central_reference && n_ > 3 && off_centre(n_ / 2) >= off_centre(n_ / 2 - 1);
    const Vector2d b = xy(earlier ? n_ / 2 - 1 : n_ / 2) - xy(0);
    const Vector2d c = xy(n_ - 1) - xy(0);
    centre_ = xy(0) + left_of(c.squaredNorm() * b - b.squaredNorm() * c) / (2 * cross(b, c));
    radius_ = rho(0).norm();
    q_ = cross(b, c) > 0 ? -1 : 1;
    m_ = -q_ * (hits[n_ - 1].z - hits[0].z) / (radius_ * angle(rho(0), rho(n_ - 1)));
    c_ = 1 / std::sqrt(1 + m_ * m_);
    for (int i = 0; i < n_; ++i) {
      s_[i] = q_ * radius_ * angle(rho(i), -centre_);
      path_[i] = c_ * (s_[i] + m_ * hits[i].z);
    }
    kinks_.setZero();
    for (int i = 0; i < n_ - 1; ++i) {
      kinks_[i] = settings.fit.layer_material > 0 ? highland(material[i] / cos_of_incidence(i))
                                                  : scattering(i) + (i > 0 ? scattering(i - 1) : 0);
    }
  }

  Fit run() const {
    Fit fit;
    if (is_riemann()) {
      fit_straight_line(fit);
      fit_plane(fit);
    } else {
      fit_broken_line(fit);
      fit_broken_circle(fit);
    }
    fit.chi2 /= 2 * n_ - 5;
    return fit;
  }

 private:
  bool is_riemann() const { return settings_.fit.method == FitMethod::kRiemann; }
  Vector2d xy(int i) const { return {hits_[i].x, hits_[i].y}; }
  Vector2d rho(int i) const { return xy(i) - centre_; }
  Vector2d tangent(int i) const { return -q_ * left_of(rho(i).normalized()); }

  /// The variance of the angle that the track gains between hit i and the next.
  double scattering(int i) const {
    return highland(std::abs(path_[i + 1] - path_[i]) * settings_.fit.inverse_radiation_length);
  }

  double cos_of_incidence(int i) const {
    const Module& module = conditions_.detector.modules[hits_[i].module];
    const Vector3d normal =
        Eigen::Vector3f(module.x_axis.data()).cross(Eigen::Vector3f(module.y_axis.data())).cast<double>();
    return std::max(c_ * std::abs(normal.dot(Vector3d(tangent(i).x(), tangent(i).y(), m_))), 0.02);
  }

  /// For `x` radiation lengths.
  double highland(double x) const {
    const FitSettings& fit = settings_.fit;
    const double pt = std::min<double>(fit.scattering_max_pt, settings_.field * radius_);
    return fit.scattering_scale * x *
           std::pow(fit.scattering_momentum * (1 + fit.scattering_log_factor * std::log(x)) * c_ / pt, 2);
  }

  double variance_along(int i, const Vector3d& direction) const {
    const Module& module = conditions_.detector.modules[hits_[i].module];
    const auto share = [&](const std::array<float, 3>& axis) {
      return std::pow(Eigen::Vector3f(axis.data()).cast<double>().dot(direction), 2);
    };
    return hits_[i].var_x * share(module.x_axis) + hits_[i].var_y * share(module.y_axis);
  }

  void fit_broken_line(Fit& fit) const {
    VectorXd across(n_);
    VectorXd variance(n_);
    for (int i = 0; i < n_; ++i) {
      const Vector2d along = settings_.fit.true_tangent ? tangent(i) : Vector2d(-left_of(rho(i).normalized()));
      across[i] = c_ * (hits_[i].z - m_ * s_[i]);
      variance[i] = variance_along(i, c_ * Vector3d(-m_ * along.x(), -m_ * along.y(), 1));
    }
    const Solution line = solve_broken_line(path_, across, variance, kinks_, false);
    // The causes of error are the two offsets and the scattering before the first hit.
    const auto state = [&](const VectorXd& causes) -> VectorXd {
      const double g = (causes[1] - causes[0]) / (path_[1] - path_[0]) + causes[2];
      return Vector2d((m_ + g) / (1 - m_ * g), (causes[0] - g * path_[0]) / (c_ * (1 - m_ * g)));
    };
    const VectorXd causes = Vector3d(line.values[0], line.values[1], 0);
    MatrixXd covariance = MatrixXd::Zero(3, 3);
    covariance.topLeftCorner(2, 2) = line.covariance.topLeftCorner(2, 2);
    covariance(2, 2) = kinks_[0];
    fit.state[3] = state(causes)[0];
    fit.state[4] = state(causes)[1];
    propagate(state, causes, covariance, 3, fit);
    fit.chi2 += line.chi2;
  }

  /// phi, tip and charge / pT.
  VectorXd at_perigee(const Vector2d& point, double direction, double kappa) const {
    const Vector2d centre = point - Vector2d(-std::sin(direction), std::cos(direction)) / kappa;
    const Vector2d left = -std::copysign(1., kappa) * centre.normalized();
    return Vector3d(std::atan2(-left.x(), left.y()), -(centre + left / kappa).dot(left), kappa / settings_.field);
  }

  void fit_broken_circle(Fit& fit) const {
    VectorXd outside(n_);
    VectorXd variance(n_);
    for (int i = 0; i < n_; ++i) {
      outside[i] = rho(i).norm() - radius_;
      variance[i] = variance_along(i, Vector3d(rho(i).x(), rho(i).y(), 0).normalized());
    }
    const Solution circle = solve_broken_line(s_, outside, variance, kinks_ / (c_ * c_), true);
    const auto moved = [&](int i, double u) -> Vector2d { return centre_ + (radius_ + u) * rho(i).normalized(); };
    const auto kappa = [&](double change) { return q_ * (1 / radius_ + change); };

    const Vector2d chord = moved(1, circle.values[1]) - moved(0, circle.values[0]);
    const double sagitta = radius_ - std::sqrt(radius_ * radius_ - chord.squaredNorm() / 4);
    const VectorXd state =
        at_perigee(moved(0, circle.values[0]) + chord / 2 + q_ * sagitta * left_of(chord.normalized()),
                   std::atan2(chord.y(), chord.x()), kappa(circle.values[n_]));
    for (int i = 0; i < 3; ++i) fit.state[i] = state[i];

    const auto through_both = [&](const VectorXd& causes) {
      const Vector2d step = moved(1, causes[1]) - moved(0, causes[0]);
      const double direction = std::atan2(step.y(), step.x()) + std::asin(kappa(causes[2]) * step.norm() / 2);
      return at_perigee(moved(0, causes[0]), direction + causes[3], kappa(causes[2]));
    };
    const std::array<int, 3> used = {0, 1, n_};
    VectorXd causes = VectorXd::Zero(4);
    MatrixXd covariance = MatrixXd::Zero(4, 4);
    for (int i = 0; i < 3; ++i) {
      causes[i] = circle.values[used[i]];
      for (int j = 0; j < 3; ++j) covariance(i, j) = circle.covariance(used[i], used[j]);
    }
    covariance(3, 3) = kinks_[0] / (c_ * c_);
    propagate(through_both, causes, covariance, 0, fit);
    fit.chi2 += circle.chi2;
  }

  /// The inverse covariance of the hits. `lever` says how far a kink moves the track after a given arc.
  MatrixXd weights(const std::function<Vector3d(int)>& measured_along,
                   const std::function<double(double)>& lever) const {
    MatrixXd covariance = MatrixXd::Zero(n_, n_);
    for (int i = 0; i < n_; ++i) {
      covariance(i, i) = variance_along(i, measured_along(i));
      for (int j = 0; j < n_; ++j) {
        for (int k = 1; k < std::min(i, j); ++k)
          covariance(i, j) += kinks_[k] * lever(s_[i] - s_[k]) * lever(s_[j] - s_[k]);
      }
    }
    return covariance.inverse();
  }

  void fit_straight_line(Fit& fit) const {
    MatrixXd design = MatrixXd::Ones(n_, 2);
    VectorXd z(n_);
    for (int i = 0; i < n_; ++i) {
      design(i, 0) = s_[i];
      z[i] = hits_[i].z;
    }
    const auto across = [&](int i) { return Vector3d(-m_ * tangent(i).x(), -m_ * tangent(i).y(), 1); };
    const Solution line = solve(design, z, weights(across, [&](double arc) { return arc / (c_ * c_); }));
    const VectorXd by_first_kink = Vector2d(1, -s_[0]) / (c_ * c_);
    fit.state[3] = line.values[0];
    fit.state[4] = line.values[1];
    set_covariance(line.covariance + kinks_[0] * by_first_kink.lazyProduct(by_first_kink.transpose()), 3, fit);
    fit.chi2 += line.chi2;
  }

  /// The plane is y = a + b x + c (x^2 + y^2), with x along the reference at the first hit.
  void fit_plane(Fit& fit) const {
    MatrixXd design = MatrixXd::Ones(n_, 3);
    VectorXd y(n_);
    for (int i = 0; i < n_; ++i) {
      design(i, 1) = tangent(0).dot(xy(i) - xy(0));
      design(i, 2) = (xy(i) - xy(0)).squaredNorm();
      y[i] = cross(tangent(0), xy(i) - xy(0));
    }
    const auto across = [&](int i) { return Vector3d(-tangent(i).y(), tangent(i).x(), 0); };
    const Solution plane =
        solve(design, y, weights(across, [&](double arc) { return radius_ * std::sin(arc / radius_) / c_; }));
    // The causes of error are the plane and the scattering at the first hit.
    const auto state = [&](const VectorXd& causes) {
      const Vector2d to_centre = (left_of(tangent(0)) - causes[1] * tangent(0)) / (2 * causes[2]);
      const double radius = std::sqrt(to_centre.squaredNorm() - causes[0] / causes[2]);
      const double kappa = -std::copysign(1 / radius, causes[2]);
      const Vector2d ahead = kappa * left_of(to_centre);
      return at_perigee(xy(0) + to_centre - radius * to_centre.normalized(),
                        std::atan2(ahead.y(), ahead.x()) + causes[3], kappa);
    };
    VectorXd causes = VectorXd::Zero(4);
    MatrixXd covariance = MatrixXd::Zero(4, 4);
    causes.head(3) = plane.values;
    covariance.topLeftCorner(3, 3) = plane.covariance;
    covariance(3, 3) = kinks_[0] / (c_ * c_);
    for (int i = 0; i < 3; ++i) fit.state[i] = state(causes)[i];
    propagate(state, causes, covariance, 0, fit);
    fit.chi2 += plane.chi2;
  }

  std::span<const Hit> hits_;
  const Conditions& conditions_;
  const ReconstructionSettings& settings_;
  int n_;
  Vector2d centre_;
  double radius_;
  double q_;  ///< 1 if the reference circle runs clockwise, and otherwise -1
  double m_;  ///< the reference's slope dz/ds
  double c_;  ///< the cosine of its dip angle
  // These are by hit.
  VectorXd s_;      ///< the arc length in x-y from the perigee
  VectorXd path_;   ///< the length along the helix
  VectorXd kinks_;  ///< the variance of the scattering angle
};

/// Moves the hits to where a uniform field would have put them.
void straighten(std::vector<Hit>& hits, const MethodSettings& settings) {
  const auto xy = [](const Hit& hit) { return std::complex<double>(hit.x, hit.y); };
  const auto mean_field = [&](const Hit& hit) {
    return 1 + settings.field_z2 * std::pow(hit.z, 2) / 3 + settings.field_z4 * std::pow(hit.z, 4) / 5;
  };
  const auto lever = [&](const Hit& hit) { return std::abs(xy(hit)) * mean_field(hit); };
  const double rate = std::arg(xy(hits.back()) / xy(hits.front())) / (lever(hits.back()) - lever(hits.front()));
  for (Hit& hit : hits) {
    const std::complex<double> moved = xy(hit) * std::polar(1., rate * (std::abs(xy(hit)) - lever(hit)));
    hit.x = static_cast<float>(moved.real());
    hit.y = static_cast<float>(moved.imag());
  }
}

}  // namespace

Fit fit_track(std::span<const Hit> hits, const Conditions& conditions, const ReconstructionSettings& settings) {
  const int count = static_cast<int>(hits.size());
  const int fitted = std::min(count, settings.fit.max_hits);
  std::vector<Hit> chosen;
  std::vector<double> material;
  for (int i = 0; i < count; ++i) {
    const int k = static_cast<int>(chosen.size());
    const double spread_place = k == fitted - 1 ? count - 1 : std::round(1. * k * count / fitted);
    if (k < fitted && (!settings.fit.spread_hits || i == spread_place)) {
      chosen.push_back(hits[i]);
      material.push_back(0);
    }
    material.back() += material_of(layer_of(hits[i].module, conditions.detector), settings);
  }
  if (settings.field_varies()) straighten(chosen, settings);
  return Fitter(chosen, material, conditions, settings).run();
}

}  // namespace pixeltrack::reference
