// Makes an event's collisions, and follows their particles through the matter of a detector. What a sensor makes of a
// particle that crosses it is up to the caller: pixels for Phase-1, or a smeared hit for any other detector.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "data/navigator.h"
#include "data/random.h"
#include "data/simulation_settings.h"
#include "data/truth.h"
#include "engine/conditions/conditions.h"

namespace pixeltrack::sim {

class Transport {
 public:
  /// Is called where a charged particle crosses a module. That particle is then the last in the truth.
  using OnCrossing = std::function<void(const Particle& particle, int module, Random& random)>;

  /// Throws `Error` for a setting that is out of range.
  Transport(const Conditions& conditions, World world, const SimulationSettings& settings);

  /// Adds the event's collisions and all its charged particles to `truth`. `on_crossing` adds the crossings.
  void simulate(std::uint64_t event, Truth& truth, const OnCrossing& on_crossing) const;

  /// Random numbers for the event's noise, which are independent of its collisions.
  Random readout_stream(std::uint64_t event) const;

  /// Drops the crossings that are not `seen`, and then the secondaries that have no crossing.
  Truth visible_part(const Truth& all, const std::vector<bool>& seen) const;

  const ModuleFrame& frame(int module) const { return navigator_.frame(module); }
  const Sensor& sensor(int module) const { return navigator_.world().sensors[module]; }
  int layer_of(int module) const { return layers_[module]; }
  const Vector& beam_spot() const { return beam_spot_; }

 private:
  void collide(CollisionKind kind, Random random, Truth& truth, const OnCrossing& on_crossing) const;
  void follow(Particle particle, Random& random, std::vector<Particle>& secondaries,
              const OnCrossing& on_crossing) const;

  SimulationSettings settings_;
  Vector beam_spot_;
  Navigator navigator_;
  std::vector<int> layers_;  ///< by module
};

}  // namespace pixeltrack::sim
