// The particles that leave a collision: a parametrisation of proton collisions at 13 TeV, not a model of them.
#pragma once

#include <vector>

#include "data/particle.h"
#include "data/random.h"
#include "data/simulation_settings.h"

namespace pixeltrack::sim {

/// A point of the luminous region, relative to the beam spot.
Vector draw_collision_offset(Random& random);

/// Charged particles and photons. The daughters of strange hadrons start where their mother decays.
std::vector<Particle> generate(CollisionKind kind, const Vector& vertex, const SimulationSettings& settings,
                               Random& random);

}  // namespace pixeltrack::sim
