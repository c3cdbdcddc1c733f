// pixeltrack-sim, after its flags are parsed. Both functions throw `Error`.
#pragma once

#include <cstdint>
#include <string>

#include "data/simulation_settings.h"

namespace pixeltrack::sim {

struct Options {
  std::string output;
  std::string conditions;
  std::string detector;
  std::uint64_t events = 100;
  SimulationSettings simulation;
};

/// Writes Phase-1's conditions, raw.bin, the count files and the truth.
void write_raw_data_set(const Options& options);

/// Writes a copy of `options.detector`, hits.csv and the truth.
void write_hit_data_set(const Options& options);

}  // namespace pixeltrack::sim
