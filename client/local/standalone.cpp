#include "client/local/standalone.h"

#include <fmt/core.h>

#include <atomic>
#include <ctime>
#include <iostream>
#include <optional>

#include "backends/registry.h"
#include "client/local/cpu_comparison.h"
#include "client/local/event_loop.h"
#include "client/local/event_setups.h"
#include "client/local/histograms.h"
#include "client/local/input_events.h"
#include "engine/catalogue/catalogue.h"
#include "engine/formats/event_files.h"
#include "engine/formats/result_tables.h"
#include "engine/formats/submission_file.h"
#include "engine/model/results.h"
#include "engine/system/interruption.h"
#include "engine/system/progress_bar.h"

namespace pixeltrack {
namespace {

/// For `--empty`, which measures everything but the reconstruction.
class EmptyBackend : public Backend {
 public:
  std::string name() const override { return "empty"; }
  std::string device() const override { return "no reconstruction"; }
  std::unique_ptr<Worker> make_worker() const override { return std::make_unique<Idler>(); }

 private:
  class Idler : public Worker {
    void run(std::span<const Work> /*batch*/) override {}
  };
};

/// Does with each result what the flags ask for.
class Outputs {
 public:
  Outputs(const StandaloneOptions& options, const Settings& settings, const InputEvents& input)
      : options_(options), input_(input), compares_(options.compare_with_cpu) {
    const std::span<const Event> events = input.views();
    if (options.validation) validator_.emplace(options.data, events.size());
    if (!options.output.empty()) {
      tables_.emplace(options.output);
      on_interruption_.emplace([this](const std::string& cause) {
        tables_->abandon(cause);
        std::cerr << "pixeltrack-standalone: " << cause << "; the tables are incomplete.\n";
      });
    }
    if (!options.submission.empty()) {
      submission_.emplace(options.submission);
      for (std::size_t i = 0; i < events.size(); ++i) submission_->expect(i + 1, input.events()[i]);
    }
    if (options.histogram) histograms_.emplace();
    if (compares_) on_cpu_ = results_on_cpu(input, products(options.products), options, settings);
  }

  /// Adds to `wanted` the products that the outputs need.
  Products products(Products wanted) const {
    if (tables_ || compares_) {
      wanted.hits |= ResultTables::kProducts.hits;
      wanted.pixels |= ResultTables::kProducts.pixels;
      wanted.rejected_tracks |= ResultTables::kProducts.rejected_tracks;
      wanted.track_details |= ResultTables::kProducts.track_details;
    }
    if (histograms_) wanted.hits = wanted.pixels = true;
    return wanted;
  }

  /// `place` counts the events of the run from 1.
  void add(std::uint64_t place, const Job& job) {
    const Result& result = job.result;
    const std::uint64_t event = input_.number_at(place);
    const std::size_t index_in_file = (place - 1) % input_.views().size();
    const std::optional<EventName>& own_name = input_.events()[index_in_file].own_name;
    const auto complain = [&](const std::string& complaint) {
      constexpr std::uint64_t kMostListed = 20;
      if (++failures_ > kMostListed) return;
      bar_.erase();
      fmt::print(stderr, "{} {}\n", describe_event(event, own_name), complaint);
    };
    if (tables_) {
      tables_->set_name(place, event, own_name.value_or(EventName{options_.time, event}));
      tables_->add(place, result, provenance_of(job));
    }
    if (submission_) submission_->add(place, result);
    if (result.status != Status::kOk) {
      complain(fmt::format("has no result ({}): {}", name(result.status), result.message));
      return;
    }
    if (histograms_) histograms_->fill(result);
    if (const auto part = compares_ ? first_difference(result, on_cpu_[index_in_file]) : std::nullopt) {
      return complain("differs from the cpu back end's in " + *part);
    }
    if (!validator_) return;
    if (const auto gap = validator_->check(index_in_file, result)) {
      complain("fails the validation: " + *gap);
    }
  }

  void show_progress(std::uint64_t done, double fraction) { bar_.show(done, fraction); }

  /// Returns whether all went well.
  bool finish(std::uint64_t events, const std::string& backend) {
    bar_.erase();
    if (tables_) tables_->close();
    if (submission_) submission_->close();
    if (histograms_) histograms_->write("histograms_" + backend + ".txt");
    if (failures_ > 0) {
      fmt::print(stderr, "{} of {} events failed\n", failures_, events);
    } else {
      if (validator_) fmt::print("All {} events passed the validation\n", events);
      if (compares_) fmt::print("All {} events have the bits of the cpu back end\n", events);
    }
    return failures_ == 0;
  }

 private:
  Provenance provenance_of(const Job& job) const {
    if (!job.setup) return {};
    const auto& setup = static_cast<const NamedSetup&>(*job.setup);
    return {PIXELTRACK_VERSION, setup.conditions.name, setup.conditions.hash,
            options_.preset,    setup.preset.hash,     job.waited,
            job.worked};
  }

