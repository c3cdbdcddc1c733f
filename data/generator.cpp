#include "data/generator.h"

#include <utility>

namespace pixeltrack::sim {
namespace {

// The standard deviations of a collision's position across and along the beam, in cm.
constexpr double kBeamWidth = 0.0015;
constexpr double kBeamLength = 4;

/// Beyond this, a particle leaves through the beam pipe without coming near a module.
constexpr double kMaxEta = 4;
/// Charged hadrons per unit of eta, in an average inelastic collision.
constexpr double kChargedDensity = 6.4;

/// A neutral strange hadron and its decay into two charged ones.
struct StrangeDecay {
  double mass;
  double mean_flight;  ///< the mean life times c, in cm
  Species positive;    ///< the other daughter is a negative pion
};
constexpr StrangeDecay kShortKaon = {0.49761, 2.684, kPion};
constexpr StrangeDecay kLambda = {1.11568, 7.89, kProton};

/// One kind of particle among those of a collision.
struct Ingredient {
  double abundance;  ///< per charged hadron
  double mean_pt;    ///< in GeV, in a soft collision
  Species species = {};
  const StrangeDecay* decay = nullptr;
};

/// Photons stand for neutral pions, two for each. Other neutral particles are left out.
constexpr std::array<Ingredient, 6> kIngredients = {{{0.83, 0.48, kPion},
                                                     {0.11, 0.75, kKaon},
                                                     {0.06, 0.95, kProton},
                                                     {1.0, 0.24, kPhoton},
                                                     {0.038, 0.75, {}, &kShortKaon},
                                                     {0.021, 1.05, {}, &kLambda}}};

Vector momentum_from(double pt, double eta, double phi) {
  return pt * Vector(std::cos(phi), std::sin(phi), std::sinh(eta));
}

class Collision {
 public:
  Collision(const Vector& vertex, Random& random) : vertex_(vertex), random_(random) {}

  std::vector<Particle> take_particles() { return std::move(particles_); }

  /// `activity` scales the number of particles, and `hardness` their mean pT. Both are 1 for an average collision.
  void add_soft_particles(double activity, double hardness) {
    for (const Ingredient& ingredient : kIngredients) {
      for (int left = random_.poisson(activity * ingredient.abundance * kChargedDensity * 2 * kMaxEta); left > 0;
           --left) {
        const double pt = tsallis_pt(hardness * ingredient.mean_pt);
        const double eta = random_.uniform(-kMaxEta, kMaxEta);
        add(ingredient, momentum_from(pt, eta, random_.azimuth()));
      }
    }
  }

  void add_jet(bool has_b_hadron) {
    constexpr double kMinPt = 25;
    constexpr double kMeanExtraPt = 35;
    constexpr double kEtaSpread = 1.3;
    constexpr double kChargedHadrons = 11;
    constexpr double kMeanSidewaysMomentum = 0.5;
    const double pt = kMinPt + random_.exponential(kMeanExtraPt);
    const double eta = random_.gaussian(kEtaSpread);
    Vector jet = momentum_from(pt, eta, random_.azimuth());
    if (has_b_hadron) {
      constexpr double kShareOfB = 0.7;
      add_b_hadron(kShareOfB * jet);
      jet *= 1 - kShareOfB;
    }

    // Squares of exponentials give a few leading particles and many soft ones.
    std::vector<std::pair<const Ingredient*, double>> shares;
    double total = 0;
    for (const Ingredient& ingredient : kIngredients) {
      for (int left = random_.poisson(kChargedHadrons * ingredient.abundance); left > 0; --left) {
        shares.emplace_back(&ingredient, ingredient.mean_pt * std::pow(random_.exponential(1), 2));
        total += shares.back().second;
      }
    }
    for (const auto& [ingredient, share] : shares) {
      const double along = jet.norm() * share / total;
      const double sideways = kMeanSidewaysMomentum * random_.gamma(2) / 2;
      add(*ingredient,
          std::hypot(along, sideways) * deflected(jet.normalized(), std::atan2(sideways, along), random_.azimuth()));
    }
  }

  void add_muon(const MuonGun& gun) {
    const Species species = kMuon.conjugated(random_.sign());
    const double pt = random_.uniform(gun.min_pt, gun.max_pt);
    const double eta = random_.uniform(gun.min_eta, gun.max_eta);
    emit(species, Process::kPrimary, vertex_, momentum_from(pt, eta, random_.azimuth()));
  }

