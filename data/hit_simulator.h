// A toy simulation of any detector that detector.toml describes (docs/simulation.md). Particles are those of the full
// simulation, but a sensor gives a hit at the true place plus a Gaussian error, with no pixels in between.
#pragma once

#include <cstdint>
#include <memory>

#include "data/simulation_settings.h"
#include "data/truth.h"
#include "engine/formats/detector_file.h"
#include "engine/model/owned_hits.h"

namespace pixeltrack::sim {

struct SimulatedHits {
  OwnedHits hits;  ///< measured from the beam spot, and sorted by module and local x
  Truth truth;     ///< each crossing names its hit; the other hits are noise
};

class HitSimulator {
 public:
  /// Throws `Error` if the description lacks the field or a module's size, or if a setting is out of range.
  HitSimulator(const DetectorDescription& description, const SimulationSettings& settings);

  /// The event depends on no earlier call, and any number of threads may call this at once.
  SimulatedHits simulate(std::uint64_t event_number) const;

 private:
  class Toy;
  std::shared_ptr<const Toy> toy_;
};

}  // namespace pixeltrack::sim
