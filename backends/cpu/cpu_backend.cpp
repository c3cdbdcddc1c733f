#include "backends/cpu/cpu_backend.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <hwy/targets.h>

#include <algorithm>
#include <atomic>
#include <optional>

#include "backends/cpu/context.h"
#include "backends/cpu/raw/readout_tables.h"
#include "engine/runtime/assignment.h"
#include "engine/runtime/hit_input.h"
#include "engine/runtime/limits.h"
#include "engine/runtime/tracking_tables.h"
#include "pixeltrack/error.h"

namespace pixeltrack::cpu {

// clang-format off
namespace avx512_vbmi2 { Pipeline reconstruct; }
namespace avx512 { Pipeline reconstruct; }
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
  if ((hwy::SupportedTargets() & HWY_AVX3_DL) != 0) sets.push_back({"avx512_vbmi2", avx512_vbmi2::reconstruct});
  if ((hwy::SupportedTargets() & HWY_AVX3) != 0) sets.push_back({"avx512", avx512::reconstruct});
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

/// Sums over all arenas of a back end. Memory is live while it holds tables or an event. As in a cache, `hits` counts
/// the events that needed no new memory, and `misses` the others.
struct ArenaCounts {
  std::atomic<std::int64_t> live_bytes = 0;
  std::atomic<std::int64_t> cached_bytes = 0;
  std::atomic<std::int64_t> hits = 0;
  std::atomic<std::int64_t> misses = 0;
};

struct CpuPrepared : Prepared {
  Tables tables;
  std::unique_ptr<const HostTables> host;
};

/// Owns one set of conditions, and its `Prepared` for each preset.
class Resident {
 public:
  Resident(const Conditions& conditions, std::span<const ReconstructionSettings> presets, const Limits& limits,
           ArenaCounts& counts)
      : counts_(counts),
        detector_(conditions.detector),
        modules_(make_module_rows(detector_)),
        presets_(presets.size()) {
    if (conditions.readout) readout_.emplace(*conditions.readout);
    for (std::size_t i = 0; i < presets.size(); ++i) {
      const ReconstructionSettings settings = applied_to(conditions, presets[i]);
      Tables& tables = presets_[i].tables;
      tables.settings = settings;
      tables.limits = limits;
      tables.network = settings.network;
      presets_[i].host = std::make_unique<HostTables>(conditions, detector_, settings, limits);
      tables.modules = modules_.data();
      tables.readout = readout_ ? &*readout_ : nullptr;
      make_cut_tables(detector_, settings, tables.cuts);
    }
    counts_.live_bytes += bytes();
  }
  ~Resident() { counts_.live_bytes -= bytes(); }

  const Prepared* of_preset(std::size_t index) const { return &presets_[index]; }

 private:
  std::int64_t bytes() const { return static_cast<std::int64_t>(readout_ ? readout_->memory.mapped_bytes() : 0); }

  ArenaCounts& counts_;
  Detector detector_;
  std::vector<ModuleRow<float>> modules_;
  std::optional<ReadoutTables> readout_;
  std::vector<CpuPrepared> presets_;
};

class CpuWorker : public Worker {
 public:
  CpuWorker(const Prepared* own, Pipeline* pipeline, StageTimes& times, ArenaCounts& counts)
      : own_(own), pipeline_(pipeline), times_(times), counts_(counts) {}
  ~CpuWorker() override { counts_.cached_bytes -= mapped_bytes(); }

 private:
  /// Counts the arenas as live for the time of one event.
  class InUse {
   public:
    explicit InUse(CpuWorker& worker) : worker_(worker), bytes_(worker.mapped_bytes()) {
      worker_.counts_.cached_bytes -= bytes_;
      worker_.counts_.live_bytes += bytes_;
    }
    ~InUse() {
      worker_.counts_.live_bytes -= bytes_;
      worker_.counts_.cached_bytes += worker_.mapped_bytes();
    }

    void count_hit_or_miss() const {
      ++(worker_.mapped_bytes() > bytes_ ? worker_.counts_.misses : worker_.counts_.hits);
    }

   private:
    CpuWorker& worker_;
    std::int64_t bytes_;
  };

  void run(std::span<const Work> batch) override {
    const Prepared* const prepared = batch.front().prepared != nullptr ? batch.front().prepared : own_;
    if (prepared == nullptr) return refuse_for_lack_of_conditions(batch);
    const auto& setup = static_cast<const CpuPrepared&>(*prepared);
    for (const Work& work : batch) {
      const InUse in_use(*this);
      try {
        Stopwatch stopwatch(times_);
        Checkpoints checkpoints(work.cancellation);
        assignment_.begin(*setup.host, *work.event, work.census);
        pipeline_({setup.tables, arena_, scratch_, stopwatch, checkpoints, work.max_reply_bytes}, assignment_,
                  *work.result);
        assignment_.finish(*work.result);
        in_use.count_hit_or_miss();
        arena_.reset();
        scratch_.reset();
      } catch (const TooBusy& cause) {
        in_use.count_hit_or_miss();
        release_memory(*work.result);
        refuse(*work.result, Status::kTooBusy, cause.what());
      } catch (const InvalidEvent& cause) {
        refuse(*work.result, Status::kInvalid, cause.what());
      } catch (const Cancelled&) {
        release_memory(*work.result);
        refuse_as_cancelled(*work.result);
      } catch (...) {
        release_memory(*work.result);
        throw;
      }
    }
  }

  std::int64_t mapped_bytes() const {
    return static_cast<std::int64_t>(arena_.mapped_bytes() + scratch_.mapped_bytes());
  }

  void release_memory(Result& unfinished) {
    arena_.release();
    scratch_.release();
    assignment_ = {};
    unfinished = {};
  }

  const Prepared* own_;
  Pipeline* pipeline_;
  StageTimes& times_;
  ArenaCounts& counts_;
  Arena arena_;
  Arena scratch_;
  Assignment assignment_;
};

class CpuBackend final : public Backend {
 public:
  CpuBackend(const Conditions* conditions, const Settings& settings)
      : instruction_set_(choose_instruction_set(settings.runtime.instruction_set)), limits_(settings.limits) {
    if (conditions != nullptr) own_ = CpuBackend::prepare(*conditions, {&settings.reconstruction, 1}).front();
  }

  std::string name() const override { return "cpu"; }
  std::string device() const override { return describe_device(instruction_set_.name); }

  PreparedList prepare(const Conditions& conditions, std::span<const ReconstructionSettings> presets) const override {
    const auto set = std::make_shared<Resident>(conditions, presets, limits_, counts_);
    PreparedList prepared;
    for (std::size_t i = 0; i < presets.size(); ++i) prepared.emplace_back(set, set->of_preset(i));
    return prepared;
  }

  std::unique_ptr<Worker> make_worker() const override {
    return std::make_unique<CpuWorker>(own_.get(), instruction_set_.pipeline, stage_times(), counts_);
  }

  std::vector<MemoryUse> memory_use() const override {
    return {{"host", counts_.live_bytes, counts_.cached_bytes, counts_.hits, counts_.misses}};
  }

 private:
  InstructionSet instruction_set_;
  Limits limits_;
  mutable ArenaCounts counts_;
  std::shared_ptr<const Prepared> own_;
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

std::unique_ptr<Backend> make_backend(const Conditions* conditions, const Settings& settings) {
  return std::make_unique<CpuBackend>(conditions, settings);
}

}  // namespace pixeltrack::cpu
