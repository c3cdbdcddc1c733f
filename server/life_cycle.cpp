#include "server/life_cycle.h"

#include <fmt/core.h>
#include <malloc.h>
#include <sys/resource.h>
#include <sys/un.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstddef>
#include <cstdlib>
#include <filesystem>

#include "backends/registry.h"
#include "engine/runtime/pinning.h"
#include "engine/system/memory_cap.h"
#include "pixeltrack/error.h"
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

/// Nothing if `server.save_failed` is not set, or is a folder that this user can write to or make.
std::optional<std::string> why_no_event_can_be_saved(const ServerSettings& settings) {
  namespace fs = std::filesystem;
  if (settings.save_failed.empty()) return std::nullopt;
  std::error_code ignored;
  fs::path nearest = fs::absolute(settings.save_failed);
  while (!fs::exists(fs::symlink_status(nearest, ignored))) nearest = nearest.parent_path();
  // The dot makes the check fail for anything but a folder.
  if (access((nearest / ".").c_str(), W_OK | X_OK) == 0) return std::nullopt;
  return fmt::format("no event can be saved in {}, since {} cannot be written to: {}.", settings.save_failed,
                     nearest.string(), std::generic_category().message(errno));
}

/// systemd waits for this before `systemctl start` succeeds. The protocol is one datagram; see sd_notify(3).
void tell_systemd_of_readiness() {
  const char* const variable = std::getenv("NOTIFY_SOCKET");
  if (variable == nullptr) return;
  sockaddr_un target = {.sun_family = AF_UNIX, .sun_path = {}};
  const std::size_t length = std::string_view(variable).copy(target.sun_path, sizeof(target.sun_path));
  if (target.sun_path[0] == '@') target.sun_path[0] = '\0';  // a socket that is no file
  constexpr std::string_view kReady = "READY=1";
  const Socket link(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  if (link.descriptor() < 0 ||
      sendto(link.descriptor(), kReady.data(), kReady.size(), MSG_DONTWAIT, reinterpret_cast<sockaddr*>(&target),
             offsetof(sockaddr_un, sun_path) + length) < 0) {
    log(Level::kError, fmt::format("cannot tell systemd at {} that the server is ready: {}", variable,
                                   std::generic_category().message(errno)));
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
  Signals signals(std::chrono::duration<float>(settings.server.linger_seconds),
                  std::chrono::duration<float>(settings.server.drain_seconds));
  const Ports ports(settings.server);
  // Serving matters more than saving, and the folder may be mended later.
  if (const auto cause = why_no_event_can_be_saved(settings.server)) log(Level::kWarning, *cause);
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
    tell_systemd_of_readiness();
    while (next_order(signals) == Signals::Order::kReload) {
      const bool ok = reload(server, read_again);
      metrics.reloaded(ok);
      signals.answer_reload(ok);
    }
    ready = false;
    if (signals.lingers()) {
      server.stop_being_ready();
      log(Level::kInfo, fmt::format("no longer ready, but serving for {} s more", settings.server.linger_seconds));
      signals.wait_while_lingering();
    }
    log(Level::kInfo, "stopping on " + signals.cause_of_stop());
  }
  log_suppressed_warnings();
  log(Level::kInfo, fmt::format("stopped after {} events", metrics.summary().events_answered));
  return signals.exit_status();
}

}  // namespace

void check_server_settings(const ServerSettings& settings) {
  const Ports checked(settings);
  if (const auto cause = why_no_event_can_be_saved(settings)) throw Error(*cause);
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