  const StandaloneOptions& options_;
  const InputEvents& input_;
  bool compares_;
  std::vector<Result> on_cpu_;
  std::optional<Validator> validator_;
  std::optional<ResultTables> tables_;
  std::optional<SubmissionFile> submission_;
  std::optional<OnInterruption> on_interruption_;
  std::optional<Histograms> histograms_;
  ProgressBar bar_;
  std::uint64_t failures_ = 0;
};

/// Warns of the first event whose charges suggest wrong calibration factors, and of no later one.
void warn_of_wrong_charges(const EventSetups& setups, std::span<const Event> events) {
  for (std::size_t i = 0; i < events.size(); ++i) {
    if (setups.of(i) == nullptr || !setups.of(i)->charge_watch || events[i].hits) continue;
    if (const std::optional<std::string> warning = setups.of(i)->charge_watch->check(events[i].fragments)) {
      fmt::print(stderr, "warning: in event {}, {}.\n", i + 1, *warning);
      return;
    }
  }
}

double cpu_seconds() {
  return static_cast<double>(std::clock()) / CLOCKS_PER_SEC;
}

void print_profile(const Backends& backends, std::uint64_t events) {
  for (const auto& backend : backends) {
    fmt::print("Microseconds per event on {}:\n", describe(*backend));
    for (const StageTime& stage : backend->stage_times().totals()) {
      fmt::print("  {:16}{:10.2f}\n", stage.name, 1e6 * stage.seconds / static_cast<double>(events));
    }
  }
}

}  // namespace

Settings with_conditions(const StandaloneOptions& options, Settings settings) {
  if (!options.conditions.empty()) {
    // When a saved event is replayed with a copy of its conditions, the copy must have the saved hash.
    const std::string hash =
        options.replay.empty() || settings.conditions.empty() ? "" : settings.conditions.front().hash;
    settings.conditions = {covering_every_run(options.conditions)};
    settings.conditions[0].hash = hash;
  }
  if (settings.conditions.empty()) settings.conditions = {covering_every_run(options.data)};
  return settings;
}

int run_standalone(const StandaloneOptions& options, const Settings& settings) {
  Backends backends = open_backends(settings, [](const std::string& note) { fmt::print("{}\n", note); });
  if (options.empty) {
    backends.clear();
    backends.push_back(std::make_unique<EmptyBackend>());
  }
  const Catalogue catalogue(backends, settings);
  const InputEvents input(options, settings, options.max_events >= 0 ? options.max_events : UINT64_MAX);
  const std::span<const Event> events = input.views();
  const EventSetups setups(catalogue, input, options.time);
  warn_of_wrong_charges(setups, events);
  Outputs outputs(options, settings, input);

  std::atomic<bool> faulted = false;
  const auto report_fault = [&](const std::string& cause) {
    fmt::print(stderr, "a back end has failed: {}\n", cause);
    faulted = true;
  };
  Scheduler scheduler(
      backends,
      {.threads = options.threads, .batch_wait_ms = settings.runtime.batch_wait_ms, .on_fault = report_fault});
  LoopPlan plan = {.events = events.empty() ? 0 : static_cast<std::uint64_t>(options.warmup_events),
                   .in_flight = options.streams > 0 ? options.streams : scheduler.capacity(),
                   .products = outputs.products(options.products),
                   .beam_spot = options.beam_spot,
                   .prepare = std::bind_front(&EventSetups::prepare, &setups)};
  for (const auto& backend : backends) fmt::print("Back end {}\n", describe(*backend));
  for (const ConditionsSet& set : catalogue.sets()) fmt::print("Conditions {} with the hash {}\n", set.name, set.hash);
  fmt::print("Preset {} with the hash {}\n", options.preset, catalogue.presets().front().hash);
  fmt::print("{} threads, {} concurrent events, {} events in memory\n", scheduler.threads(), plan.in_flight,
             events.size());
  std::fflush(stdout);
  run_event_loop(scheduler, events, plan, [](std::uint64_t, const Job&) {});

  if (options.seconds) {
    plan.events = UINT64_MAX;
    plan.duration = std::chrono::duration<double>(*options.seconds);
  } else {
    plan.events = options.max_events >= 0 ? options.max_events : events.size();
  }
  if (options.profile) {
    for (const auto& backend : backends) backend->stage_times().enable();
  }
  const auto start = std::chrono::steady_clock::now();
  const double cpu_start = cpu_seconds();
  std::uint64_t finished = 0;
  const std::uint64_t done = run_event_loop(scheduler, events, plan, [&](std::uint64_t place, const Job& job) {
    outputs.add(place, job);
    ++finished;
    outputs.show_progress(finished, options.seconds ? (std::chrono::steady_clock::now() - start) / plan.duration
                                                    : static_cast<double>(finished) / static_cast<double>(plan.events));
  });
  const double cpu = cpu_seconds() - cpu_start;
  const double seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();

  const bool all_well = outputs.finish(done, backends.front()->name()) && !faulted;
  if (options.profile) print_profile(backends, done);
  fmt::print("Processed {} events in {:e} seconds, throughput {:g} events/s, CPU usage per thread: {:.1f}%\n", done,
             seconds, static_cast<double>(done) / seconds, 100 * cpu / seconds / scheduler.threads());
  return all_well ? 0 : 1;
}

}  // namespace pixeltrack
