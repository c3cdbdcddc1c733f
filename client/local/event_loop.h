// Runs the events of a file through a scheduler, round and round.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>

#include <optional>
#include <span>
#include <vector>

#include "engine/runtime/scheduler.h"
#include "pixeltrack/event.h"

namespace pixeltrack {

struct LoopPlan {
  std::uint64_t events = UINT64_MAX;
  /// No event starts later than this after the first.
  std::chrono::duration<double> duration = std::chrono::duration<double>::max();
  /// If this is not 0, the loop runs on past `duration` until its count of events is a multiple of this, and is at
  /// least `in_flight`.
  std::uint64_t stop_at_multiple_of = 0;
  int in_flight = 1;
  Products products = {};
  std::optional<BeamSpot> beam_spot = std::nullopt;
  /// Gives the job its setup for the event with this index; or gives it a refusal as its result, and returns false.
  /// Without this function, every event has the setup that the back ends were made with.
  std::function<bool(std::size_t index, Job& job)> prepare = nullptr;
  std::vector<double>* latencies = nullptr;  ///< gets the seconds from each submission to its result
};

/// Gets the event's place in the run, from 1, and its finished job. Calls come from any thread, but never overlap.
using ResultSink = std::function<void(std::uint64_t, const Job&)>;

/// Returns how many events ran. An exception from `sink` stops the loop, and is thrown again here.
std::uint64_t run_event_loop(Scheduler& scheduler, std::span<const Event> events, const LoopPlan& plan,
                             const ResultSink& sink);

}  // namespace pixeltrack
