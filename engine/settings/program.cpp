#include "engine/settings/program.h"

#include <fcntl.h>
#include <malloc.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <exception>
#include <iostream>
#include <system_error>

#include "engine/settings/event_options.h"
#include "engine/settings/settings_file.h"
#include "engine/system/memory_cap.h"
#include "pixeltrack/error.h"

namespace pixeltrack {
namespace {

/// By default glibc maps and unmaps each block of an event's size, and the page faults double gRPC's cost.
void keep_freed_memory() {
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_TRIM_THRESHOLD, 512 << 20);
}

/// If standard output or error is closed, the next file to be opened would take its number and receive its text. This
/// puts a descriptor in its place that takes no writes.
void fill_closed_standard_streams() {
  int descriptor = 0;
  do {
    descriptor = open("/dev/null", O_RDONLY);
  } while (descriptor >= 0 && descriptor <= STDERR_FILENO);
  if (descriptor >= 0) close(descriptor);
}

/// Throws `Error` if any of the text for standard output was lost, be it `std::cout`'s or `fmt::print`'s.
void flush_standard_output() {
  const bool failed_before = std::ferror(stdout) != 0;
  // The stream does not keep the cause of an earlier failure, so another write has to find it again.
  if (failed_before) std::fputc('\n', stdout);
  if (std::fflush(stdout) == 0 && !failed_before) return;
  throw Error("cannot write to standard output: " + std::generic_category().message(errno) + ".");
}

int parse_and_run(CLI::App& app, int argc, char** argv, const std::function<int()>& body) {
  try {
    app.set_version_flag("--version", app.get_name() + " " PIXELTRACK_VERSION);
    app.parse(argc, argv);
    return body();
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
}

}  // namespace

BackendFlags::BackendFlags(CLI::App& app, std::string (*list)()) {
  app.add_option("--backend", backend_, "Back ends, such as cuda,cpu (default: auto, for every usable GPU, else cpu)")
      ->type_name("NAMES");
  app.add_option("--device", devices_, "Their devices, such as 0,2 (default: all)")->type_name("NUMBERS");
  app.add_option("--device-streams", streams_, "Batches in flight on each device (default: 4 on a GPU)")
      ->type_name("N")
      ->check(CLI::Range(0, kMaxStreams));
  app.add_option("--batch-size", batch_size_, "The most events in a batch (default: 32 on a GPU)")
      ->type_name("N")
      ->check(CLI::Range(0, kMaxBatchSize));
  const auto print_and_end = [list] {
    std::cout << list();
    throw CLI::Success();
  };
  app.add_flag_callback("--list-backends", print_and_end, "List the back ends and their devices, and exit");
}

void BackendFlags::apply(RuntimeSettings& settings) const {
  settings.backend = backend_.value_or(settings.backend);
  settings.devices = devices_.value_or(settings.devices);
  settings.streams = streams_.value_or(settings.streams);
  settings.batch_size = batch_size_.value_or(settings.batch_size);
}

SettingsFlags::SettingsFlags(CLI::App& app) {
  app.add_option("--config", file, "A settings file, in TOML. PIXELTRACK_* variables override it, and flags those")
      ->type_name("FILE");
  app.add_flag("--check-config", check_only_, "Check the settings and the conditions, print the settings, and exit");
}

Settings SettingsFlags::read() const {
  Settings settings = read_settings(file);
  apply_environment(environ, settings);
  return settings;
}

CLI::Option* add_region_flag(CLI::App& app, std::vector<Region>& regions) {
  const auto add = [&regions](const std::vector<std::string>& texts) {
    for (const std::string& text : texts) {
      const std::optional<Region> region = parse_region(text);
      if (!region) {
        throw CLI::ValidationError("--region", std::string("must be ") + kRegionForm + ", such as 1.2,-0.5,0.4,0.4");
      }
      regions.push_back(*region);
    }
  };
  return app
      .add_option_function<std::vector<std::string>>("--region", add,
                                                     "Only the tracks within DETA of ETA and DPHI of PHI; may repeat")
      ->type_name(kRegionForm)
      ->allow_extra_args(false);
}

int run_program(CLI::App& app, int argc, char** argv, const std::function<int()>& body) {
  keep_freed_memory();
  // A write beyond the limit on the size of files then fails with its cause, as one to a full disk does.
  std::signal(SIGXFSZ, SIG_IGN);
  fill_closed_standard_streams();
  try {
    watch_memory_cap(app.get_name());
    const int status = parse_and_run(app, argc, argv, body);
    flush_standard_output();
    return status;
  } catch (const std::exception& error) {
    std::cerr << app.get_name() << ": " << explain_error(error) << '\n';
    return 1;
  }
}

}  // namespace pixeltrack
