// pixeltrack-standalone, after its flags are parsed.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>

namespace pixeltrack {

struct StandaloneOptions {
  std::filesystem::path data;
  std::filesystem::path config;
  std::filesystem::path output;
  std::string backend;
  int threads = 1;
  int streams = 0;
  std::int64_t warmup_events = 0;
  std::int64_t max_events = -1;
  double minutes = -1;
  bool validation = false;
  bool histogram = false;
  bool empty = false;
};

/// Returns the exit status, or throws `Error`.
int run_standalone(const StandaloneOptions& options);

}  // namespace pixeltrack