 private:
  /// Draws a pT from the Tsallis spectrum dN/dpT ~ pT (1 + pT / (2 mean))^-7. A ratio of two gamma variables has that
  /// distribution.
  double tsallis_pt(double mean) {
    const double numerator = random_.gamma(2);
    return 2 * mean * numerator / random_.gamma(5);
  }

  void add(const Ingredient& ingredient, const Vector& momentum) {
    if (ingredient.decay != nullptr) {
      add_daughters(*ingredient.decay, momentum);
    } else {
      const int sign = ingredient.species.charge == 0 ? 1 : random_.sign();
      emit(ingredient.species.conjugated(sign), Process::kPrimary, vertex_, momentum);
    }
  }

  /// A simple stand-in for a b hadron and the charm hadron that it decays to. It flies with the B mesons' mean life,
  /// and then gives five charged pions on average, in any direction in its own frame. They share two thirds of its
  /// mass.
  void add_b_hadron(const Vector& momentum) {
    constexpr double kMass = 5.28;
    constexpr double kMeanFlight = 0.047;
    const Vector boost = momentum / kMass;
    const Vector place = vertex_ + random_.exponential(kMeanFlight) * boost;
    const int pions = 2 + random_.poisson(3);
    for (int i = 0; i < pions; ++i) {
      const double at_rest = 2. / 3 * kMass / pions * random_.gamma(3) / 3;
      const Vector boosted = from_rest_frame(at_rest, std::hypot(at_rest, kPion.mass), boost);
      emit(kPion.conjugated(random_.sign()), Process::kDecay, place, boosted);
    }
  }

  /// The momentum of a daughter that has this momentum and energy, in any direction, in its mother's frame. `boost` is
  /// the mother's beta gamma.
  Vector from_rest_frame(double momentum, double energy, const Vector& boost) {
    const double gamma = std::sqrt(1 + boost.squaredNorm());
    const double angle = std::acos(random_.uniform(-1, 1));
    const Vector at_rest = momentum * deflected(Vector::UnitZ(), angle, random_.azimuth());
    return at_rest + (energy + boost.dot(at_rest) / (gamma + 1)) * boost;
  }

  void add_daughters(const StrangeDecay& decay, const Vector& momentum) {
    const Vector boost = momentum / decay.mass;
    const Vector place = vertex_ + random_.exponential(decay.mean_flight) * boost;

    // The positive daughter in the mother's frame, and then in the detector's.
    const double mass2 = decay.positive.mass * decay.positive.mass;
    const double energy = (decay.mass * decay.mass + mass2 - kPion.mass * kPion.mass) / (2 * decay.mass);
    const Vector boosted = from_rest_frame(std::sqrt(energy * energy - mass2), energy, boost);

    const int sign = random_.sign();
    emit(decay.positive.conjugated(sign), Process::kDecay, place, boosted);
    emit(kPion.conjugated(-sign), Process::kDecay, place, momentum - boosted);
  }

  void emit(const Species& species, Process process, const Vector& place, const Vector& momentum) {
    particles_.push_back({species, process, place, momentum.normalized(), momentum.norm()});
  }

  Vector vertex_;
  Random& random_;
  std::vector<Particle> particles_;
};

}  // namespace

Vector draw_collision_offset(Random& random) {
  const double x = random.gaussian(kBeamWidth);
  const double y = random.gaussian(kBeamWidth);
  return {x, y, random.gaussian(kBeamLength)};
}

std::vector<Particle> generate(CollisionKind kind, const Vector& vertex, const SimulationSettings& settings,
                               Random& random) {
  Collision collision(vertex, random);
  switch (kind) {
    case CollisionKind::kHard:
      if (settings.heavy_ion_density > 0) {
        collision.add_soft_particles(settings.heavy_ion_density / kChargedDensity, 1.3);
        break;
      }
      // A hard collision is a central one, so its soft part is busier and harder than the average.
      collision.add_soft_particles(2.5 * random.gamma(6) / 6, 1.3);
      for (int jets = 4 + random.poisson(1.5); jets > 0; --jets)
        collision.add_jet(settings.b_jets > 0 && random.chance(settings.b_jets));
      break;
    case CollisionKind::kPileup:
      // A Poisson count around a gamma-distributed mean is negative binomial, as measured multiplicities are.
      collision.add_soft_particles(random.gamma(2) / 2, 1);
      break;
    case CollisionKind::kGun:
      for (int i = 0; i < settings.gun.bunch; ++i) collision.add_muon(settings.gun);
      break;
  }
  return collision.take_particles();
}

}  // namespace pixeltrack::sim
