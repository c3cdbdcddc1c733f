#include "data/hit_simulator.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "data/transport.h"
#include "pixeltrack/error.h"

namespace pixeltrack::sim {
namespace {

/// In one tesla, a particle with this pT in GeV bends with a radius of 1 cm.
constexpr double kFieldOfOneTesla = 0.00299792458;
/// In cm. No collision is further from the beam spot: this is over seven times the beam's length.
constexpr double kLuminousReach = 30;

World world_of(const DetectorDescription& description) {
  if (!description.tesla) throw Error("the description has no `tesla`, and the simulation needs the field.");
  const auto& [detector, readout, spot] = description.conditions;
  const Vector beam_spot(spot.x, spot.y, spot.z);
  const Vector reach(1, 1, kLuminousReach);
  World world = {.sensors = {},
                 .field = kFieldOfOneTesla * *description.tesla,
                 .start_region = {beam_spot - reach, beam_spot + reach}};
  double furthest = 0;
  for (int layer = 0; layer < detector.layer_count(); ++layer) {
    for (int i = detector.layers[layer].first_module; i < detector.end_module(layer); ++i) {
      const Outline& outline = description.outlines[i];
      if (outline.half_x == 0) {
        throw Error(fmt::format("layer {} has no `module_size`, and the simulation needs it.", layer));
      }
      // The file's axes may be rounded, so they are made orthonormal again.
      const Module& module = detector.modules[i];
      const Vector centre = to_vector(module.centre);
      const Vector x = to_vector(module.x_axis).normalized();
      const Vector normal = x.cross(to_vector(module.y_axis)).normalized();
      world.sensors.push_back({centre, {x, normal.cross(x), normal}, outline, description.sensors[layer].material});
      const double to_corner = std::hypot(outline.half_x + outline.taper * outline.half_y, outline.half_y);
      world.radius = std::max(world.radius, centre.head<2>().norm() + to_corner);
      furthest = std::max(furthest, (centre - beam_spot).norm() + to_corner);
    }
  }
  // Half a turn of a helix is at most pi / 2 times as long as its chord.
  world.max_free_path = 2 * (furthest + kLuminousReach);
  return world;
}

struct LocalHit {
  int module = 0;
  double x = 0;
  double y = 0;
  int crossing = -1;  ///< an index into the truth's crossings, or -1 for noise
};

}  // namespace

class HitSimulator::Toy {
 public:
  Toy(const DetectorDescription& description, const SimulationSettings& settings)
      : transport_(description.conditions, world_of(description), settings),
        sensors_(description.sensors),
        modules_(description.conditions.detector.module_count()),
        noise_(settings.noise) {}

  SimulatedHits simulate(std::uint64_t number) const {
    Truth truth;
    std::vector<LocalHit> hits;
    transport_.simulate(number, truth, [&](const Particle& particle, int module, Random& random) {
      const double x = transport_.frame(module).coordinate(0, particle.position);
      const double y = transport_.frame(module).coordinate(1, particle.position);
      const double error_x = random.gaussian(sigma(module)[0]);
      const double error_y = random.gaussian(sigma(module)[1]);
      hits.push_back({module, x + error_x, y + error_y, static_cast<int>(truth.crossings.size())});
      truth.crossings.push_back(
          {static_cast<int>(truth.particles.size()) - 1, module, static_cast<float>(x), static_cast<float>(y)});
    });
    Random random = transport_.readout_stream(number);
    for (int left = random.poisson(noise_ * static_cast<double>(hits.size())); left > 0; --left) {
      hits.push_back(draw_noise(random));
    }

    // The order of the hits must not give the truth away.
    std::ranges::stable_sort(hits, {}, [](const LocalHit& hit) { return std::pair(hit.module, hit.x); });
    OwnedHits columns = {.from_beam_spot = true};
    for (const LocalHit& hit : hits) {
      if (hit.crossing >= 0) truth.crossings[hit.crossing].hit = static_cast<int>(columns.module.size());
      append(hit, columns);
    }
    return {std::move(columns), transport_.visible_part(truth, std::vector<bool>(truth.crossings.size(), true))};
  }

 private:
  const std::array<float, 2>& sigma(int module) const { return sensors_[transport_.layer_of(module)].sigma; }

  /// Every module is equally noisy.
  LocalHit draw_noise(Random& random) const {
    const int module = random.below(modules_);
    const Outline& outline = transport_.sensor(module).outline;
    const double y = random.uniform(-outline.half_y, outline.half_y);
    return {module, random.uniform(-1, 1) * (outline.half_x + outline.taper * y), y};
  }

  void append(const LocalHit& hit, OwnedHits& columns) const {
    const Sensor& sensor = transport_.sensor(hit.module);
    const Vector position = sensor.centre + hit.x * sensor.axes[0] + hit.y * sensor.axes[1] - transport_.beam_spot();
    const auto [sigma_x, sigma_y] = sigma(hit.module);
    columns.module.push_back(hit.module);
    columns.x.push_back(static_cast<float>(position.x()));
    columns.y.push_back(static_cast<float>(position.y()));
    columns.z.push_back(static_cast<float>(position.z()));
    columns.var_x.push_back(sigma_x * sigma_x);
    columns.var_y.push_back(sigma_y * sigma_y);
  }

  Transport transport_;
  std::vector<SensorProperties> sensors_;  ///< by layer
  int modules_;
  double noise_;
};

HitSimulator::HitSimulator(const DetectorDescription& description, const SimulationSettings& settings)
    : toy_(std::make_shared<const Toy>(description, settings)) {}

SimulatedHits HitSimulator::simulate(std::uint64_t event_number) const {
  return toy_->simulate(event_number);
}

}  // namespace pixeltrack::sim
