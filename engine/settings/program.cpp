#include "engine/settings/program.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <malloc.h>
#include <unistd.h>

#include <cerrno>
#include <charconv>
#include <cmath>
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

/// Wraps each flag's description, and leaves out the long lists of the flags that it excludes. A wrong combination
/// still gets a message that names both flags.
class HelpFormatter : public CLI::Formatter {
 public:
  std::string make_option_opts(const CLI::Option* option) const override {
    const std::string text = CLI::Formatter::make_option_opts(option);
    return text.substr(0, text.find(" Excludes:"));
  }

  std::string make_option_desc(const CLI::Option* option) const override {
    constexpr std::size_t kWidth = 65;  // newer releases of CLI11 wrap at this width themselves
    std::string text = option->get_description();
    for (std::size_t start = 0; text.size() - start > kWidth;) {
      const std::size_t space = text.rfind(' ', start + kWidth);
      if (space == text.npos || space < start) break;
      text[space] = '\n';
      start = space + 1;
    }
    return text;
  }
};

int parse_and_run(CLI::App& app, int argc, char** argv, const std::function<int()>& body) {
  try {
    app.set_version_flag("--version", app.get_name() + " " PIXELTRACK_VERSION);
    app.formatter(std::make_shared<HelpFormatter>());
    for (CLI::App* command : app.get_subcommands(nullptr)) command->formatter(app.get_formatter());
    app.parse(argc, argv);
    return body();
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : 2;
  }
}

}  // namespace

BackendFlags::BackendFlags(CLI::App& app, std::string (*list)()) {
  app.add_option("--backend", backend_,
                 "Back ends to run on, such as cuda,cpu (default: auto, for every usable GPU, else cpu)")
      ->type_name("NAMES");
  app.add_option("--device", devices_, "Which of their devices, such as 0,2 (default: all)")->type_name("NUMBERS");
  app.add_option("--device-streams", streams_, "Batches in flight on each device (default: 4 on a GPU)")
      ->type_name("N")
      ->transform(whole_number(0, kMaxStreams));
  app.add_option("--batch-size", batch_size_, "The most events in a batch (default: 32 on a GPU)")
      ->type_name("N")
      ->transform(whole_number(0, kMaxBatchSize));
  const auto print_and_end = [list] {
    std::cout << list();
    throw CLI::Success();
  };
  app.add_flag_callback("--list-backends", print_and_end, "List the back ends and their devices, and exit");
  group_flags(app, "Where to reconstruct",
              {"--backend", "--device", "--device-streams", "--batch-size", "--list-backends"});
}

void BackendFlags::apply(RuntimeSettings& settings) const {
  settings.backend = backend_.value_or(settings.backend);
  settings.devices = devices_.value_or(settings.devices);
  settings.streams = streams_.value_or(settings.streams);
  settings.batch_size = batch_size_.value_or(settings.batch_size);
}

SettingsFlags::SettingsFlags(CLI::App& app) {
  app.add_option("--config", file,
                 "A TOML settings file, or the name of a shipped one such as all-presets. PIXELTRACK_* variables "
                 "override it, and flags override both")
      ->type_name("FILE");
  app.add_flag("--check-config", check_only_, "Check the settings and the conditions, print the settings, and exit");
}

Settings SettingsFlags::read() const {
  Settings settings = read_settings(file);
  apply_environment(environ, settings);
  return settings;
}

CLI::Validator whole_number(std::uint64_t least, std::uint64_t most) {
  const auto normalise = [=](std::string& text) {
    std::uint64_t value = 0;
    const char* const last = text.data() + text.size();
    const auto [end, error] = std::from_chars(text.data() + (text.starts_with('+') ? 1 : 0), last, value);
    if (error != std::errc() || end != last || value < least || value > most) {
      return fmt::format("'{}' is not a whole number from {} to {}", text, least, most);
    }
    text = std::to_string(value);
    return std::string();
  };
  return {normalise, ""};
}

CLI::Validator number_between(double least, double most) {
  const auto check = [=](const std::string& text) {
    char* end = nullptr;
    const double value = std::strtod(text.c_str(), &end);
    const bool holds = !text.empty() && *end == '\0' && value >= least && value <= most;
    return holds ? "" : fmt::format("'{}' is not a number from {} to {}", text, least, most);
  };
  return {check, ""};
}

void add_run_flags(CLI::App& app, std::uint32_t& run, std::uint32_t& lumisection) {
  const auto add = [&](const char* names, std::uint32_t& value, const char* description) {
    app.add_option(names, value, fmt::format("{} (default: {})", description, value))
        ->type_name("N")
        ->transform(whole_number(0, UINT32_MAX));
  };
  add("--run", run, "The events' run, by which their conditions are chosen");
  add("--lumisection,--lumi", lumisection, "Their lumisection, a numbered part of that run");
}

CLI::Option* add_beam_spot_flag(CLI::App& app, std::optional<BeamSpot>& beam_spot) {
  const auto set = [&beam_spot](const std::vector<std::string>& numbers) {
    beam_spot = parse_beam_spot(CLI::detail::join(numbers));
    if (!beam_spot) throw CLI::ValidationError("--beam-spot", "must be three numbers, such as 0.01,0.04,-0.1");
  };
  return app
      .add_option_function<std::vector<std::string>>("--beam-spot", set,
                                                     "Where the collisions are, in cm (default: as the conditions say)")
      ->type_name("X,Y,Z")
      ->delimiter(',')
      ->check(number_between(-100, 100));
}

CLI::Option* add_frd_flag(CLI::App& app, std::vector<std::filesystem::path>& files) {
  return app
      .add_option("--frd", files, "Take the events from CMS's FRD files (*.raw), with their own runs and numbers")
      ->type_name("FILE")
      ->excludes("--run", "--lumisection");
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
                                                     "Find only the tracks within DETA of ETA and DPHI radians of PHI, "
                                                     "and with zip from MINZ to MAXZ cm; may be given several times")
      ->type_name(kRegionForm)
      ->allow_extra_args(false);
}

void group_flags(CLI::App& app, const std::string& heading, std::initializer_list<const char*> flags) {
  for (const char* flag : flags) app.get_option(flag)->group(heading);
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
