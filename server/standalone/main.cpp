#include <cmath>
#include <iostream>

#include "backends/registry.h"
#include "engine/io/program.h"
#include "server/conditions/catalogue.h"
#include "server/conditions/check_config.h"
#include "server/conditions/saved_event.h"
#include "server/standalone/standalone.h"

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): only a mistake in the flags' definitions throws
  using namespace pixeltrack;
  CLI::App app("Reconstructs the events of a data set without a network, and measures the throughput.",
               "pixeltrack-standalone");
  app.footer("Example:\n  pixeltrack-standalone --data sample --numberOfThreads 2 --maxEvents 1000 --validation");

  StandaloneOptions options;
  const CLI::Range all_or_count(std::int64_t{-1}, std::int64_t{1} << 60);
  auto* data = app.add_option("--data", options.data, "The data-set folder (default: 'data' beside this program)");
  app.add_option("--conditions", options.conditions,
                 "A folder of conditions (default: the set that the settings list for --run, else --data)");
  auto* run =
      app.add_option("--run", options.time.run, "The events' run, which chooses among the settings' conditions");
  auto* lumisection = app.add_option("--lumisection", options.time.lumisection, "Their lumisection (default: 1)");
  auto* preset = app.add_option("--preset", options.preset, "One of the settings' presets");
  std::string beam_spot;
  auto* beam_spot_flag =
      app.add_option("--beam-spot", beam_spot, "In cm, in place of the conditions' own")->type_name("X,Y,Z");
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
  app.add_flag("--empty", options.empty, "Reconstruct nothing, to measure the rest")
      ->excludes(validation, histogram, output);
  app.add_flag("--profile", options.profile, "Print the time of each stage; timing them slows the run");
  SettingsFlags settings_flags(app);
  app.add_option("--replay", options.replay, "The folder of an event that a server has saved")
      ->excludes(data, run, lumisection, preset, beam_spot_flag, app.get_option("--config"));
  const BackendFlags backend_flags(app, list_backends);

  return run_program(app, argc, argv, [&] {
    if (options.minutes != -1 && !(options.minutes >= 0 && std::isfinite(options.minutes))) {
      throw CLI::ValidationError("--runForMinutes", "must be -1, or a number that is not negative");
    }
    if (options.minutes >= 0 && options.max_events >= 0) throw CLI::ExcludesError("--runForMinutes", "--maxEvents");
    if (beam_spot_flag->count() > 0 && !(options.beam_spot = parse_beam_spot(beam_spot))) {
      throw CLI::ValidationError("--beam-spot", "must be three numbers, such as 0.01,0.04,-0.1");
    }
    if (!options.replay.empty()) {
      const SavedEvent saved = read_saved_event(options.replay);
      options.data = options.replay;
      options.time = saved.time;
      options.beam_spot = saved.beam_spot;
      options.products = saved.products;
      settings_flags.file = options.replay / kSavedSettingsFile;
    }
    Settings settings = settings_flags.read();
    backend_flags.apply(settings.runtime);
    if (settings_flags.check_only()) {
      const bool folder_named = !options.data.empty() || !options.conditions.empty();
      std::cout << check_config(folder_named ? with_conditions(options, settings) : settings);
      return 0;
    }
    if (options.data.empty()) options.data = std::filesystem::canonical("/proc/self/exe").parent_path() / "data";
    settings = with_conditions(options, settings);
    if (run->count() == 0 && options.replay.empty() && !settings.conditions.front().covers_every_run()) {
      throw CLI::ValidationError("--run", "is needed, to choose among the conditions that the settings list");
    }
    return run_standalone(options, narrow_settings(settings, options.preset, options.time));
  });
}
