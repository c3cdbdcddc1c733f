#include "data/simulator.h"

#include <utility>

#include "data/sensors.h"
#include "data/transport.h"
#include "engine/phase1/hit_position.h"

namespace pixeltrack::sim {
namespace {

// Material in radiation lengths at normal incidence.
constexpr double kBarrelModuleMaterial = 0.015;
constexpr double kDiskModuleMaterial = 0.03;

World phase1_world(const Readout& readout, const SimulationSettings& settings) {
  // Beyond 34 cm, a particle is taken to be lost in the strip tracker.
  World world = {.sensors = {},
                 .has_services = settings.material == Material::kDetector,
                 .field = settings.reconstruction.field,
                 .radius = 34,
                 .max_free_path = 200};
  const Outline outline = {readout.sensors.pitch_x * Rows::kMiddle, readout.sensors.pitch_y * Columns::kMiddle};
  for (const ModuleGeometry& module : readout.modules) {
    world.sensors.push_back({to_vector(module.centre),
                             {to_vector(module.x.direction), to_vector(module.y.direction), to_vector(module.normal)},
                             outline,
                             world.sensors.size() < kBarrelModules ? kBarrelModuleMaterial : kDiskModuleMaterial});
  }
  return world;
}

/// The events' numbers start from 1, so the random numbers of event 0 are free for this.
std::vector<bool> draw_dead_modules(const SimulationSettings& settings) {
  Random random(settings.seed, 0, 0);
  std::vector<bool> is_dead(kModules);
  for (int module = 0; module < kModules; ++module) is_dead[module] = random.chance(settings.dead_modules);
  return is_dead;
}

}  // namespace

class Simulator::Detector {
 public:
  Detector(const Conditions& conditions, const SimulationSettings& settings)
      : transport_(conditions, phase1_world(*conditions.readout, settings), settings),
        sensors_(conditions, applied_to(conditions, settings.reconstruction).calibration),
        encoder_(conditions, settings.word_order),
        is_dead_(draw_dead_modules(settings)),
        broken_clusters_(settings.broken_clusters) {}

  SimulatedEvent simulate(std::uint64_t number) const {
    Truth truth;
    std::vector<Deposit> deposits;  // each one's `path` is an index into the truth's crossings
    transport_.simulate(number, truth, [&](const Particle& particle, int module, Random& random) {
      cross_sensor(particle, module, random, truth, deposits);
    });
    Random noise = transport_.readout_stream(number);
    const auto paths = static_cast<int>(truth.crossings.size());
    const SensorSignals signals = sensors_.read_out(std::move(deposits), paths, encoder_, noise);
    return {encoder_.make_event(signals.digis, static_cast<std::uint32_t>(number)),
            transport_.visible_part(truth, signals.seen)};
  }

 private:
  void cross_sensor(const Particle& particle, int module, Random& random, Truth& truth,
                    std::vector<Deposit>& deposits) const {
    if (is_dead_[module]) return;
    const ModuleFrame& frame = transport_.frame(module);
    const auto place = [&](int axis) { return frame.coordinate(axis, particle.position); };
    const auto slope = [&](int axis) {
      return frame.along(axis, particle.direction) / frame.along(2, particle.direction);
    };
    const SensorPath path{.module = module,
                          .middle = {place(0), place(1)},
                          .slope = {slope(0), slope(1)},
                          .beta_gamma = particle.momentum / particle.species.mass,
                          .kinetic_energy = particle.kinetic_energy()};
    const std::size_t first = deposits.size();
    sensors_.collect(path, static_cast<int>(truth.crossings.size()), random, deposits);
    if (module < kLayer0Modules && broken_clusters_ > 0 && random.chance(broken_clusters_))
      lose_inner_column(deposits, first, random);
    const auto length = [&](int axis) {
      return static_cast<float>(std::abs(path.slope[axis]) * sensors_.thickness(module));
    };
    truth.crossings.push_back({static_cast<int>(truth.particles.size()) - 1, module, static_cast<float>(place(0)),
                               static_cast<float>(place(1)), length(0), length(1)});
  }

  Transport transport_;
  Sensors sensors_;
  RawEncoder encoder_;
  std::vector<bool> is_dead_;  ///< by module
  double broken_clusters_;
};

Simulator::Simulator(const Conditions& conditions, const SimulationSettings& settings)
    : detector_(std::make_shared<const Detector>(conditions, settings)) {}

SimulatedEvent Simulator::simulate(std::uint64_t event_number) const {
  return detector_->simulate(event_number);
}

}  // namespace pixeltrack::sim
