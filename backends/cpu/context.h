// What every stage of the cpu back end is given.
#pragma once

#include "backends/cpu/arena.h"
#include "engine/model/reconstruction_settings.h"
#include "engine/physics/cut_tables.h"
#include "engine/physics/space_point.h"
#include "engine/runtime/cancellation.h"
#include "engine/runtime/stage_times.h"
#include "pixeltrack/event.h"
#include "pixeltrack/result.h"

namespace pixeltrack {
class Assignment;
}

namespace pixeltrack::cpu {

struct ReadoutTables;

/// One set of conditions with one preset. All workers of a back end share these, and all presets what they point to.
struct Tables {
  MethodSettings settings;
  Limits limits;
  const ModuleRow<float>* modules;
  const ReadoutTables* readout;  ///< null if the detector takes no raw data
  CutTables cuts;
  Network network;
};

struct Context {
  const Tables& tables;
  Arena& arena;    ///< for what a stage returns
  Arena& scratch;  ///< for what a stage needs only while it runs, under an `Arena::Scope`
  Stopwatch& stopwatch;
  Checkpoints& checkpoints;
  std::int64_t max_reply_bytes;
};

/// Reconstructs the assignment's event into an empty result, or throws `TooBusy` or `Cancelled`. Each instruction set
/// has such a function.
using Pipeline = void(const Context& context, Assignment& assignment, Result& result);

}  // namespace pixeltrack::cpu
