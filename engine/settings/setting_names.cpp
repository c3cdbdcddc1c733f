#include "engine/settings/setting_names.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <numeric>

#include "pixeltrack/error.h"

namespace pixeltrack {
namespace {

constexpr std::string_view kVariablePrefix = "PIXELTRACK_";

/// The Levenshtein distance: how many letters must be added, removed or changed to turn one text into the other.
std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j <= b.size(); ++j) {
      const std::size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = row[j];
      row[j] = std::min({replaced, row[j] + 1, row[j - 1] + 1});
    }
  }
  return row.back();
}

std::string in_capitals(std::string_view name) {
  std::string capitals(name);
  for (char& letter : capitals) {
    letter = letter == '.' || letter == '-' ? '_' : static_cast<char>(std::toupper(static_cast<unsigned char>(letter)));
  }
  return capitals;
}

/// Kubernetes gives each pod NAME_SERVICE_HOST, NAME_SERVICE_PORT*, NAME_PORT and NAME_PORT_* for every Service.
bool is_service_link(std::string_view variable) {
  return variable.ends_with("_SERVICE_HOST") || variable.ends_with("_PORT") || variable.find("_PORT_") != variable.npos;
}

}  // namespace

std::vector<SettingKey> all_setting_keys(Settings& settings) {
  std::vector<SettingKey> keys = setting_keys(settings);
  const auto add_team_sizes = [&](const auto& kernels, auto& sizes) {
    for (std::size_t i = 0; i < kernels.size(); ++i)
      keys.push_back({std::string("runtime.team_sizes.") + kernels[i], &sizes[i], 0, kMaxTeamSize});
  };
  add_team_sizes(kKernelNames, settings.runtime.team_sizes);
  add_team_sizes(kRetiredKernelNames, settings.runtime.retired_team_sizes);
  return keys;
}

const SettingKey& nearest_key(std::string_view name, std::span<const SettingKey> keys) {
  const auto distance = [&](std::string_view key) {
    const std::string_view tail = key.substr(key.size() - std::min(key.size(), name.size()));
    return std::min(edit_distance(name, key), edit_distance(name, tail) + 1);
  };
  const auto nearer = [&](const SettingKey& a, const SettingKey& b) { return distance(a.name) < distance(b.name); };
  return *std::min_element(keys.begin(), keys.end(), nearer);
}

const SettingKey* key_of_variable(std::string_view variable, std::span<const SettingKey> keys) {
  if (!variable.starts_with(kVariablePrefix)) return nullptr;
  const std::string_view given = variable.substr(kVariablePrefix.size());
  const std::string name = in_capitals(given);
  std::vector<SettingKey> as_variables;
  bool meant_as_setting = false;
  for (const SettingKey& key : keys) {
    const std::string& known = as_variables.emplace_back(SettingKey{in_capitals(key.name), key.value}).name;
    if (given == known) return &key;
    constexpr std::size_t kMostSlips = 2;
    meant_as_setting = meant_as_setting || name.starts_with(known.substr(0, known.find('_') + 1)) ||
                       name == known.substr(known.find('_') + 1) || edit_distance(name, known) <= kMostSlips;
  }
  if (!meant_as_setting || is_service_link(variable)) return nullptr;
  throw Error(fmt::format("the variable {} names no setting. The nearest is {}{}.", variable, kVariablePrefix,
                          nearest_key(name, as_variables).name));
}

}  // namespace pixeltrack
