// Sends the events of a data set to the servers, and accounts for each.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "client/latencies.h"
#include "pixeltrack/client.h"

namespace pixeltrack::client {

struct ReplayOptions {
  std::filesystem::path data;
  std::filesystem::path hits;              ///< a CSV file, in place of the raw.bin in `data`
  std::filesystem::path trackml;           ///< likewise a folder of TrackML's events
  std::vector<std::filesystem::path> frd;  ///< likewise CMS's files
  std::filesystem::path submission;        ///< for the tracks of TrackML's events; empty for none
  std::optional<std::uint64_t> events;     ///< without this and a duration, each event of the file once
  std::optional<double> duration;          ///< seconds
  std::optional<double> rate;              ///< events/s; by default, as fast as the window allows
  Client::Request request = {.event = {}, .run = 1, .lumisection = 1};  ///< all but the event's input and number
  std::filesystem::path output;                                         ///< for the result tables; empty for none
  bool validation = false;
  std::vector<Region> regions;
};

/// `progress` and `trouble` are called one at a time.
struct ReplayObserver {
  /// `part` goes from 0 to 1.
  std::function<void(std::uint64_t answered, double part)> progress;
  /// An event has no result, or fails validation.
  std::function<void(const std::string& event, const std::string& cause)> trouble;
  /// The file is usable, but doubtful. This is called on the thread of `replay`.
  std::function<void(const std::string& text)> warning = nullptr;
};

struct ReplaySummary {
  std::uint64_t sent = 0;       ///< with the spoilt events of FRD files, which are refused here without being sent
  std::uint64_t unsent = 0;     ///< due at the given rate, and still held back by the window when the time was up
  std::uint64_t resent = 0;     ///< events sent more than once
  std::uint64_t answered = 0;   ///< all but those that found no server
  std::uint64_t ok = 0;         ///< answered with a result
  std::uint64_t validated = 0;  ///< whose result agrees with the count files
  std::uint64_t tracks = 0;
  std::uint64_t vertices = 0;
  std::uint64_t faults = 0;
  std::set<std::uint32_t> silent_feds;  ///< in any of the results
  std::map<Status, std::uint64_t> by_status;
  std::map<std::string, std::uint64_t> by_server;
  std::map<std::pair<std::string, std::string>, std::uint64_t> by_conditions;  ///< name and hash
  std::map<std::pair<std::string, std::string>, std::uint64_t> by_preset;      ///< likewise
  Client::Seconds time = {};
  Latencies latencies;
  std::vector<std::string> failures;  ///< of the file, the servers or the tables; any of them ends the replay early
};

/// Throws `Error` if it cannot start. After that the summary tells what happened, and the tables have a row for every
/// event that was sent. With tables, a signal that ends the process first leaves them in order.
ReplaySummary replay(const Client::Options& servers, const ReplayOptions& options, const ReplayObserver& observer);

}  // namespace pixeltrack::client
