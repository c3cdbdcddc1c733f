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

/// Tunes `narrowed`, which is from `narrow_settings`, and writes `given` with what it has found. It tries at most
/// `options.threads`, or all cores for 0. Throws `Error`, and then leaves the file as it was.
void run_tuning(const TuneOptions& tuning, const StandaloneOptions& options, const Settings& narrowed, Settings given);

}  // namespace pixeltrack
