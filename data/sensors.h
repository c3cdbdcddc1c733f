// From paths through silicon to the pixels that fire. Lengths are in cm, and charges in electrons.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "data/random.h"
#include "data/raw_encoder.h"
#include "engine/conditions/conditions.h"
#include "engine/model/reconstruction_settings.h"

namespace pixeltrack::sim {

/// A particle's straight path through a sensor, in the module's frame.
struct SensorPath {
  int module = 0;
  std::array<double, 2> middle = {};  ///< x and y, halfway through
  std::array<double, 2> slope = {};   ///< dx/dz and dy/dz
  double beta_gamma = 0;
  double kinetic_energy = 0;  ///< GeV
};

/// The charge that one path gave to one pixel.
struct Deposit {
  std::uint32_t pixel = 0;  ///< a key that sorts by module, then column, then row
  std::int32_t path = 0;
  float charge = 0;
};

/// Breaks a long cluster as radiation damage does. If the deposits from `first` on span five columns or more, it takes
/// out those of one column that is neither the first nor the last.
void lose_inner_column(std::vector<Deposit>& deposits, std::size_t first, Random& random);

struct SensorSignals {
  std::vector<Digi> digis;  ///< sorted by detector id, column and row, as CMS's software writes them
  std::vector<bool> seen;   ///< for each path, whether it gave charge to any of the digis
};

class Sensors {
 public:
  Sensors(const Conditions& conditions, const CalibrationSettings& calibration);

  double thickness(int module) const;

  /// Ionises along the path, lets the charge drift and spread, and appends what each pixel collects.
  void collect(const SensorPath& path, int path_number, Random& random, std::vector<Deposit>& deposits) const;

  /// Adds up each pixel's charge, with noise, and digitises it. Masked chips and columns stay silent.
  SensorSignals read_out(std::vector<Deposit> deposits, int paths, const RawEncoder& cabling, Random& random) const;

 private:
  Conditions conditions_;
  CalibrationSettings calibration_;
  std::array<std::vector<int>, 2> pixel_at_pitch_;  ///< along x and y: the row or column that covers each pitch
};

}  // namespace pixeltrack::sim
