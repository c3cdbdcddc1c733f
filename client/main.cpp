// pixeltrack-client: the command line, and what it prints.
#include <fmt/core.h>

#include <cstdio>
#include <cstdlib>
#include <string>

#include "client/progress_bar.h"
#include "client/replay.h"
#include "engine/io/program.h"
#include "engine/model/settings.h"

namespace pixeltrack {
namespace {

constexpr std::uint64_t kMaxListedEvents = 20;

struct Flags {
  std::string server = ServerSettings().listen;
  double timeout_seconds = 30;
  bool settings = false;
  ReplayOptions replay;
};

void complain(const std::string& message) {
  fmt::print(stderr, "pixeltrack-client: {}\n", message);
}

ReplaySummary replay_with_progress(const Connection& connection, const ReplayOptions& options) {
  ProgressBar bar;
  std::uint64_t troubled = 0;
  const auto list_trouble = [&](std::uint64_t event, const std::string& cause) {
    bar.erase();
    if (++troubled <= kMaxListedEvents) complain(fmt::format("event {}: {}", event, cause));
    if (troubled == kMaxListedEvents + 1) complain("further such events are counted, but not listed.");
  };
  const auto show_progress = [&](std::uint64_t answered, std::uint64_t expected) { bar.show(answered, expected); };
  return replay(connection, options, {.progress = show_progress, .trouble = list_trouble});
}

void print_figures(const ReplaySummary& summary) {
  const auto milliseconds = [&](int percent) { return 1000 * summary.latencies.percentile(percent).count(); };
  fmt::print("Found {} tracks and {} vertices; faults in the raw data: {}\n", summary.tracks, summary.vertices,
             summary.faults);
  fmt::print(
      "Replayed {} events in {:.3f} s: {:.1f} events/s, latency p50 {:.2f} ms, p90 {:.2f} ms, p99 {:.2f} ms, "
      "max {:.2f} ms\n",
      summary.answered, summary.time.count(), static_cast<double>(summary.answered) / summary.time.count(),
      milliseconds(50), milliseconds(90), milliseconds(99), milliseconds(100));
}

int run_replay(const Connection& connection, const ReplayOptions& options) {
  const ReplaySummary summary = replay_with_progress(connection, options);
  std::vector<std::string> failures = summary.failures;
  if (summary.ok < summary.sent) {
    failures.push_back(fmt::format("{} of the {} events sent have no result; {} of those got no reply.",
                                   summary.sent - summary.ok, summary.sent, summary.sent - summary.answered));
  }
  if (options.validation && summary.validated < summary.ok) {
    failures.push_back(
        fmt::format("validation failed for {} of {} results.", summary.ok - summary.validated, summary.ok));
  }
  for (const std::string& failure : failures) complain(failure);
  if (options.validation && failures.empty()) fmt::print("Validation passed for all {} events\n", summary.validated);
  if (summary.answered > 0) print_figures(summary);
  return failures.empty() ? 0 : 1;
}

int run_info(const Connection& connection, bool settings) {
  const ServerInfo info = connection.info();
  if (settings) {
    fmt::print("{}", info.settings);
  } else {
    fmt::print("version: {}\nbackend: {}\ndevice: {}\nthreads: {}\nmax_events_per_stream: {}\nmax_request_bytes: {}\n",
               info.version, info.backend, info.device, info.threads, info.max_events_per_stream,
               info.max_request_bytes);
  }
  return 0;
}

/// CLI::Range would let "nan" through.
std::string check_timeout(const std::string& text) {
  const double seconds = std::strtod(text.c_str(), nullptr);
  return seconds >= 0.001 && seconds <= 1e6 ? "" : "Value " + text + " not in range 0.001 to 1000000";
}

CLI::App& add_command(CLI::App& app, const char* name, const char* description, Flags& flags) {
  CLI::App& command = *app.add_subcommand(name, description);
  command.add_option("--server", flags.server, "The server (default: " + flags.server + ")")->type_name("HOST:PORT");
  command.add_option("--timeout", flags.timeout_seconds, "Give up on a server that is silent this long (default: 30)")
      ->type_name("SECONDS")
      ->check(CLI::Validator(check_timeout, ""));
  return command;
}

void add_replay_flags(CLI::App& command, ReplayOptions& options) {
  command.add_option("--data", options.data, "Folder with raw.bin")->type_name("DIR")->required();
  command.add_option("--events", options.events, "Events to send, cycling through the file (default: each once)")
      ->type_name("N")
      ->check(CLI::Range(std::int64_t{1}, std::int64_t{1'000'000'000'000'000}).description(""));
  command.add_option("--in-flight", options.in_flight, "Events awaiting a reply (default: what the server takes)")
      ->type_name("N")
      ->check(CLI::Range(1, 1'000'000).description(""));
  const CLI::Validator any_32_bits = CLI::Range(std::int64_t{0}, std::int64_t{UINT32_MAX}).description("");
  command.add_option("--run", options.run, "Run number of the events (default: 1)")->type_name("N")->check(any_32_bits);
  command.add_option("--lumi", options.lumisection, "Their lumisection (default: 1)")
      ->type_name("N")
      ->check(any_32_bits);
  command.add_option("--output", options.output, "Write the result tables to this folder")->type_name("DIR");
  command.add_flag("--validation", options.validation, "Check the results against the count files of the data set");
}

}  // namespace
}  // namespace pixeltrack

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): only a mistake in the flags' definitions throws
  using namespace pixeltrack;
  Flags flags;
  CLI::App app("Talks to a pixeltrack-server.", "pixeltrack-client");
  // The commands inherit the footer.
  app.footer(
      "Examples:\n  pixeltrack-client replay --server 127.0.0.1:50051 --data sample --events 1000 --output results\n"
      "  pixeltrack-client info --server 127.0.0.1:50051");
  app.require_subcommand(1);
  CLI::App& replay_command = add_command(app, "replay", "Stream the events of a data set to the server", flags);
  add_replay_flags(replay_command, flags.replay);
  add_command(app, "info", "Describe the server", flags)
      .add_flag("--settings", flags.settings, "Print its settings instead, as a settings file");

  return run_program(app, argc, argv, [&] {
    const Connection connection(flags.server, Seconds(flags.timeout_seconds));
    return replay_command.parsed() ? run_replay(connection, flags.replay) : run_info(connection, flags.settings);
  });
}
