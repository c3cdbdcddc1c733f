// `pixeltrack-standalone --tune`.
#pragma once

#include <filesystem>

#include "client/local/standalone.h"

namespace pixeltrack {

struct TuneOptions {
  std::filesystem::path file;
  double seconds = 60;
  double max_latency_ms = 0;
};

/// Searches from `narrowed`, which is from `narrow_settings`. The file gets the user's `given` settings, with the best
/// runtime settings and count of threads. It tries at most `options.threads` threads, or all cores if that is 0.
/// Throws `Error`, and then leaves the file as it was.
void run_tuning(const TuneOptions& tuning, const StandaloneOptions& options, const Settings& narrowed, Settings given);

}  // namespace pixeltrack
