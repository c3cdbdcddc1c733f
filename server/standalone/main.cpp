#include <cmath>

#include "backends/registry.h"
#include "engine/io/program.h"
#include "engine/io/settings_file.h"
#include "server/standalone/standalone.h"

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): only a mistake in the flags' definitions throws
  using namespace pixeltrack;
  CLI::App app("Reconstructs the events of a data set without a network, and measures the throughput.",
               "pixeltrack-standalone");
  app.footer("Example:\n  pixeltrack-standalone --data sample --numberOfThreads 2 --maxEvents 1000 --validation");

  StandaloneOptions options;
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
  app.add_flag("--empty", options.empty, "Reconstruct nothing, to measure the rest")
      ->excludes(validation, histogram, output);
  app.add_flag("--profile", options.profile, "Print the time of each stage; timing them slows the run");
  std::filesystem::path config;
  app.add_option("--config", config, "A settings file");
  const BackendFlags backend_flags(app, list_backends);

  return run_program(app, argc, argv, [&] {
    if (options.minutes != -1 && !(options.minutes >= 0 && std::isfinite(options.minutes))) {
      throw CLI::ValidationError("--runForMinutes", "must be -1, or a number that is not negative");
    }
    if (options.minutes >= 0 && options.max_events >= 0) throw CLI::ExcludesError("--runForMinutes", "--maxEvents");
    if (options.data.empty()) options.data = std::filesystem::canonical("/proc/self/exe").parent_path() / "data";
    Settings settings = read_settings(config);
    backend_flags.apply(settings.runtime);
    return run_standalone(options, settings);
  });
}
