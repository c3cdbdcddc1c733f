// pixeltrack-standalone, after its flags are parsed.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "engine/model/settings.h"
#include "pixeltrack/event.h"

namespace pixeltrack {

struct StandaloneOptions {
  std::filesystem::path data;
  std::filesystem::path hits;              ///< a CSV file, in place of the raw.bin in `data`
  std::filesystem::path trackml;           ///< likewise a folder of TrackML's events
  std::vector<std::filesystem::path> frd;  ///< likewise CMS's files
  std::filesystem::path conditions;        ///< in place of those of the settings or of `data`
  std::filesystem::path replay;
  std::string preset = kDefaultPreset;  ///< the name that the tables give it
  RunTime time = {1, 1};
  std::optional<BeamSpot> beam_spot;
  std::vector<Region> regions;
  Products products;  ///< besides those that the outputs need
  std::filesystem::path output;
  std::filesystem::path submission;
  int threads = 1;
  int streams = 0;
  std::int64_t warmup_events = 0;
  std::int64_t max_events = -1;
  std::optional<double> seconds;  ///< how long to go round the file
  bool validation = false;
  bool histogram = false;
  bool empty = false;
  bool profile = false;
  bool compare_with_cpu = false;
};

/// `settings` with the conditions to use: those of --conditions, else the settings' own list, else those of --data.
Settings with_conditions(const StandaloneOptions& options, Settings settings);

/// `settings` have one preset, and only conditions of its detector. Returns the exit status, or throws `Error`.
int run_standalone(const StandaloneOptions& options, const Settings& settings);

}  // namespace pixeltrack
