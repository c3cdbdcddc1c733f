// Sends the events of a data set to a server, and accounts for each.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "client/connection.h"
#include "client/latencies.h"

namespace pixeltrack {

struct ReplayOptions {
  std::filesystem::path data;
  std::optional<std::uint64_t> events;     ///< by default, each event of the file once
  std::optional<std::uint32_t> in_flight;  ///< by default, what the server takes from one stream
  std::uint32_t run = 1;
  std::uint32_t lumisection = 1;
  std::filesystem::path output;  ///< for the result tables; empty for none
  bool validation = false;
};

/// Called on the thread of `replay`.
struct ReplayObserver {
  std::function<void(std::uint64_t answered, std::uint64_t expected)> progress;
  /// An event has no result, or fails validation. Events are numbered from 1.
  std::function<void(std::uint64_t event, const std::string& cause)> trouble;
};

struct ReplaySummary {
  std::uint64_t sent = 0;
  std::uint64_t answered = 0;
  std::uint64_t ok = 0;         ///< answered with a result
  std::uint64_t validated = 0;  ///< whose result agrees with the count files
  std::uint64_t tracks = 0;
  std::uint64_t vertices = 0;
  std::uint64_t faults = 0;
  Seconds time = {};
  Latencies latencies;
  std::vector<std::string> failures;  ///< of the file, the server or the tables; any of them ends the replay early
};

/// Throws `Error` if it cannot start. After that the summary tells what happened, and the tables hold every reply that
/// came.
ReplaySummary replay(const Connection& connection, const ReplayOptions& options, const ReplayObserver& observer);

}  // namespace pixeltrack
