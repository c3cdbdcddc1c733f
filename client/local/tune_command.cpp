#include "client/local/tune_command.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <unistd.h>

#include <algorithm>
#include <functional>

#include "backends/registry.h"
#include "client/local/input_events.h"
#include "client/local/tuner.h"
#include "engine/catalogue/catalogue.h"
#include "engine/runtime/scheduler.h"
#include "engine/settings/settings_file.h"

namespace pixeltrack {
namespace {

/// How many events to tune on, unless --events says: enough for a fair mix, and few enough to check all their
/// products for each candidate.
constexpr std::uint64_t kUsualSample = 50;

/// This is checked first, so that a minute's search is not lost to a wrong path.
void expect_writable(const std::filesystem::path& file) {
  const std::filesystem::path folder = std::filesystem::absolute(file).parent_path();
  if (std::filesystem::is_directory(file) ||
      access((std::filesystem::exists(file) ? file : folder).c_str(), W_OK) != 0) {
    throw Error(fmt::format("{}: cannot write the tuned settings there.", file.string()));
  }
}

/// Replaces each setting of `start` that is 0, for automatic, with the back ends' own choice, and notes in `plan` which
/// settings they have to tune. Returns the back ends' names.
std::vector<std::string> survey(const Backends& backends, int max_threads, Settings& start, TuningPlan& plan) {
  std::vector<std::string> names;
  for (const auto& backend : backends) {
    names.push_back(describe(*backend));
    if (backend->name() == "cpu") {
      plan.max_threads = max_threads;
      start.server.threads = start.server.threads > 0 ? std::min(start.server.threads, max_threads) : max_threads;
    } else if (!plan.batches) {
      plan.batches = true;
      start.runtime.streams = backend->workers(max_threads);
      start.runtime.batch_size = static_cast<int>(backend->make_worker()->batch_size());
    }
  }
  return names;
}

}  // namespace

void run_tuning(const TuneOptions& tuning, const StandaloneOptions& options, const Settings& narrowed, Settings given) {
  const auto started = std::chrono::steady_clock::now();
  expect_writable(tuning.file);
  const Conditions conditions = read_any_conditions(narrowed.conditions.front().folder);
  const InputEvents input(options, narrowed, options.max_events >= 0 ? options.max_events : kUsualSample);
  const std::span<const Event> events = input.views();
  const auto open = [&](const Settings& settings) { return make_backends(conditions, settings); };
  const auto print = [](const std::string& line) {
    fmt::print("{}\n", line);
    std::fflush(stdout);
  };

  Settings start = narrowed;
  TuningPlan plan = {.max_latency_ms = tuning.max_latency_ms};
  const std::vector<std::string> backends =
      survey(open(start), options.threads > 0 ? options.threads : available_cores(), start, plan);
  const std::string subject = fmt::format("{} events on {}", events.size(), fmt::join(backends, ", "));
  print("Tuning with " + subject);
  const Trials trials(open, events, start);
  plan.budget = std::max<Seconds>(Seconds(tuning.seconds) - (std::chrono::steady_clock::now() - started), Seconds(0));
  const Tuned tuned = tune(start, plan, std::bind_front(&Trials::run, &trials), print);

  const std::string summary =
      fmt::format("{:.1f} events/s with a p99 latency of {:.4g} ms, from {:.1f} events/s and {:.4g} ms",
                  tuned.trial.events_per_second, tuned.trial.p99_latency_ms, tuned.start.events_per_second,
                  tuned.start.p99_latency_ms);
  given.runtime = tuned.settings.runtime;
  given.server.threads = tuned.settings.server.threads;
  OutputFile file(tuning.file);
  file.write_text(fmt::format("# Tuned by pixeltrack-standalone with {}:\n# {}.\n{}", subject, summary,
                              format_changed_settings(given)));
  file.close();

  if (tuned.out_of_time) print("Some candidates did not fit in the time; --tune-seconds gives more");
  if (tuned.wrong_candidates > 0) {
    fmt::print(stderr, "{} candidates gave wrong output, which is a bug in pixeltrack or a faulty device\n",
               tuned.wrong_candidates);
  }
  print(fmt::format("Wrote {}: {}", tuning.file.string(), summary));
}

}  // namespace pixeltrack
