#include "data/matter.h"

#include <algorithm>

#include "data/ionisation.h"
#include "engine/physics/scattering.h"

namespace pixeltrack::sim {
namespace {

/// In cm. All matter is taken to ionise like silicon of the same number of radiation lengths.
constexpr double kSiliconRadiationLength = 9.37;
/// For a mix of carbon, silicon and copper.
constexpr double kNuclearLengthsPerRadiationLength = 0.3;
constexpr double kMinNuclearMomentum = 0.25;

/// Deflects the particle at random. `variance` is that of the angle projected onto one plane.
void scatter(Particle& particle, double variance, Random& random) {
  const double angle = std::sqrt(random.exponential(2 * variance));
  particle.direction = deflected(particle.direction, angle, random.azimuth());
}

bool interacts(double mean_free_paths, Random& random) {
  return random.exponential(1) < mean_free_paths;
}

void convert(const Particle& photon, Random& random, std::vector<Particle>& secondaries) {
  const double share = random.uniform();
  const auto add = [&](int sign, double fraction) {
    secondaries.push_back({kElectron.conjugated(sign), Process::kConversion, photon.position, photon.direction,
                           fraction * photon.momentum});
  };
  add(1, share);
  add(-1, 1 - share);
}

/// Bremsstrahlung. Photons with a share y of the electron's energy come at a rate of 4 / (3 y) per radiation length.
void radiate(Particle& electron, double radiation_lengths, Random& random, std::vector<Particle>& secondaries) {
  constexpr double kMinShare = 0.01;
  if (!interacts(-4. / 3 * std::log(kMinShare) * radiation_lengths, random)) return;
  const double energy = electron.momentum * std::pow(kMinShare, random.uniform());
  secondaries.push_back({kPhoton, Process::kConversion, electron.position, electron.direction, energy});
  electron.momentum -= energy;
}

/// A nuclear interaction. It makes a forward spray of pions and photons, and slow protons from the nucleus. The
/// remaining energy goes to neutrons, which are not followed.
void break_nucleus(const Particle& hadron, Random& random, std::vector<Particle>& secondaries) {
  constexpr double kMeanSidewaysMomentum = 0.3;
  constexpr double kPhotonFraction = 0.4;
  constexpr double kMeanProtons = 1;
  const auto add = [&](const Species& species, double momentum, double angle) {
    secondaries.push_back(
        {species, Process::kNuclear, hadron.position, deflected(hadron.direction, angle, random.azimuth()), momentum});
  };
  double energy = hadron.kinetic_energy();
  for (int left = random.poisson(kMeanProtons); left > 0; --left) {
    const double kinetic = std::min(energy / 2, 0.02 + random.exponential(0.06));
    energy -= kinetic;
    add(kProton, std::sqrt(kinetic * (kinetic + 2 * kProton.mass)), std::acos(random.uniform(-1, 1)));
  }
  for (int left = 1 + random.poisson(2.5 * std::log1p(energy)); left > 0; --left) {
    // On average, this splits the energy evenly among the particles that are still to be made.
    const double momentum = energy * (1 - std::pow(random.uniform(), 1. / left));
    energy -= momentum;
    const Species species = random.chance(kPhotonFraction) ? kPhoton : kPion.conjugated(random.sign());
    add(species, momentum, std::atan2(kMeanSidewaysMomentum * random.gamma(2) / 2, momentum));
  }
}

}  // namespace

bool pass_through_matter(Particle& particle, double radiation_lengths, Random& random,
                         std::vector<Particle>& secondaries) {
  const Species& species = particle.species;
  if (species.charge == 0) {
    if (!interacts(7. / 9 * radiation_lengths, random)) return true;
    convert(particle, random, secondaries);
    return false;
  }
  if (species.is_hadron() && particle.momentum > kMinNuclearMomentum &&
      interacts(kNuclearLengthsPerRadiationLength * radiation_lengths, random)) {
    break_nucleus(particle, random, secondaries);
    return false;
  }
  const auto momentum2 = static_cast<float>(square(particle.beta() * particle.momentum));
  scatter(particle, highland_variance(static_cast<float>(radiation_lengths), momentum2, 1, {}), random);
  if (std::abs(species.pdg) == kElectron.pdg) radiate(particle, radiation_lengths, random, secondaries);

  const Ionisation ionisation(radiation_lengths * kSiliconRadiationLength, particle.momentum / species.mass);
  const double kinetic = std::max(0., particle.kinetic_energy() - ionisation.draw(random));
  particle.momentum = std::sqrt(kinetic * (kinetic + 2 * species.mass));
  return particle.momentum >= kMinMomentum;
}

void scatter_as_fit_assumes(Particle& particle, double path, const FitSettings& fit, Random& random) {
  const auto secant2 = static_cast<float>(1 / square(particle.sin_theta()));
  scatter(particle,
          assumed_scattering(static_cast<float>(path) * fit.inverse_radiation_length, static_cast<float>(particle.pt()),
                             secant2, fit),
          random);
}

}  // namespace pixeltrack::sim
