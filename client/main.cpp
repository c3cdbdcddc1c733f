// pixeltrack-client: the command line.
#include <fmt/core.h>

#include <string>

#include "client/commands.h"
#include "client/monitor_commands.h"
#include "client/targets.h"
#include "engine/settings/program.h"
#include "engine/system/memory_cap.h"
#include "proto/transport.h"

namespace pixeltrack::client {
namespace {

struct Flags {
  Client::Options servers;
  ReplayOptions replay;
  bool json = false;
  bool settings = false;
  std::filesystem::path beam_spot_file;
};

std::string check_servers(const std::string& text) {
  try {
    const ServerList list(text, nullptr);
    return "";
  } catch (const Error& error) {
    return error.what();
  }
}

void add_timeout(CLI::App& command, const char* flag, Client::Seconds& timeout, const char* description) {
  const auto set = [&timeout](double seconds) { timeout = Client::Seconds(seconds); };
  command.add_option_function<double>(flag, set, fmt::format("{} (default: {})", description, timeout.count()))
      ->type_name("SECONDS")
      ->check(number_between(0.001, 1e6));
}

CLI::App& add_command(CLI::App& app, const char* name, const char* description, Client::Options& options) {
  CLI::App& command = *app.add_subcommand(name, description);
  command
      .add_option(
          "--server", options.servers,
          "The servers' addresses, with commas between them; unix:PATH is a socket (default: " + options.servers + ")")
      ->type_name("HOST:PORT,...")
      ->check(CLI::Validator(check_servers, ""));
  add_timeout(command, "--timeout", options.reply_timeout, "Give up on a server that owes a reply this long");
  command.add_flag("--tls", options.tls, "Use TLS; the other --tls flags imply it");
  command
      .add_option("--tls-ca", options.tls_ca,
                  "The authorities that sign the servers' certificates (default: the system's)")
      ->type_name("FILE");
  CLI::Option* certificate =
      command.add_option("--tls-cert", options.tls_cert, "This client's certificate, for servers that ask for one");
  CLI::Option* key = command.add_option("--tls-key", options.tls_key, "Its key");
  certificate->type_name("FILE")->needs(key);
  key->type_name("FILE")->needs(certificate);
  command
      .add_option("--tls-server-name", options.tls_server_name,
                  "The name that the servers' certificates must have (default: HOST)")
      ->type_name("NAME");
  command.add_option("--token-file", options.token_file, "A file with the token, for servers that ask for one")
      ->type_name("FILE");
  group_flags(
      command, "Servers and access",
      {"--server", "--timeout", "--tls", "--tls-ca", "--tls-cert", "--tls-key", "--tls-server-name", "--token-file"});
  return command;
}

void add_load_flags(CLI::App& command, Client::Options& servers, ReplayOptions& options) {
  command
      .add_option("--events", options.events,
                  "Events to send, going round the file if it has fewer (default: each once)")
      ->type_name("N")
      ->transform(whole_number(1, 1'000'000'000'000'000));
  command.add_option("--duration", options.duration, "Go round the file, and stop sending after this long")
      ->type_name("SECONDS")
      ->check(number_between(0.001, 1e8));
  command
      .add_option("--rate", options.rate,
                  "Send at this rate, and count each event's latency from when it was due (default: at full speed)")
      ->type_name("EVENTS/S")
      ->check(number_between(0.001, 1e9));
  command
      .add_option("--in-flight", servers.window,
                  "The most events that may await their replies (default: as many as the servers take)")
      ->type_name("N")
      ->transform(whole_number(1, 1'000'000));
  command
      .add_option("--streams", servers.streams,
                  "Connections to each address; behind a proxy, give at least one for each server (default: 1)")
      ->type_name("N")
      ->transform(whole_number(1, 1024));
  add_timeout(command, "--outage-timeout", servers.outage_timeout, "Give up after this long without any server");
  group_flags(command, "Amount of work", {"--events", "--duration", "--rate", "--in-flight"});
  group_flags(command, "Servers and access", {"--streams", "--outage-timeout"});
}

void add_event_flags(CLI::App& command, Client::Request& request) {
  add_run_flags(command, request.run, request.lumisection);
  command
      .add_option("--preset", request.preset,
                  "The cuts and methods: one of the presets that `info` lists (default: the first)")
      ->type_name("NAME");
  const auto set_budget = [&request](double seconds) { request.time_budget = Client::Seconds(seconds); };
  command
      .add_option_function<double>("--time-budget", set_budget,
                                   "Give up on an event that has no result after this long (default: no limit)")
      ->type_name("SECONDS")
      ->check(number_between(1e-6, 1e6));
  add_beam_spot_flag(command, request.event.beam_spot);
}

}  // namespace
}  // namespace pixeltrack::client

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): only a mistake in the flags' definitions throws
  using namespace pixeltrack::client;
  Flags flags;
  CLI::App app("Sends events to pixeltrack servers, and asks how they and the detector are doing.",
               "pixeltrack-client");
  // The commands inherit the footer.
  app.footer(
      "Examples:\n  pixeltrack-client replay --server 127.0.0.1:50051 --data sample --events 1000 --output results\n"
      "  pixeltrack-client replay --server a:50051,b:50051 --data sample --rate 500 --duration 60 --json\n"
      "  pixeltrack-client status --server a:50051,b:50051\n"
      "  pixeltrack-client beam-spot --server a:50051,b:50051 --output beamspot.bin");
  app.require_subcommand(1);

