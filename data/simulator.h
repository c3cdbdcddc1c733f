// Simulated events with their truth (docs/simulation.md).
#pragma once

#include <cstdint>
#include <memory>

#include "data/simulation_settings.h"
#include "data/truth.h"
#include "engine/conditions/conditions.h"
#include "pixeltrack/raw_file.h"

namespace pixeltrack::sim {

struct SimulatedEvent {
  RawEvent raw;
  Truth truth;
};

class Simulator {
 public:
  /// Keeps its own copy of what it needs of the conditions. Throws `Error` for a setting that is out of range.
  Simulator(const Conditions& conditions, const SimulationSettings& settings);

  /// The event depends on no earlier call, and any number of threads may call this at once.
  SimulatedEvent simulate(std::uint64_t event_number) const;

 private:
  class Detector;
  std::shared_ptr<const Detector> detector_;
};

}  // namespace pixeltrack::sim
