#include "server/life_cycle.h"

#include <fmt/core.h>
#include <malloc.h>
#include <sys/resource.h>

#include <atomic>
#include <csignal>

#include "backends/registry.h"
#include "engine/catalogue/catalogue.h"
#include "engine/runtime/pinning.h"
#include "engine/settings/settings_file.h"
#include "engine/system/memory_cap.h"
#include "server/grpc/grpc_library.h"
#include "server/grpc/grpc_server.h"
#include "server/http_server.h"
#include "server/log.h"
#include "server/signals.h"

namespace pixeltrack {
namespace {

void prepare_process(const ServerSettings& settings) {
  pin_threads(settings.cpus, settings.numa_node);
  // A log reader that goes away must not take the server with it.
  std::signal(SIGPIPE, SIG_IGN);
  // Each connection takes two file descriptors, the listener's and gRPC's, so allow as many as the system lets us.
  rlimit files = {};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
  prepare_grpc_library();
  // glibc keeps up to this much free memory at the top of each thread's heap, where `malloc_trim` does not reach.
  mallopt(M_TRIM_THRESHOLD, 16 << 20);
}

/// The three addresses and the rules of access. Making this checks them, and opens no port.
struct Ports {
  explicit Ports(const ServerSettings& settings)
      : grpc(resolve_grpc_address(settings.listen)),
        metrics(resolve_address(settings.metrics, "metrics")),
        health(resolve_address(settings.health, "health")),
        access(settings, grpc) {}

  Address grpc;
  Address metrics;
  Address health;
  Access access;
};

HttpServer::Pages health_pages(const std::atomic<bool>& ready) {
  const auto liveness = [] { return Page{200, "live\n"}; };
  const auto readiness = [&ready] { return ready ? Page{200, "ready\n"} : Page{503, "not ready\n"}; };
  return {{"/livez", liveness}, {"/readyz", readiness}, {"/v2/health/live", liveness}, {"/v2/health/ready", readiness}};
}

void log_conditions(const GrpcServer& server) {
  for (const ConditionsSet& set : server.conditions()) {
    log(Level::kInfo, fmt::format("conditions {} ({}) from {}, for {}", set.name, set.hash, set.folder, set.covers));
  }
}

void reload(GrpcServer& server, Metrics& metrics, const Settings& at_start, const SettingsReader& read_again) {
  try {
    FileStamps stamps;
    Settings settings = read_again(stamps);
    server.reload(settings.conditions, stamps);
    log_conditions(server);
    settings.conditions = at_start.conditions;
    const bool changed = format_settings(settings) != format_settings(at_start);
    log(Level::kInfo,
        changed ? "reloaded the conditions; the other changed settings need a restart" : "reloaded the conditions");
    metrics.reloaded(true);
  } catch (const std::exception& error) {
    log(Level::kError, fmt::format("refused a reload, and keeps the old conditions: {}", explain_error(error)));
    metrics.reloaded(false);
  }
}

/// Waits for an order to reload or to stop, and does the housekeeping every two seconds meanwhile.
Signals::Order next_order(Signals& signals) {
  for (;;) {
    if (const auto order = signals.wait(std::chrono::seconds(2)); order != Signals::Order::kNone) return order;
    log_suppressed_warnings();
    // Gives back what a burst or an outsized event has left free in the middle of the heaps.
    malloc_trim(0);
  }
}

int run(const Settings& settings, const SettingsReader& read_again) {
  prepare_process(settings.server);
  Signals signals(std::chrono::duration<float>(settings.server.drain_seconds));
  const Ports ports(settings.server);
  std::atomic<bool> ready = false;
  const HttpServer health(ports.health, "health", health_pages(ready));
  log(Level::kInfo, fmt::format("health on http://{}/readyz", health.address().text()));

  const Backends backends = open_backends(
      settings, [](const std::string& note) { log(Level::kInfo, note); },
      [](const std::string& warning) { log(Level::kWarning, warning); });
  Metrics metrics(backends);
  const auto metrics_page = [&] { return Page{200, metrics.page(), "text/plain; version=0.0.4; charset=utf-8"}; };
  const HttpServer exposer(ports.metrics, "metrics", {{"/metrics", metrics_page}});
  // After a device's fault its runtime is unusable until the process ends, so the server drains and exits.
  const auto stop_for_fault = [&](const std::string& cause) {
    log(Level::kError, "a back end has failed: " + cause);
    signals.stop_for_fault();
  };
  {
    GrpcServer server(ports.grpc, ports.access, settings, backends, metrics, stop_for_fault);
    ready = true;
    log(Level::kInfo,
        fmt::format("version {}, threads: {}, {}", PIXELTRACK_VERSION, server.threads(), ports.access.describe()));
    for (const auto& backend : backends) log(Level::kInfo, "back end " + describe(*backend));
    log_conditions(server);
    log(Level::kInfo, fmt::format("metrics on http://{}/metrics", exposer.address().text()));
    log(Level::kInfo, "listening on " + server.address().text());
    while (next_order(signals) == Signals::Order::kReload) reload(server, metrics, settings, read_again);
    ready = false;
    log(Level::kInfo, "stopping on " + signals.cause_of_stop());
  }
  log_suppressed_warnings();
  log(Level::kInfo, fmt::format("stopped after {} events", metrics.summary().events_answered));
  return signals.exit_status();
}

}  // namespace

void check_server_settings(const ServerSettings& settings) {
  const Ports checked(settings);
}

int serve(const Settings& settings, const SettingsReader& read_again) {
  start_log(settings.server.log_format);
  try {
    return run(settings, read_again);
  } catch (const std::exception& error) {
    log(Level::kError, explain_error(error));
    return 1;
  }
}

}  // namespace pixeltrack
