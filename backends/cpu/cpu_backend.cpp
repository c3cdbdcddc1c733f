#include "backends/cpu/cpu_backend.h"

#include <fmt/format.h>
#include <hwy/targets.h>

#include <algorithm>

#include "backends/cpu/context.h"
#include "engine/runtime/limits.h"
#include "pixeltrack/error.h"

namespace pixeltrack::cpu {

// clang-format off
namespace avx2 { Pipeline reconstruct; }
namespace sse4 { Pipeline reconstruct; }
namespace scalar { Pipeline reconstruct; }
// clang-format on

namespace {

struct InstructionSet {
  std::string name;
  Pipeline* pipeline;
};

/// Best first.
std::vector<InstructionSet> usable_instruction_sets() {
  std::vector<InstructionSet> sets;
  if ((hwy::SupportedTargets() & HWY_AVX2) != 0) sets.push_back({"avx2", avx2::reconstruct});
  if ((hwy::SupportedTargets() & HWY_SSE4) != 0) sets.push_back({"sse4", sse4::reconstruct});
  sets.push_back({"scalar", scalar::reconstruct});
  return sets;
}

InstructionSet choose_instruction_set(const std::string& name) {
  for (const InstructionSet& set : usable_instruction_sets()) {
    if (name == "auto" || name == set.name) return set;
  }
  throw Error(fmt::format("`runtime.instruction_set` is `{}`, but this processor can run only: auto, {}.", name,
                          fmt::join(supported_instruction_sets(), ", ")));
}

class CpuWorker : public Worker {
 public:
  CpuWorker(const Tables& tables, Pipeline* pipeline, StageTimes& times)
      : tables_(tables), pipeline_(pipeline), times_(times) {}

 private:
  void run(std::span<const Work> batch) override {
    for (const Work& work : batch) {
      try {
        Stopwatch stopwatch(times_);
        pipeline_({tables_, arena_, scratch_, stopwatch}, *work.event, *work.result);
        arena_.reset();
        scratch_.reset();
      } catch (const TooBusy& cause) {
        release_memory();
        refuse(*work.result, Status::kTooBusy, cause.what());
      } catch (...) {
        release_memory();
        throw;
      }
    }
  }

  void release_memory() {
    arena_.release();
    scratch_.release();
  }

  const Tables& tables_;
  Pipeline* pipeline_;
  StageTimes& times_;
  Arena arena_;
  Arena scratch_;
};

class CpuBackend : public Backend {
 public:
  CpuBackend(const Conditions& conditions, const Settings& settings)
      : instruction_set_(choose_instruction_set(settings.runtime.instruction_set)),
        tables_(conditions, settings.reconstruction, settings.limits) {}

  std::string name() const override { return "cpu"; }
  std::string device() const override { return describe_device(instruction_set_.name); }
  std::unique_ptr<Worker> make_worker() const override {
    return std::make_unique<CpuWorker>(tables_, instruction_set_.pipeline, stage_times());
  }

 private:
  InstructionSet instruction_set_;
  Tables tables_;
};

}  // namespace

std::vector<std::string> supported_instruction_sets() {
  std::vector<std::string> names;
  for (const InstructionSet& set : usable_instruction_sets()) names.push_back(set.name);
  return names;
}

std::string describe_device(const std::string& instruction_set) {
  return "x86-64, " + instruction_set;
}

std::unique_ptr<Backend> make_backend(const Conditions& conditions, const Settings& settings) {
  return std::make_unique<CpuBackend>(conditions, settings);
}

}  // namespace pixeltrack::cpu
