// Writes simulated data sets, for pixeltrack-sim and for Python. The functions throw `Error`.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>

#include "data/hit_simulator.h"
#include "data/simulation_settings.h"
#include "engine/conditions/conditions.h"
#include "engine/model/settings.h"

namespace pixeltrack::sim {

struct Options {
  std::string output;
  std::string conditions;
  std::string detector;
  std::uint64_t events = 100;
  SimulationSettings simulation;
  std::string frd = {};   ///< a file that gets the raw events too; empty for none
  RunTime time = {1, 1};  ///< of the events in that file
  /// Is called after each event has been written, on any thread. If it throws, the work ends with that exception.
  std::function<void()> on_event = [] {};
};

/// Those of `options.conditions`, or else the nominal ones.
Conditions load_conditions(const Options& options);

/// For `options.detector`, which is a detector.toml, its folder, or the name of a shipped detector.
HitSimulator load_hit_simulator(const Options& options);

/// Makes `options.detector` the detector.toml of `folder`.
void copy_detector(const Options& options, const std::filesystem::path& folder);

/// Writes Phase-1's conditions, raw.bin, the count files and the truth. With `options.detector`, it writes a copy of
/// that description, hits.csv and the truth. Returns the sizes of the mean event, in words for people.
std::string write_data_set(const Options& options);

}  // namespace pixeltrack::sim
