#pragma once

#include "backends/cpu/arena.h"
#include "backends/cpu/tables.h"
#include "engine/runtime/cancellation.h"
#include "engine/runtime/stage_times.h"
#include "pixeltrack/event.h"
#include "pixeltrack/result.h"

namespace pixeltrack::cpu {

/// What every stage is given.
struct Context {
  const Tables& tables;
  Arena& arena;    ///< for what a stage returns
  Arena& scratch;  ///< for what it does not, under an `Arena::Scope`
  Stopwatch& stopwatch;
  Checkpoints& checkpoints;
  std::int64_t max_reply_bytes;
};

/// Reconstructs one event into an empty result, or throws `TooBusy` or `Cancelled`. There is one for each instruction
/// set.
using Pipeline = void(const Context& context, const Event& event, Result& result);

}  // namespace pixeltrack::cpu
