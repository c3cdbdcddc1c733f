// Runs one candidate of the auto-tuner, and holds its results against those of the starting settings.
#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "engine/model/settings.h"
#include "engine/runtime/backend.h"
#include "pixeltrack/event.h"

namespace pixeltrack {

using Seconds = std::chrono::duration<double>;

struct Trial {
  enum class Verdict : std::uint8_t { kMeasured, kInvalid, kWrongOutput };

  Verdict verdict = Verdict::kMeasured;
  std::string reason = {};  ///< why it was not measured
  double events_per_second = 0;
  double p99_latency_ms = 0;                          ///< from submission to result, with every worker busy
  std::map<std::string, double> kernel_seconds = {};  ///< per event; only with `Timing::kEachKernel`
};

enum class Timing : std::uint8_t { kWhole, kEachKernel };

class Trials {
 public:
  /// Makes back ends that have conditions of their own, or throws `Error`.
  using Opener = std::function<Backends(const Settings&)>;

  /// Takes the results of `reference` as the right ones. Throws `Error` if it cannot run. `events` must outlive this.
  Trials(Opener open, std::span<const Event> events, const Settings& reference);

  /// Checks every product of every event, and then times the candidate for about `duration`, checking those results
  /// too.
  Trial run(const Settings& candidate, Seconds duration, Timing timing) const;

 private:
  Opener open_;
  std::span<const Event> events_;
  std::vector<Result> with_everything_;
  std::vector<Result> as_served_;  ///< without the optional products
};

}  // namespace pixeltrack
