#include "data/simulator.h"

#include <fmt/core.h>

#include <bitset>
#include <numbers>
#include <string_view>

#include "data/generator.h"
#include "data/matter.h"
#include "data/navigator.h"
#include "data/sensors.h"

namespace pixeltrack::sim {
namespace {

/// Each collision has its own stream of random numbers, so more pile-up adds collisions to an event and leaves the
/// earlier collisions as they were.
constexpr std::uint32_t kPileupCountStream = 0;
constexpr std::uint32_t kReadoutStream = 1;
constexpr std::uint32_t kHardStream = 2;
constexpr std::uint32_t kFirstPileupStream = 3;
constexpr std::uint32_t kFirstGunStream = 1U << 31;

/// In cm. This ends particles that would curl for ever at right angles to the field.
constexpr double kMaxPath = 400;

void check_range(std::string_view name, double value, double low, double high) {
  if (!(value >= low && value <= high)) {
    throw Error(fmt::format("{} is {}, but must be from {} to {}.", name, value, low, high));
  }
}

SimulationSettings checked(const SimulationSettings& settings) {
  const MuonGun& gun = settings.gun;
  check_range("the pile-up", settings.pileup, 0, kMaxPileup);
  check_range("the number of muons", gun.muons, 0, 100'000);
  check_range("the muons' lowest pT", gun.min_pt, kMinMomentum, 10'000);
  check_range("the muons' highest pT", gun.max_pt, gun.min_pt, 10'000);
  check_range("the muons' lowest eta", gun.min_eta, -10, 10);
  check_range("the muons' highest eta", gun.max_eta, gun.min_eta, 10);
  check_range("the field in GeV/cm", settings.reconstruction.field, 1e-6, 1);
  return settings;
}

/// The particle's helix at its closest approach to the beam, as a perfect fit would give it.
TrueParticle describe(const Particle& particle, int collision, const Vector& beam_spot, double field) {
  const Vector place = particle.position - beam_spot;
  const double curvature = particle.species.charge * field / particle.pt();  // clockwise positive
  const double cot_theta = particle.direction.z() / particle.sin_theta();
  const double start_phi = std::atan2(particle.direction.y(), particle.direction.x());
  // The centre of the circle times its curvature is (1 + curvature tip) (sin phi, -cos phi).
  const double centre_x = curvature * place.x() + std::sin(start_phi);
  const double centre_y = curvature * place.y() - std::cos(start_phi);
  const double phi = std::atan2(centre_x, -centre_y);
  const double arc = std::remainder(phi - start_phi, 2 * std::numbers::pi) / curvature;
  return {.collision = collision,
          .process = particle.process,
          .pdg = particle.species.pdg,
          .charge = particle.species.charge,
          .pt = static_cast<float>(particle.pt()),
          .eta = static_cast<float>(std::asinh(cot_theta)),
          .phi = static_cast<float>(phi),
          .tip = static_cast<float>((std::hypot(centre_x, centre_y) - 1) / curvature),
          .zip = static_cast<float>(place.z() - arc * cot_theta)};
}

/// Drops the crossings that left no pixel, and then the secondaries that have no crossing.
Truth visible_part(const Truth& all, const std::vector<bool>& seen) {
  Truth truth{.collisions = all.collisions, .particles = {}, .crossings = {}};
  std::size_t next = 0;
  for (int particle = 0; particle < std::ssize(all.particles); ++particle) {
    std::bitset<kLayers> layers;
    for (; next < all.crossings.size() && all.crossings[next].particle == particle; ++next) {
      if (!seen[next]) continue;
      truth.crossings.emplace_back(all.crossings[next]).particle = static_cast<int>(truth.particles.size());
      layers.set(layer_of_module(all.crossings[next].module));
    }
    if (layers.any() || all.particles[particle].process == Process::kPrimary) {
      truth.particles.emplace_back(all.particles[particle]).layers = static_cast<int>(layers.count());
    }
  }
  return truth;
}

/// An event before it is read out. A deposit's `path` is an index into the truth's crossings.
struct OpenEvent {
  Truth truth;
  std::vector<Deposit> deposits;
};

}  // namespace

class Simulator::Detector {
 public:
  Detector(const Conditions& conditions, const SimulationSettings& settings)
      : settings_(checked(settings)),
        beam_spot_(conditions.beam_spot.x, conditions.beam_spot.y, conditions.beam_spot.z),
        navigator_(conditions, settings.reconstruction.field, settings.material == Material::kDetector),
        sensors_(conditions, applied_to(conditions, settings.reconstruction).calibration),
        encoder_(conditions) {}

  SimulatedEvent simulate(std::uint64_t number) const {
    const auto stream = [&](std::uint32_t index) { return Random(settings_.seed, number, index); };
    OpenEvent event;
    if (settings_.hard_collision) collide(CollisionKind::kHard, stream(kHardStream), event);
    for (int i = 0; i < settings_.gun.muons; ++i) collide(CollisionKind::kGun, stream(kFirstGunStream + i), event);
    const int pileup = stream(kPileupCountStream).poisson(settings_.pileup);
    for (int i = 0; i < pileup; ++i) collide(CollisionKind::kPileup, stream(kFirstPileupStream + i), event);

    Random noise = stream(kReadoutStream);
    const auto paths = static_cast<int>(event.truth.crossings.size());
    const SensorSignals signals = sensors_.read_out(std::move(event.deposits), paths, encoder_, noise);
    return {encoder_.make_event(signals.digis, static_cast<std::uint32_t>(number)),
            visible_part(event.truth, signals.seen)};
  }

 private:
  void collide(CollisionKind kind, Random random, OpenEvent& event) const {
    const Vector offset = draw_collision_offset(random);
    const auto collision = static_cast<int>(event.truth.collisions.size());
    event.truth.collisions.push_back(
        {kind, static_cast<float>(offset.x()), static_cast<float>(offset.y()), static_cast<float>(offset.z())});
    // The list grows as secondaries are made.
    std::vector<Particle> particles = generate(kind, beam_spot_ + offset, settings_.gun, random);
    for (std::size_t i = 0; i < particles.size(); ++i) {
      const Particle particle = particles[i];
      if (particle.species.charge != 0) {
        event.truth.particles.push_back(describe(particle, collision, beam_spot_, settings_.reconstruction.field));
      }
      if (particle.momentum >= kMinMomentum) follow(particle, random, particles, event);
    }
  }

  void follow(Particle particle, Random& random, std::vector<Particle>& secondaries, OpenEvent& event) const {
    const FitSettings& fit = settings_.reconstruction.fit;
    for (double path = 0; path < kMaxPath;) {
      const std::optional<Encounter> encounter = navigator_.next(particle);
      if (!encounter) return;
      particle.position = encounter->position;
      particle.direction = encounter->direction;
      if (encounter->module != kNoModule && particle.species.charge != 0) {
        cross_sensor(particle, encounter->module, random, event);
      }
      if (settings_.material == Material::kDetector) {
        if (!pass_through_matter(particle, encounter->radiation_lengths, random, secondaries)) return;
      } else if (particle.species.charge != 0) {
        if (path > 0) scatter_as_fit_assumes(particle, encounter->path, fit, random);
        if (const auto ahead = navigator_.next(particle)) scatter_as_fit_assumes(particle, ahead->path, fit, random);
      }
      path += encounter->path;
    }
  }

  void cross_sensor(const Particle& particle, int module, Random& random, OpenEvent& event) const {
    const ModuleFrame& frame = navigator_.frame(module);
    const auto place = [&](int axis) { return frame.coordinate(axis, particle.position); };
    const auto slope = [&](int axis) {
      return frame.along(axis, particle.direction) / frame.along(2, particle.direction);
    };
    const SensorPath path{.module = module,
                          .middle = {place(0), place(1)},
                          .slope = {slope(0), slope(1)},
                          .beta_gamma = particle.momentum / particle.species.mass,
                          .kinetic_energy = particle.kinetic_energy()};
    sensors_.collect(path, static_cast<int>(event.truth.crossings.size()), random, event.deposits);
    const auto length = [&](int axis) {
      return static_cast<float>(std::abs(path.slope[axis]) * sensors_.thickness(module));
    };
    event.truth.crossings.push_back({static_cast<int>(event.truth.particles.size()) - 1, module,
                                     static_cast<float>(place(0)), static_cast<float>(place(1)), length(0), length(1)});
  }

  SimulationSettings settings_;
  Vector beam_spot_;
  Navigator navigator_;
  Sensors sensors_;
  RawEncoder encoder_;
};

Simulator::Simulator(const Conditions& conditions, const SimulationSettings& settings)
    : detector_(std::make_shared<const Detector>(conditions, settings)) {}

SimulatedEvent Simulator::simulate(std::uint64_t event_number) const {
  return detector_->simulate(event_number);
}

}  // namespace pixeltrack::sim
