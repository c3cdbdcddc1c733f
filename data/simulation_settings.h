// The settings of the simulation: which collisions an event has, and which matter its particles meet.
#pragma once

#include <array>
#include <cstdint>

#include "engine/model/reconstruction_settings.h"

namespace pixeltrack::sim {

/// Single muons of either charge, uniform in pT (GeV), eta and phi. Each starts from its own point of the beam.
struct MuonGun {
  int muons = 0;  ///< per event
  double min_pt = 1;
  double max_pt = 10;
  double min_eta = -2.5;
  double max_eta = 2.5;
  int bunch = 1;  ///< each of the `muons` becomes this many, which share its vertex
};

enum class Material : std::uint8_t {
  kDetector,  ///< modules, beam pipe and services, with scattering, energy loss and secondaries
  kFitModel,  ///< just what the fit assumes: a kink at each hit, set by the distances to its neighbours
};

/// The order of the words within a fragment.
enum class WordOrder : std::uint8_t {
  kModules,  ///< by detector id, column and row, as CMS's software writes simulated events
  kChips,    ///< by link, chip and double column, much as the detector itself sends them
};

/// Much busier events would exceed the reconstruction's default `Limits`.
inline constexpr double kMaxPileup = 300;
inline constexpr double kMaxNoise = 10;
inline constexpr double kMaxHeavyIonDensity = 3000;

struct SimulationSettings {
  std::uint64_t seed = 1;
  double pileup = 50;          ///< the mean number of soft collisions
  bool hard_collision = true;  ///< one collision with jets, like those of a top pair
  MuonGun gun = {};
  Material material = Material::kDetector;
  ReconstructionSettings reconstruction = {};  ///< gives the field, the scale of charges and the fit's material
  WordOrder word_order = WordOrder::kModules;
  double noise = 0.05;  ///< for `HitSimulator`: the mean number of noise hits for each hit of a particle
  /// Above 0, the hard collision is one of lead ions, with this many charged hadrons per unit of eta. A central one has
  /// about 2000.
  double heavy_ion_density = 0;
  double b_jets = 0;  ///< the share of the hard collision's jets that have a b hadron, which flies some millimetres
  std::array<double, 2> beam_offset = {};  ///< cm in x and y, from the conditions' beam spot to the true one
  // These two are for raw data.
  double dead_modules = 0;     ///< the share of the modules that send nothing; the seed chooses them
  double broken_clusters = 0;  ///< the share of the long clusters in layer 0 that lose an inner column
};

}  // namespace pixeltrack::sim
