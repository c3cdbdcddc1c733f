#include <algorithm>
#include <cmath>
#include <iostream>

#include "backends/registry.h"
#include "client/local/standalone.h"
#include "client/local/tune_command.h"
#include "engine/catalogue/catalogue.h"
#include "engine/catalogue/check_config.h"
#include "engine/formats/saved_event.h"
#include "engine/formats/trackml.h"
#include "engine/settings/event_options.h"
#include "engine/settings/program.h"

namespace pixeltrack {
namespace {

void add_run_flags(CLI::App& app, StandaloneOptions& options) {
  const CLI::Range all_or_count(std::int64_t{-1}, std::int64_t{1} << 60);
  app.add_option("--data", options.data, "The data-set folder (default: 'data' beside this program)");
  app.add_option("--numberOfThreads", options.threads, "Threads; 0 for all cores (default: 1)")
      ->check(CLI::Range(0, kMaxThreads));
  app.add_option("--numberOfStreams", options.streams,
                 "Events in flight; 0 for as many as the back ends can use (default)")
      ->check(CLI::Range(0, 1 << 16));
  app.add_option("--warmupEvents", options.warmup_events, "Events to run before the clock starts (default: 0)")
      ->check(CLI::Range(std::int64_t{0}, std::int64_t{1} << 60));
  app.add_option("--maxEvents", options.max_events,
                 "Events to run, cycling through the file; -1 for one pass (default)")
      ->check(all_or_count);
  app.add_option("--runForMinutes", options.minutes, "Cycle through the file for this long; -1 for off (default)");
  app.add_flag("--transfer")->description("Accepted and ignored: results always end up in host memory");
  auto* validation =
      app.add_flag("--validation", options.validation, "Hold each event against the folder's count files");
  auto* histogram = app.add_flag("--histogram", options.histogram, "Write histograms_<backend>.txt");
  auto* output = app.add_option("--output", options.output, "Write the result tables to this folder");
  auto* comparison = app.add_flag("--compare-with-cpu", options.compare_with_cpu,
                                  "Hold the bits of each result against those of the cpu back end");
  app.add_flag("--empty", options.empty, "Reconstruct nothing, to measure the rest")
      ->excludes(validation, histogram, output, comparison);
  app.add_flag("--profile", options.profile, "Print the time of each stage; timing them slows the run");
}

/// The flags for what a request to a server would say.
void add_request_flags(CLI::App& app, StandaloneOptions& options) {
  app.add_option("--conditions", options.conditions,
                 "A folder of conditions (default: the set that the settings list for --run, else --data)");
  app.add_option("--run", options.time.run, "The events' run, which chooses among the settings' conditions");
  app.add_option("--lumisection", options.time.lumisection, "Their lumisection (default: 1)");
  app.add_option("--preset", options.preset, "A shipped preset, such as clean, or one that the settings list")
      ->type_name("NAME");
  const auto set_beam_spot = [&options](const std::string& text) {
    options.beam_spot = parse_beam_spot(text);
    if (!options.beam_spot) throw CLI::ValidationError("--beam-spot", "must be three numbers, such as 0.01,0.04,-0.1");
  };
  app.add_option_function<std::string>("--beam-spot", set_beam_spot, "In cm, in place of the conditions' own")
      ->type_name("X,Y,Z");
  add_region_flag(app, options.regions)->excludes("--validation");
  app.add_option("--replay", options.replay, "The folder of an event that a server has saved")
      ->excludes("--data", "--run", "--lumisection", "--preset", "--beam-spot", "--region", "--config");
  // The file's positions are already measured from a beam spot, and the count files are about raw data.
  app.add_option("--hits", options.hits, "A hits.csv to reconstruct; --data then gives only the conditions")
      ->type_name("FILE")
      ->excludes("--replay", "--beam-spot", "--validation");
  auto* trackml = app.add_option("--trackml", options.trackml, "A folder of TrackML events to reconstruct")
                      ->type_name("DIR")
                      ->excludes("--hits", "--replay", "--validation");
  app.add_option("--submission", options.submission, "Write the tracks in the TrackML challenge's format")
      ->type_name("FILE")
      ->needs(trackml)
      ->excludes("--empty");
}

void add_tuning_flags(CLI::App& app, TuneOptions& tuning) {
  auto* tune = app.add_option("--tune", tuning.file, "Search for the fastest settings, and write them to this file")
                   ->excludes("--numberOfStreams", "--warmupEvents", "--runForMinutes", "--validation", "--histogram",
                              "--output", "--empty", "--profile", "--replay", "--beam-spot", "--check-config",
                              "--compare-with-cpu", "--submission");
  app.add_option("--tune-seconds", tuning.seconds, "How long it may take (default: 60)")->needs(tune);
  app.add_option("--tune-latency", tuning.max_latency_ms, "A limit on the 99th percentile of latency (default: none)")
      ->type_name("MS")
      ->needs(tune);
}

void check_durations(const StandaloneOptions& options, const TuneOptions& tuning) {
  const auto check = [](const char* flag, double value) {
    if (!(value >= 0 && std::isfinite(value)))
      throw CLI::ValidationError(flag, "must be a number that is not negative");
  };
  if (options.minutes != -1) check("--runForMinutes", options.minutes);
  if (options.minutes >= 0 && options.max_events >= 0) throw CLI::ExcludesError("--runForMinutes", "--maxEvents");
  check("--tune-seconds", tuning.seconds);
  check("--tune-latency", tuning.max_latency_ms);
}

void take_saved_event(StandaloneOptions& options, SettingsFlags& settings_flags) {
  const SavedEvent saved = read_saved_event(options.replay);
  options.data = options.replay;
  options.time = saved.time;
  options.beam_spot = saved.beam_spot;
  options.products = saved.products;
  options.regions = saved.regions;
  settings_flags.file = options.replay / kSavedSettingsFile;
}

/// The folder of TrackML's events also gives the conditions, unless something else does.
void take_trackml_folder(StandaloneOptions& options, const Settings& settings) {
  if (options.conditions.empty() && settings.conditions.empty()) needed_trackml_detectors(options.trackml);
  options.data = options.trackml;
}

}  // namespace
}  // namespace pixeltrack

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): only a mistake in the flags' definitions throws
  using namespace pixeltrack;
  CLI::App app("Reconstructs the events of a data set without a network, and measures the throughput.",
               "pixeltrack-standalone");
  app.footer("Example:\n  pixeltrack-standalone --data sample --numberOfThreads 2 --maxEvents 1000 --validation");

  StandaloneOptions options;
  TuneOptions tuning;
  add_run_flags(app, options);
  SettingsFlags settings_flags(app);
  const BackendFlags backend_flags(app, list_backends);
  add_request_flags(app, options);
  add_tuning_flags(app, tuning);

  return run_program(app, argc, argv, [&] {
    check_durations(options, tuning);
    if (!options.replay.empty()) take_saved_event(options, settings_flags);
    Settings given = settings_flags.read();
    if (options.data.empty() && !options.trackml.empty()) take_trackml_folder(options, given);
    backend_flags.apply(given.runtime);
    if (settings_flags.check_only()) {
      const bool folder_named = !options.data.empty() || !options.conditions.empty();
      check_runtime_settings(given.runtime);
      std::cout << check_config(folder_named ? with_conditions(options, given) : given);
      return 0;
    }
    if (options.data.empty()) options.data = std::filesystem::canonical("/proc/self/exe").parent_path() / "data";
    const Settings settings = with_conditions(options, given);
    const auto expect_run_is_known = [&](const std::vector<ConditionsSource>& sets) {
      if (app.count("--run") > 0 || !options.replay.empty()) return;
      if (std::ranges::any_of(sets, &ConditionsSource::covers_every_run)) return;
      throw CLI::ValidationError("--run", "is needed, to choose among the conditions that the settings list");
    };
    expect_run_is_known(settings.conditions);
    const Settings narrowed = narrow_settings(settings, options.preset, options.time);
    expect_run_is_known(narrowed.conditions);  // the set that covers every run may be another detector's
    if (!options.replay.empty()) options.preset = read_saved_event(options.replay).preset;
    if (app.count("--tune") == 0) return run_standalone(options, narrowed);
    if (app.count("--numberOfThreads") == 0) options.threads = 0;
    run_tuning(tuning, options, narrowed, given);
    return 0;
  });
}
