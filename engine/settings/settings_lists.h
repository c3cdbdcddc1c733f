// The rules for the entries of `[[conditions]]` and `[[presets]]`.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "engine/settings/setting_keys.h"

namespace pixeltrack {

/// An entry of `[[conditions]]` as a file has it.
struct ConditionsEntry {
  static constexpr std::int64_t kNotGiven = -1;

  ConditionsEntry() = default;
  explicit ConditionsEntry(const ConditionsSource& source);
  std::vector<SettingKey> keys();

  std::string name;
  std::string folder;
  std::int64_t first_run = kNotGiven;
  std::int64_t first_lumisection = kNotGiven;
  std::int64_t last_run = kNotGiven;
  std::int64_t last_lumisection = kNotGiven;
  std::string hash;
};

std::vector<SettingKey> keys_of(Preset& preset);

/// Names become metric labels, model names and parts of URLs, so this allows only characters that are safe there.
/// Throws `Error`.
void check_name(const std::string& name);

/// These append an entry, whose path is relative to `base`, or throw `Error` if it breaks a rule. A preset without a
/// file is the shipped preset of its name.
void add_conditions(const ConditionsEntry& entry, const std::filesystem::path& base, Settings& settings);
void add_preset(Preset preset, const std::filesystem::path& base, Settings& settings);

/// For people, such as "run 5 lumisection 10 to run 7".
std::string describe_coverage(const ConditionsSource& source);

}  // namespace pixeltrack