  CLI::App& replay = add_command(app, "replay", "Send the events of a data set to the servers", flags.servers);
  replay.add_option("--data", flags.replay.data, "A data set, such as pixeltrack-sim writes")->type_name("DIR");
  add_load_flags(replay, flags.servers, flags.replay);
  add_event_flags(replay, flags.replay.request);
  replay.add_option("--output", flags.replay.output, "Write the result tables to this folder")->type_name("DIR");
  replay
      .add_flag("--validation", flags.replay.validation,
                "Check each result against the counts that the data set expects")
      ->needs("--data");
  pixeltrack::add_region_flag(replay, flags.replay.regions)->excludes("--validation");
  // The file's positions are already measured from a beam spot, and the count files are about raw data.
  replay.add_option("--hits", flags.replay.hits, "Take the events from a hits.csv, such as --output writes")
      ->type_name("FILE")
      ->excludes("--beam-spot", "--validation");
  auto* trackml =
      replay.add_option("--trackml", flags.replay.trackml, "Take the events from a folder of the TrackML challenge");
  trackml->type_name("DIR")->excludes("--hits", "--validation");
  pixeltrack::add_frd_flag(replay, flags.replay.frd)->excludes("--hits", "--trackml");
  replay.add_option("--submission", flags.replay.submission, "Write the tracks in the TrackML challenge's format")
      ->type_name("FILE")
      ->needs(trackml);
  replay.add_flag("--json", flags.json, "Print the summary as JSON");
  pixeltrack::group_flags(replay, "Input", {"--data", "--frd", "--hits", "--trackml"});
  pixeltrack::group_flags(replay, "Each event",
                          {"--run", "--lumisection", "--preset", "--time-budget", "--beam-spot", "--region"});
  pixeltrack::group_flags(replay, "Output and checks", {"--output", "--validation", "--submission", "--json"});

  CLI::App& status = add_command(app, "status", "Say how each server is doing; exit 0 if all are ready", flags.servers);
  status.add_flag("--json", flags.json, "Print JSON");

  add_command(app, "info", "Give each server's version, back end, limits and presets", flags.servers)
      .add_flag("--settings", flags.settings, "Print its settings instead, as a settings file");

  CLI::App& detector =
      add_command(app, "detector", "Name the silent FEDs, the dead and noisy modules, and the errors", flags.servers);
  detector.add_flag("--json", flags.json, "Print JSON, with every FED and module");

  CLI::App& beam_spot = add_command(app, "beam-spot", "Combine the servers' fits of the beam spot", flags.servers);
  beam_spot.add_option("--output", flags.beam_spot_file, "Write the fit as a beamspot.bin")->type_name("FILE");
  beam_spot.add_flag("--json", flags.json, "Print JSON");

  return pixeltrack::run_program(app, argc, argv, [&] {
    pixeltrack::exit_if_memory_is_used_up(pixeltrack::threads_of_grpc());
    const auto inputs =
        replay.count("--data") + replay.count("--hits") + replay.count("--trackml") + replay.count("--frd");
    if (replay.parsed() && inputs == 0) throw CLI::RequiredError("--frd, --trackml, --hits or --data");
    if (replay.parsed()) return run_replay(flags.servers, flags.replay, flags.json);
    if (detector.parsed()) return run_detector(flags.servers, flags.json);
    if (beam_spot.parsed()) return run_beam_spot(flags.servers, flags.beam_spot_file, flags.json);
    return status.parsed() ? run_status(flags.servers, flags.json) : run_info(flags.servers, flags.settings);
  });
}
