// What really happened in a simulated event. Lengths are in cm from the beam spot, and momenta in GeV.
#pragma once

#include <cstdint>
#include <vector>

namespace pixeltrack::sim {

enum class CollisionKind : std::uint8_t { kHard, kPileup, kGun };

struct TrueCollision {
  CollisionKind kind = CollisionKind::kPileup;
  float x = 0;
  float y = 0;
  float z = 0;

  bool operator==(const TrueCollision&) const = default;
};

/// What made a particle.
enum class Process : std::uint8_t { kPrimary, kDecay, kConversion, kNuclear };

/// A charged particle as it was made.
struct TrueParticle {
  std::int32_t collision = 0;  ///< the index of the collision that it descends from
  Process process = Process::kPrimary;
  std::int32_t pdg = 0;  ///< the Particle Data Group's number
  std::int32_t charge = 0;

  // Its helix at the closest approach to the beam, defined as for `Track`.
  float pt = 0;
  float eta = 0;
  float phi = 0;
  float tip = 0;
  float zip = 0;

  std::int32_t layers = 0;  ///< how many layers hold one of its crossings

  bool operator==(const TrueParticle&) const = default;
};

/// A particle's passage through a sensor that added charge to a pixel of the raw data, or made a hit.
struct TrueCrossing {
  std::int32_t particle = 0;
  std::int32_t module = 0;
  float x_local = 0;  ///< halfway through the sensor
  float y_local = 0;
  float length_x = 0;  ///< of its path in the sensor, along each local axis; never negative
  float length_y = 0;
  std::int32_t hit = -1;  ///< the hit that it made, if hits are simulated without pixels

  bool operator==(const TrueCrossing&) const = default;
};

struct Truth {
  std::vector<TrueCollision> collisions;  ///< the hard one first, then the gun's muons, then the pile-up
  std::vector<TrueParticle> particles;    ///< all charged primaries, and the secondaries that have a crossing
  std::vector<TrueCrossing> crossings;    ///< by particle, then along its path

  bool operator==(const Truth&) const = default;
};

}  // namespace pixeltrack::sim
