#include "data/transport.h"

#include <fmt/core.h>

#include <bitset>
#include <numbers>
#include <string_view>
#include <utility>

#include "data/generator.h"
#include "data/matter.h"
#include "pixeltrack/error.h"

namespace pixeltrack::sim {
namespace {

/// Each collision has its own stream of random numbers, so more pile-up adds collisions to an event and leaves the
/// earlier collisions as they were.
constexpr std::uint32_t kPileupCountStream = 0;
constexpr std::uint32_t kReadoutStream = 1;
constexpr std::uint32_t kHardStream = 2;
constexpr std::uint32_t kFirstPileupStream = 3;
constexpr std::uint32_t kFirstGunStream = 1U << 31;

void check_range(std::string_view name, double value, double low, double high) {
  if (!(value >= low && value <= high)) {
    throw Error(fmt::format("{} is {}, but must be from {} to {}.", name, value, low, high));
  }
}

SimulationSettings checked(const SimulationSettings& settings) {
  const MuonGun& gun = settings.gun;
  check_range("the pile-up", settings.pileup, 0, kMaxPileup);
  check_range("the noise", settings.noise, 0, kMaxNoise);
  check_range("the heavy-ion collision's density", settings.heavy_ion_density, 0, kMaxHeavyIonDensity);
  check_range("the share of b jets", settings.b_jets, 0, 1);
  check_range("the share of dead modules", settings.dead_modules, 0, 1);
  check_range("the share of broken clusters", settings.broken_clusters, 0, 1);
  for (const double offset : settings.beam_offset) check_range("the beam's offset in cm", offset, -1, 1);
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

}  // namespace

Transport::Transport(const Conditions& conditions, World world, const SimulationSettings& settings)
    : settings_(checked(settings)),
      beam_spot_(conditions.beam_spot.x, conditions.beam_spot.y, conditions.beam_spot.z),
      navigator_(std::move(world)) {
  for (int layer = 0; layer < conditions.detector.layer_count(); ++layer) {
    layers_.resize(conditions.detector.end_module(layer), layer);
  }
}

void Transport::simulate(std::uint64_t event, Truth& truth, const OnCrossing& on_crossing) const {
  const auto add = [&](CollisionKind kind, std::uint32_t stream) {
    collide(kind, Random(settings_.seed, event, stream), truth, on_crossing);
  };
  if (settings_.hard_collision) add(CollisionKind::kHard, kHardStream);
  for (int i = 0; i < settings_.gun.muons; ++i) add(CollisionKind::kGun, kFirstGunStream + i);
  const int pileup = Random(settings_.seed, event, kPileupCountStream).poisson(settings_.pileup);
  for (int i = 0; i < pileup; ++i) add(CollisionKind::kPileup, kFirstPileupStream + i);
}

Random Transport::readout_stream(std::uint64_t event) const {
  return Random(settings_.seed, event, kReadoutStream);
}

Truth Transport::visible_part(const Truth& all, const std::vector<bool>& seen) const {
  Truth truth{.collisions = all.collisions, .particles = {}, .crossings = {}};
  std::size_t next = 0;
  for (int particle = 0; particle < std::ssize(all.particles); ++particle) {
    std::bitset<kMaxLayers> layers;
    for (; next < all.crossings.size() && all.crossings[next].particle == particle; ++next) {
      if (!seen[next]) continue;
      truth.crossings.emplace_back(all.crossings[next]).particle = static_cast<int>(truth.particles.size());
      layers.set(layer_of(all.crossings[next].module));
    }
    if (layers.any() || all.particles[particle].process == Process::kPrimary) {
      truth.particles.emplace_back(all.particles[particle]).layers = static_cast<int>(layers.count());
    }
  }
  return truth;
}

void Transport::collide(CollisionKind kind, Random random, Truth& truth, const OnCrossing& on_crossing) const {
  const Vector offset = draw_collision_offset(random) + Vector(settings_.beam_offset[0], settings_.beam_offset[1], 0);
  const auto collision = static_cast<int>(truth.collisions.size());
  truth.collisions.push_back(
      {kind, static_cast<float>(offset.x()), static_cast<float>(offset.y()), static_cast<float>(offset.z())});
  // The list grows as secondaries are made.
  std::vector<Particle> particles = generate(kind, beam_spot_ + offset, settings_, random);
  for (std::size_t i = 0; i < particles.size(); ++i) {
    const Particle particle = particles[i];
    if (particle.species.charge != 0) {
      truth.particles.push_back(describe(particle, collision, beam_spot_, navigator_.world().field));
    }
    if (particle.momentum >= kMinMomentum) follow(particle, random, particles, on_crossing);
  }
}

void Transport::follow(Particle particle, Random& random, std::vector<Particle>& secondaries,
                       const OnCrossing& on_crossing) const {
  const FitSettings& fit = settings_.reconstruction.fit;
  // The limit ends particles that would curl for ever at right angles to the field.
  for (double path = 0; path < 2 * navigator_.world().max_free_path;) {
    const std::optional<Encounter> encounter = navigator_.next(particle);
    if (!encounter) return;
    particle.position = encounter->position;
    particle.direction = encounter->direction;
    if (encounter->module != kNoModule && particle.species.charge != 0)
      on_crossing(particle, encounter->module, random);
    if (settings_.material == Material::kDetector) {
      if (!pass_through_matter(particle, encounter->radiation_lengths, random, secondaries)) return;
    } else if (particle.species.charge != 0) {
      if (path > 0) scatter_as_fit_assumes(particle, encounter->path, fit, random);
      if (const auto ahead = navigator_.next(particle)) scatter_as_fit_assumes(particle, ahead->path, fit, random);
    }
    path += encounter->path;
  }
}

}  // namespace pixeltrack::sim
