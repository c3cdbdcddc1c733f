// What a thin layer of matter does to a particle.
#pragma once

#include <vector>

#include "data/particle.h"
#include "data/random.h"
#include "engine/model/reconstruction_settings.h"

namespace pixeltrack::sim {

/// In GeV. Slower particles are not followed, since they curl within 1 cm.
inline constexpr double kMinMomentum = 0.01;

/// Scatters and slows the particle, and appends any particles that it makes to `secondaries`. Returns false if the
/// particle has been absorbed, has converted or has stopped.
bool pass_through_matter(Particle& particle, double radiation_lengths, Random& random,
                         std::vector<Particle>& secondaries);

/// Gives the particle the kink that the fit expects at one end of a flight of `path` cm between two hits.
void scatter_as_fit_assumes(Particle& particle, double path, const FitSettings& fit, Random& random);

}  // namespace pixeltrack::sim
