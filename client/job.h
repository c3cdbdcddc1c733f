// An event, from its submission to its callback.
#pragma once

#include <list>
#include <optional>
#include <string>

#include "pixeltrack/client.h"
#include "pixeltrack/v1/reconstruction.pb.h"

namespace pixeltrack::client {

using Clock = Client::Clock;
using Seconds = Client::Seconds;

/// The messages outlive the event, so that the next one finds their memory.
struct Job {
  v1::ReconstructRequest request;
  v1::ReconstructReply reply;

  struct Progress {
    Client::Callback done = {};
    std::optional<Seconds> budget = {};
    Clock::time_point called = {};  ///< when the budget began
    Clock::time_point submitted = {};
    Clock::time_point sent = {};  ///< the latest time
    Clock::time_point finished = {};
    int attempts = 0;
    int deaths = 0;    ///< of servers that had it in flight
    int failures = 0;  ///< replies with STATUS_FAILED
    std::string server = {};
    Client::Failure failure = Client::Failure::kNone;
  } progress;

  /// A suspect is sent alone, and fails if that server dies too.
  static constexpr int kSuspectDeaths = 2;
  bool suspect() const { return progress.deaths >= kSuspectDeaths; }
  std::optional<Seconds> budget_left(Clock::time_point now) const {
    return progress.budget ? std::optional(*progress.budget - (now - progress.called)) : std::nullopt;
  }
};

/// A job is in exactly one list at any time and moves by splicing, so it can be neither lost nor doubled.
using Jobs = std::list<Job>;

}  // namespace pixeltrack::client
