// The search of the auto-tuner (docs/tuning.md).
#pragma once

#include <functional>
#include <string>

#include "client/local/trials.h"

namespace pixeltrack {

struct TuningPlan {
  Seconds budget = Seconds(60);
  double max_latency_ms = 0;  ///< for the 99th percentile; 0 for no limit
  int max_threads = 0;        ///< 0 unless the cpu back end is in use
  bool batches = false;       ///< whether a back end that works in batches is in use
};

struct Tuned {
  Settings settings;
  Trial trial;  ///< of `settings`
  Trial start;  ///< of the settings that the search began with
  int wrong_candidates = 0;
  bool out_of_time = false;
};

using RunTrial = std::function<Trial(const Settings&, Seconds, Timing)>;

/// Changes one setting of `start` at a time, and keeps what is better. `start` must state its threads, streams and
/// batch size, and not leave them at 0. `log` gets a line for each trial. Throws `Error` if `start` cannot be measured,
/// or if nothing meets the latency limit.
Tuned tune(const Settings& start, const TuningPlan& plan, const RunTrial& run_trial,
           const std::function<void(const std::string&)>& log);

}  // namespace pixeltrack
