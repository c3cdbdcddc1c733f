// What all command-line programs share.
#pragma once

#include <CLI/CLI.hpp>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <initializer_list>
#include <optional>
#include <string>
#include <vector>

#include "engine/model/settings.h"
#include "pixeltrack/event.h"

namespace pixeltrack {

/// The flags that choose where events run. They override the settings.
class BackendFlags {
 public:
  /// `list` gives what `--list-backends` prints before the program ends.
  BackendFlags(CLI::App& app, std::string (*list)());
  BackendFlags(const BackendFlags&) = delete;
  BackendFlags& operator=(const BackendFlags&) = delete;
  ~BackendFlags() = default;

  void apply(RuntimeSettings& settings) const;

 private:
  std::optional<std::string> backend_;
  std::optional<std::string> devices_;
  std::optional<int> streams_;
  std::optional<int> batch_size_;
};

/// For `Option::transform`. CLI11 by itself lets a negative or too large number wrap around, and reads a leading 0 as
/// octal.
CLI::Validator whole_number(std::uint64_t least, std::uint64_t most = UINT64_MAX);
/// For `Option::check`. `CLI::Range` would let "nan" through.
CLI::Validator number_between(double least, double most);

/// Adds `--run` and `--lumisection`, with the values' present contents as their defaults.
void add_run_flags(CLI::App& app, std::uint32_t& run, std::uint32_t& lumisection);
CLI::Option* add_beam_spot_flag(CLI::App& app, std::optional<BeamSpot>& beam_spot);
/// Adds `--frd` for reading. Call it after `add_run_flags`, since the files' events have their own runs.
CLI::Option* add_frd_flag(CLI::App& app, std::vector<std::filesystem::path>& files);

/// Adds `--region`, each use of which appends to `regions`.
CLI::Option* add_region_flag(CLI::App& app, std::vector<Region>& regions);

/// `--config` and `--check-config`.
class SettingsFlags {
 public:
  explicit SettingsFlags(CLI::App& app);
  SettingsFlags(const SettingsFlags&) = delete;
  SettingsFlags& operator=(const SettingsFlags&) = delete;
  ~SettingsFlags() = default;

  /// The file as it is now, and then the PIXELTRACK_* variables. The caller applies its other flags last.
  Settings read() const;
  /// With `--check-config`, the program prints `check_config` of engine/catalogue/check_config.h, and ends.
  bool check_only() const { return check_only_; }

  std::string file;

 private:
  bool check_only_ = false;
};

/// Lists these flags under a heading of their own in `--help`.
void group_flags(CLI::App& app, const std::string& heading, std::initializer_list<const char*> flags);

/// Adds `--version` to `app`, parses the flags and calls `body`, whose value is the exit status. A wrong flag gives
/// a message and status 2; an exception from `body`, or output that cannot be written, gives a message and status 1.
int run_program(CLI::App& app, int argc, char** argv, const std::function<int()>& body);

}  // namespace pixeltrack
