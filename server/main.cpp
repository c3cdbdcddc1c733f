// pixeltrack-server: the command line, and the life of the process.
#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>

#include <csignal>
#include <filesystem>
#include <optional>
#include <string>

#include "backends/registry.h"
#include "engine/io/conditions_files.h"
#include "engine/io/program.h"
#include "engine/io/settings_file.h"
#include "server/grpc_server.h"

namespace pixeltrack {
namespace {

struct Flags {
  std::string data;
  std::string config;
  std::optional<std::string> backend;
  std::optional<int> threads;
  std::optional<std::string> listen;
  std::optional<std::string> metrics;
};

Settings settings_from(const Flags& flags) {
  Settings settings = read_settings(flags.config);
  if (flags.backend) settings.runtime.backend = *flags.backend;
  if (flags.threads) settings.server.threads = *flags.threads;
  if (flags.listen) settings.server.listen = *flags.listen;
  if (flags.metrics) settings.server.metrics = *flags.metrics;
  return settings;
}

/// Threads inherit the mask, so make this before any of them.
class StopSignals {
 public:
  StopSignals() {
    sigemptyset(&signals_);
    sigaddset(&signals_, SIGTERM);
    sigaddset(&signals_, SIGINT);
    pthread_sigmask(SIG_BLOCK, &signals_, nullptr);
  }

  /// Returns the name of the one that came.
  const char* wait() const {
    int number = 0;
    sigwait(&signals_, &number);
    return number == SIGTERM ? "SIGTERM" : "SIGINT";
  }

 private:
  sigset_t signals_ = {};
};

int serve(const Flags& flags) {
  spdlog::set_default_logger(spdlog::stderr_color_mt("pixeltrack"));
  route_grpc_log();
  // A log reader that goes away must not take the server with it.
  std::signal(SIGPIPE, SIG_IGN);

  const Settings settings = settings_from(flags);
  const Conditions conditions = read_conditions(flags.data);
  const StopSignals stop_signals;
  const std::unique_ptr<Backend> backend = make_backend(conditions, settings);
  Metrics metrics(free_address(settings.server.metrics, "metrics"), *backend);
  {
    const GrpcServer server(free_address(settings.server.listen, "gRPC"), settings, *backend, metrics);
    spdlog::info("version {}, conditions from {}, back end {} ({}), threads: {}", PIXELTRACK_VERSION, flags.data,
                 backend->name(), backend->device(), server.threads());
    spdlog::info("metrics on http://{}/metrics", metrics.address().text());
    spdlog::info("listening on {}", server.address().text());
    spdlog::info("stopping on {}", stop_signals.wait());
  }
  spdlog::info("stopped after {} events", metrics.events_answered());
  return 0;
}

}  // namespace
}  // namespace pixeltrack

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): only a mistake in the flags' definitions throws
  const pixeltrack::ServerSettings defaults;
  pixeltrack::Flags flags;
  CLI::App app("Reconstructs CMS pixel events for gRPC clients. Flags override the settings file.",
               "pixeltrack-server");
  app.add_option("--data", flags.data, "Folder with the conditions")->type_name("DIR")->required();
  app.add_option("--config", flags.config, "Settings file, in TOML")->type_name("FILE");
  app.add_option("--backend", flags.backend, "Back end (default: auto)")->type_name("NAME");
  app.add_option("--threads", flags.threads, "Reconstruction threads (default: 0, for one per core)")
      ->type_name("N")
      ->check(CLI::Range(0, pixeltrack::kMaxThreads));
  app.add_option("--listen", flags.listen, "Address for gRPC; port 0 picks one (default: " + defaults.listen + ")")
      ->type_name("HOST:PORT");
  app.add_option("--metrics", flags.metrics, "Address for /metrics (default: " + defaults.metrics + ")")
      ->type_name("HOST:PORT");
  app.footer("Example:\n  pixeltrack-server --data sample --threads 4 --listen 127.0.0.1:50051");
  return pixeltrack::run_program(app, argc, argv, [&] { return pixeltrack::serve(flags); });
}
