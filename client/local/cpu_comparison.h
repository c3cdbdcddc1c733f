// For `--compare-with-cpu`: holds any number of results against the cpu back end's, without writing them anywhere.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "client/local/input_events.h"
#include "pixeltrack/event.h"
#include "pixeltrack/result.h"

namespace pixeltrack {

/// Names the first part of `result` whose bits are not those of `expected`, such as "track 12".
std::optional<std::string> first_difference(const Result& result, const Result& expected);

/// Reconstructs each event once on the cpu back end.
std::vector<Result> results_on_cpu(const InputEvents& input, Products products, const StandaloneOptions& options,
                                   Settings settings);

}  // namespace pixeltrack
