// pixeltrack-standalone, after its flags are parsed.
#pragma once

#include <cstdint>
#include <filesystem>

#include "engine/model/settings.h"

namespace pixeltrack {

struct StandaloneOptions {
  std::filesystem::path data;
  std::filesystem::path output;
  int threads = 1;
  int streams = 0;
  std::int64_t warmup_events = 0;
  std::int64_t max_events = -1;
  double minutes = -1;
  bool validation = false;
  bool histogram = false;
  bool empty = false;
  bool profile = false;
};

/// Returns the exit status, or throws `Error`.
int run_standalone(const StandaloneOptions& options, const Settings& settings);

}  // namespace pixeltrack
