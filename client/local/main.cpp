#include <algorithm>

#include <iostream>

#include "backends/registry.h"
#include "client/local/standalone.h"
#include "client/local/tune_command.h"
#include "engine/catalogue/catalogue.h"
#include "engine/catalogue/check_config.h"
#include "engine/formats/conditions_files.h"
#include "engine/formats/frd_files.h"
#include "engine/formats/saved_event.h"
#include "engine/formats/trackml.h"
#include "engine/settings/program.h"
#include "engine/settings/settings_file.h"

namespace pixeltrack {
namespace {

/// The original program takes -1 for "no limit", and so do the flags that we share with it.
CLI::Validator or_minus_one(const CLI::Validator& validator) {
  return {[validator](std::string& text) { return text == "-1" ? "" : validator(text); }, ""};
}

/// The second name of a flag is that of the original program.
void add_load_flags(CLI::App& app, StandaloneOptions& options) {
  constexpr std::uint64_t kMostEvents = std::uint64_t{1} << 60;
  constexpr double kLongest = 1e9;
  app.add_option("--events,--maxEvents", options.max_events,
                 "Events to run, going round the file if it has fewer (default: -1, for each once)")
      ->type_name("N")
      ->transform(or_minus_one(whole_number(0, kMostEvents)));
  auto* duration =
      app.add_option("--duration", options.seconds, "Go round the file for this long, in place of --events")
          ->type_name("SECONDS")
          ->check(number_between(0, kLongest));
  const auto set_minutes = [&options](double minutes) {
    if (minutes >= 0) options.seconds = 60 * minutes;
  };
  app.add_option_function<double>("--runForMinutes", set_minutes, "The same in minutes")
      ->type_name("MINUTES")
      ->check(or_minus_one(number_between(0, kLongest)))
      ->excludes(duration);
  app.add_option("--threads,--numberOfThreads", options.threads, "Threads, or 0 for one on each core (default: 1)")
      ->type_name("N")
      ->transform(whole_number(0, kMaxThreads));
  app.add_option("--in-flight,--numberOfStreams", options.streams,
                 "Events in work at a time (default: 0, for as many as the back ends can use)")
      ->type_name("N")
      ->transform(whole_number(0, 1 << 16));
  app.add_option("--warmup-events,--warmupEvents", options.warmup_events,
                 "Events to run before the clock starts (default: 0)")
      ->type_name("N")
      ->transform(whole_number(0, kMostEvents));
}

void add_output_flags(CLI::App& app, StandaloneOptions& options) {
  auto* output = app.add_option("--output", options.output, "Write the result tables to this folder")->type_name("DIR");
  auto* validation = app.add_flag("--validation", options.validation,
                                  "Check each result against the counts that the data set expects");
  auto* histogram =
      app.add_flag("--histogram", options.histogram, "Write histograms_<backend>.txt to the current folder");
  auto* comparison = app.add_flag("--compare-with-cpu", options.compare_with_cpu,
                                  "Check that each result has the same bits as on the cpu back end");
  app.add_flag("--profile", options.profile, "Print the time of each stage; timing them slows the run");
  app.add_flag("--empty", options.empty, "Reconstruct nothing, to measure the program's own overhead")
      ->excludes(validation, histogram, output, comparison);
  app.add_flag("--transfer")->description("Has no effect; the original program takes it");
}

/// The flags for what a request to a server would say.
void add_request_flags(CLI::App& app, StandaloneOptions& options) {
  app.add_option("--preset", options.preset,
                 "The cuts and methods: a shipped preset, such as clean, or one that --config lists")
      ->type_name("NAME");
  app.add_option("--conditions", options.conditions,
                 "A folder with the detector's geometry and calibration (default: the set that --config lists for the "
                 "run, else --data)")
      ->type_name("DIR");
  add_run_flags(app, options.time.run, options.time.lumisection);
  add_beam_spot_flag(app, options.beam_spot);
  add_region_flag(app, options.regions)->excludes("--validation");
}

/// The flags that take the events from elsewhere than the raw.bin of `--data`.
void add_input_flags(CLI::App& app, StandaloneOptions& options) {
  auto* frd = add_frd_flag(app, options.frd);
  app.add_option("--replay", options.replay,
                 "Reconstruct the event that a server's --save-failed has kept in this folder")
      ->type_name("DIR")
      ->excludes("--data", "--frd", "--run", "--lumisection", "--preset", "--beam-spot", "--region", "--config");
  // The file's positions are already measured from a beam spot, and the count files are about raw data.
  app.add_option("--hits", options.hits, "Take the events from a hits.csv, such as --output writes")
      ->type_name("FILE")
      ->excludes(frd)
      ->excludes("--replay", "--beam-spot", "--validation");
  auto* trackml = app.add_option("--trackml", options.trackml, "Take the events from a folder of the TrackML challenge")
                      ->type_name("DIR")
                      ->excludes("--frd", "--hits", "--replay", "--validation");
  app.add_option("--submission", options.submission, "Write the tracks in the TrackML challenge's format")
      ->type_name("FILE")
      ->needs(trackml)
      ->excludes("--empty");
}

void add_tuning_flags(CLI::App& app, TuneOptions& tuning) {
  auto* tune = app.add_option("--tune", tuning.file, "Search for the fastest settings, and write them to this file")
                   ->type_name("FILE")
                   ->excludes("--in-flight", "--warmup-events", "--duration", "--runForMinutes", "--validation",
                              "--histogram", "--output", "--empty", "--profile", "--replay", "--beam-spot",
                              "--check-config", "--compare-with-cpu", "--submission");
  app.add_option("--tune-seconds", tuning.seconds, "How long the search may take (default: 60)")
      ->type_name("SECONDS")
      ->check(number_between(0, 1e9))
      ->needs(tune);
  app.add_option("--tune-latency", tuning.max_latency_ms, "A limit on the 99th percentile of latency (default: none)")
      ->type_name("MS")
      ->check(number_between(0, 1e9))
      ->needs(tune);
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

/// Without `--data`, the original program reads the folder `data` beside itself.
void take_folder_beside_program(StandaloneOptions& options, const Settings& settings) {
  options.data = std::filesystem::canonical("/proc/self/exe").parent_path() / "data";
  const bool has_events = !options.frd.empty() || !options.hits.empty();
  const bool has_conditions = !options.conditions.empty() || !settings.conditions.empty();
  if (exists(options.data) || (has_events && has_conditions && !options.validation)) return;
  throw CLI::ValidationError("--data", has_events ? "is needed, for the conditions"
                                                  : "is needed. `pixeltrack-sim --output DIR` makes a data set");
}

/// The folder of TrackML's events also gives the conditions, unless something else does.
void take_trackml_folder(StandaloneOptions& options, const Settings& settings) {
  if (options.conditions.empty() && settings.conditions.empty()) needed_trackml_detectors(options.trackml);
  options.data = options.trackml;
}

/// Like `narrow_settings`, but it keeps the sets of every run, since each event of an FRD file names its own.
Settings narrow_for_frd(Settings settings, const std::string& preset) {
  choose_preset(settings, preset);
  settings.presets.clear();
  if (settings.conditions.size() == 1) return settings;
  std::erase_if(settings.conditions, [](const ConditionsSource& set) {
    return !holds_phase1_files(set.folder) && (holds_detector_file(set.folder) || find_trackml_detectors(set.folder));
  });
  return settings;
}

/// Tuning uses one set of conditions for all events: that of the first.
RunTime time_of_first_event(const StandaloneOptions& options) {
  OwnedEvent event;
  FrdFilesReader(options.frd).read(event);
  return event.own_name ? event.own_name->time : options.time;
}

}  // namespace
}  // namespace pixeltrack

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): only a mistake in the flags' definitions throws
  using namespace pixeltrack;
  CLI::App app("Finds the tracks and vertices of a data set's events, without a server, and measures the rate.",
               "pixeltrack-standalone");
  app.footer(
      "Examples:\n  pixeltrack-standalone --data sample --preset clean --output results\n"
      "  pixeltrack-standalone --data sample --threads 2 --events 1000 --validation\n"
      "  pixeltrack-standalone --data conditions --frd run320822_*.raw --output results");

  StandaloneOptions options;
  TuneOptions tuning;
  app.add_option("--data", options.data,
                 "A data set, such as pixeltrack-sim writes. With --frd or --hits, it gives only the conditions")
      ->type_name("DIR");
  add_load_flags(app, options);
  add_output_flags(app, options);
  SettingsFlags settings_flags(app);
  const BackendFlags backend_flags(app, list_backends);
  add_request_flags(app, options);
  add_input_flags(app, options);
  add_tuning_flags(app, tuning);
  group_flags(app, "Input", {"--data", "--frd", "--hits", "--trackml", "--replay"});
  group_flags(app, "Amount of work",
              {"--events", "--duration", "--runForMinutes", "--threads", "--in-flight", "--warmup-events"});
  group_flags(app, "Output and checks",
              {"--output", "--submission", "--validation", "--histogram", "--compare-with-cpu", "--profile", "--empty",
               "--transfer"});
  group_flags(
      app, "Settings",
      {"--config", "--check-config", "--preset", "--conditions", "--run", "--lumisection", "--beam-spot", "--region"});
  group_flags(app, "Tuning", {"--tune", "--tune-seconds", "--tune-latency"});

  return run_program(app, argc, argv, [&] {
    if (options.seconds && options.max_events >= 0) {
      throw CLI::ExcludesError(app.count("--duration") > 0 ? "--duration" : "--runForMinutes", "--events");
    }
    if (!options.replay.empty()) take_saved_event(options, settings_flags);
    Settings given = settings_flags.read();
    if (options.data.empty() && !options.trackml.empty()) take_trackml_folder(options, given);
    backend_flags.apply(given.runtime);
    if (settings_flags.check_only()) {
      choose_preset(given, options.preset);
      const bool folder_named = !options.data.empty() || !options.conditions.empty();
      check_runtime_settings(given.runtime);
      std::cout << check_config(folder_named ? with_conditions(options, given) : given);
      return 0;
    }
    if (options.data.empty()) take_folder_beside_program(options, given);
    const Settings settings = with_conditions(options, given);
    const bool tunes = app.count("--tune") > 0;
    if (!options.frd.empty() && !tunes) return run_standalone(options, narrow_for_frd(settings, options.preset));
    if (!options.frd.empty()) options.time = time_of_first_event(options);
    const auto expect_run_is_known = [&](const std::vector<ConditionsSource>& sets) {
      if (app.count("--run") > 0 || !options.replay.empty() || !options.frd.empty()) return;
      if (std::ranges::any_of(sets, &ConditionsSource::covers_every_run)) return;
      throw CLI::ValidationError("--run", "is needed, to choose among the conditions that the settings list");
    };
    expect_run_is_known(settings.conditions);
    const Settings narrowed = narrow_settings(settings, options.preset, options.time);
    expect_run_is_known(narrowed.conditions);  // the set that covers every run may be another detector's
    if (!options.replay.empty()) options.preset = read_saved_event(options.replay).preset;
    if (!tunes) return run_standalone(options, narrowed);
    if (app.count("--threads") == 0) options.threads = 0;
    run_tuning(tuning, options, narrowed, given);
    return 0;
  });
}
