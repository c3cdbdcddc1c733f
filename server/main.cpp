// pixeltrack-server: the command line.
#include <climits>
#include <functional>
#include <iostream>
#include <string>
#include <vector>

#include "backends/registry.h"
#include "engine/catalogue/catalogue.h"
#include "engine/catalogue/check_config.h"
#include "engine/settings/program.h"
#include "engine/settings/settings_file.h"
#include "server/life_cycle.h"
#include "server/signals.h"

namespace pixeltrack {
namespace {

class ServerFlags {
 public:
  explicit ServerFlags(CLI::App& app) : app_(app), settings_(app), backends_(app, list_backends) {
    using S = ServerSettings;
    app.add_option("--data", data_,
                   "A folder with the detector's geometry and calibration, for every run; not with settings that list "
                   "[[conditions]]")
        ->type_name("DIR");
    app.add_option("--preset", preset_,
                   "The cuts and methods for events that name none: a shipped preset, such as clean, or one that "
                   "--config lists")
        ->type_name("NAME");
    add("--threads", "N", &S::threads, "Threads that reconstruct (default: 0, for one on each core)")
        ->transform(whole_number(0, kMaxThreads));
    add("--cpus", "LIST", &S::cpus, "Run on these CPUs alone, such as 0-3,8");
    add("--numa-node", "N", &S::numa_node, "Run on this NUMA node's CPUs alone")
        ->transform(whole_number(0, kMaxNumaNode));
    add("--listen", "HOST:PORT", &S::listen,
        "Address for gRPC, or unix:PATH; port 0 picks one (default: " + given_.listen + ")");
    add("--metrics", "HOST:PORT", &S::metrics, "Address for Prometheus's /metrics (default: " + given_.metrics + ")");
    add("--health", "HOST:PORT", &S::health, "Address for /livez and /readyz (default: " + given_.health + ")");
    add("--tls-cert", "FILE", &S::tls_cert, "The server's certificate and its chain, as PEM");
    add("--tls-key", "FILE", &S::tls_key, "Its private key");
    add("--tls-client-ca", "FILE", &S::tls_client_ca, "Clients must show a certificate from these authorities");
    add("--token-file", "FILE", &S::token_file, "Clients must send the token in this file; with two lines, either one");
    overrides(app.add_flag("--insecure", given_.insecure, "Let other machines connect without TLS"), &S::insecure);
    add("--save-failed", "DIR", &S::save_failed,
        "Keep failed and slow events here, for pixeltrack-standalone --replay");
    add("--linger", "SECONDS", &S::linger_seconds,
        "After SIGTERM, say not ready but go on serving for this long (default: 0)")
        ->check(number_between(0, 3600));
    app.add_flag("--sonic", lists_sonic_models_,
                 "For CMS's SONIC: also list a model NAME-sonic for each preset, which gives an event's trouble as an "
                 "output, not as an error");
    const auto set_format = [this](const std::string& name) {
      given_.log_format = name == "json" ? LogFormat::kJson : LogFormat::kText;
    };
    overrides(
        app.add_option_function<std::string>("--log-format", set_format, "The form of the log's lines (default: text)"),
        &S::log_format)
        ->type_name("text|json")
        ->check(CLI::IsMember({"text", "json"}).description(""));
    app.add_option("--reload", server_to_reload_,
                   "Start no server, but have this running one read its files again; exit with 1 if it refuses them")
        ->type_name("PID")
        ->transform(whole_number(1, INT_MAX))
        ->excludes("--check-config");
    group_flags(app, "Where to reconstruct", {"--threads", "--cpus", "--numa-node"});
    group_flags(app, "Addresses and access",
                {"--listen", "--metrics", "--health", "--tls-cert", "--tls-key", "--tls-client-ca", "--token-file",
                 "--insecure"});
    group_flags(app, "Operation", {"--save-failed", "--linger", "--sonic", "--log-format", "--reload"});
  }

  /// 0 unless `--reload` is given.
  pid_t server_to_reload() const { return server_to_reload_; }
  bool check_only() const { return settings_.check_only(); }
  const std::string& settings_file() const { return settings_.file; }

  /// Reads the settings file as it is now, and applies the flags on top. A reload calls this again.
  Settings read() const {
    Settings settings = settings_.read();
    backends_.apply(settings.runtime);
    for (const auto& apply : overrides_) apply(settings.server);
    if (lists_sonic_models_) settings.server.kserve.list_sonic_models = true;
    apply_data_flag(data_, settings);
    choose_preset(settings, preset_);
    return settings;
  }

 private:
  /// Makes the flag `option` override `setting`, but only if the flag is given.
  template <class T>
  CLI::Option* overrides(CLI::Option* option, T ServerSettings::*setting) {
    overrides_.emplace_back([this, option, setting](ServerSettings& settings) {
      if (option->count() > 0) settings.*setting = given_.*setting;
    });
    return option;
  }

  template <class T>
  CLI::Option* add(const char* flag, const char* value, T ServerSettings::*setting, const std::string& help) {
    return overrides(app_.add_option(flag, given_.*setting, help)->type_name(value), setting);
  }

  CLI::App& app_;
  SettingsFlags settings_;
  BackendFlags backends_;
  std::string data_;
  std::string preset_;
  bool lists_sonic_models_ = false;
  pid_t server_to_reload_ = 0;
  ServerSettings given_;
  std::vector<std::function<void(ServerSettings&)>> overrides_;
};

int check_or_serve(const ServerFlags& flags) {
  if (flags.server_to_reload() > 0) {
    ask_for_reload(flags.server_to_reload());
    return 0;
  }
  const Settings settings = flags.read();
  if (flags.check_only()) {
    check_server_settings(settings.server);
    check_runtime_settings(settings.runtime);
    std::cout << check_config(settings);
    return 0;
  }
  if (settings.conditions.empty()) throw CLI::RequiredError("--data, or [[conditions]] in the settings,");
  return serve(settings, [&](FileStamps& stamps) {
    stamps.add(flags.settings_file());
    return flags.read();
  });
}

}  // namespace
}  // namespace pixeltrack

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): only a mistake in the flags' definitions throws
  pixeltrack::hold_signals();
  CLI::App app("Reconstructs CMS pixel events for gRPC clients. Flags override the settings file.",
               "pixeltrack-server");
  pixeltrack::ServerFlags flags(app);
  app.footer("Example:\n  pixeltrack-server --data sample --preset clean --threads 4 --listen 127.0.0.1:50051");
  return pixeltrack::run_program(app, argc, argv, [&] { return pixeltrack::check_or_serve(flags); });
}
