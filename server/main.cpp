// pixeltrack-server: the command line, and the life of the process.
#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>
#include <unistd.h>

#include <atomic>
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
  std::optional<int> threads;
  std::optional<std::string> listen;
  std::optional<std::string> metrics;
};

Settings settings_from(const Flags& flags, const BackendFlags& backend_flags) {
  Settings settings = read_settings(flags.config);
  backend_flags.apply(settings.runtime);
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

int serve(const Flags& flags, const Settings& settings) {
  spdlog::set_default_logger(spdlog::stderr_color_mt("pixeltrack"));
  route_grpc_log();
  // A log reader that goes away must not take the server with it.
  std::signal(SIGPIPE, SIG_IGN);

  const Conditions conditions = read_conditions(flags.data);
  const StopSignals stop_signals;
  const Backends backends =
      make_backends(conditions, settings, [](const std::string& note) { spdlog::info("{}", note); });
  Metrics metrics(free_address(settings.server.metrics, "metrics"), backends);
  // Only a new process can use a runtime after a fault.
  std::atomic<bool> faulted = false;
  const auto stop_for_fault = [&](const std::string& cause) {
    spdlog::critical("a back end has failed: {}", cause);
    faulted = true;
    kill(getpid(), SIGTERM);
  };
  {
    const GrpcServer server(free_address(settings.server.listen, "gRPC"), settings, backends, metrics, stop_for_fault);
    spdlog::info("version {}, conditions from {}, threads: {}", PIXELTRACK_VERSION, flags.data, server.threads());
    for (const auto& backend : backends) spdlog::info("back end {}", describe(*backend));
    spdlog::info("metrics on http://{}/metrics", metrics.address().text());
    spdlog::info("listening on {}", server.address().text());
    const char* const signal = stop_signals.wait();
    spdlog::info("stopping on {}", faulted ? "the fault" : signal);
  }
  spdlog::info("stopped after {} events", metrics.events_answered());
  return faulted ? 3 : 0;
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
  const pixeltrack::BackendFlags backend_flags(app, pixeltrack::list_backends);
  app.add_option("--threads", flags.threads, "Reconstruction threads (default: 0, for one per core)")
      ->type_name("N")
      ->check(CLI::Range(0, pixeltrack::kMaxThreads));
  app.add_option("--listen", flags.listen, "Address for gRPC; port 0 picks one (default: " + defaults.listen + ")")
      ->type_name("HOST:PORT");
  app.add_option("--metrics", flags.metrics, "Address for /metrics (default: " + defaults.metrics + ")")
      ->type_name("HOST:PORT");
  app.footer("Example:\n  pixeltrack-server --data sample --threads 4 --listen 127.0.0.1:50051");
  return pixeltrack::run_program(app, argc, argv,
                                 [&] { return pixeltrack::serve(flags, settings_from(flags, backend_flags)); });
}
