// The energy that a charged particle loses in thin silicon (Particle Data Group, "Passage of particles through
// matter").
#pragma once

#include <algorithm>
#include <cmath>
#include <numbers>

#include "data/random.h"

namespace pixeltrack::sim {

/// The Landau distribution of the energy loss, for one thickness and one speed. Energies are in GeV.
class Ionisation {
 public:
  Ionisation(double length_cm, double beta_gamma) {
    constexpr double kWidthPerCm = 0.1783e-3;
    constexpr double kTwoElectronMasses = 1.022e-3;
    constexpr double kExcitationEnergy = 173e-9;
    constexpr double kPlasmaEnergy = 31.05e-9;
    const double boost2 = beta_gamma * beta_gamma;
    const double beta2 = boost2 / (1 + boost2);
    const double excitation2 = kExcitationEnergy * kExcitationEnergy;
    // The density effect, interpolated smoothly from 0 at low speed to its known limit at high speed.
    const double density_effect = std::log1p(boost2 * kPlasmaEnergy * kPlasmaEnergy / excitation2 / std::numbers::e);
    width_ = kWidthPerCm * length_cm / beta2;
    most_probable_ =
        width_ * (std::log(kTwoElectronMasses * boost2 * width_ / excitation2) + 0.2 - beta2 - density_effect);
  }

  double most_probable() const { return most_probable_; }

  double draw(Random& random) const {
    // The far tail is cut off: it stands for knock-on electrons, which carry their energy out of the sensor.
    constexpr double kMaxLambda = 500;
    return std::max(0., most_probable_ + width_ * (std::min(random.landau(), kMaxLambda) - Random::kLandauMode));
  }

 private:
  double width_ = 0;
  double most_probable_ = 0;
};

}  // namespace pixeltrack::sim
