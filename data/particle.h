// A particle in flight. Lengths are in cm in the detector's frame, and masses and momenta in GeV.
#pragma once

#include <Eigen/Geometry>

#include <array>
#include <cmath>
#include <cstdlib>

#include "data/truth.h"

namespace pixeltrack::sim {

using Vector = Eigen::Vector3d;

inline Vector to_vector(const std::array<float, 3>& values) {
  return {values[0], values[1], values[2]};
}

struct Species {
  int pdg = 0;
  int charge = 0;
  double mass = 0;

  /// Itself for `sign` 1, and its antiparticle for -1.
  constexpr Species conjugated(int sign) const { return {sign * pdg, sign * charge, mass}; }
  bool is_hadron() const { return std::abs(pdg) > 100; }
};

inline constexpr Species kPhoton = {22, 0, 0};
inline constexpr Species kElectron = {11, -1, 0.000511};
inline constexpr Species kMuon = {13, -1, 0.10566};
inline constexpr Species kPion = {211, 1, 0.13957};
inline constexpr Species kKaon = {321, 1, 0.49368};
inline constexpr Species kProton = {2212, 1, 0.93827};

struct Particle {
  Species species;
  Process process = Process::kPrimary;
  Vector position;
  Vector direction;  ///< a unit vector
  double momentum = 0;

  double energy() const { return std::sqrt(momentum * momentum + species.mass * species.mass); }
  double kinetic_energy() const { return energy() - species.mass; }
  double beta() const { return momentum / energy(); }
  double sin_theta() const { return direction.head<2>().norm(); }
  double pt() const { return momentum * sin_theta(); }
};

/// The unit vector at `angle` from the unit vector `axis`, and at `azimuth` around it.
inline Vector deflected(const Vector& axis, double angle, double azimuth) {
  const Vector helper = std::abs(axis.z()) < 0.9 ? Vector::UnitZ() : Vector::UnitX();
  const Vector first = (helper - helper.dot(axis) * axis).normalized();
  const Vector second = axis.cross(first);
  return std::cos(angle) * axis + std::sin(angle) * (std::cos(azimuth) * first + std::sin(azimuth) * second);
}

}  // namespace pixeltrack::sim
