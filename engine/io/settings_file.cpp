#include "engine/io/settings_file.h"

#include <fmt/format.h>
#include <toml++/toml.h>

#include <algorithm>
#include <numeric>
#include <sstream>
#include <type_traits>

#include "engine/io/binary_file.h"
#include "engine/io/setting_keys.h"
#include "pixeltrack/error.h"

namespace pixeltrack {
namespace {

/// Levenshtein's.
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

class SettingsParser {
 public:
  SettingsParser(const std::filesystem::path& file, Settings& settings)
      : file_(file.string()), keys_(setting_keys(settings)) {}

  void parse(std::string_view text) const {
    try {
      apply(toml::parse(text), "");
    } catch (const toml::parse_error& error) {
      fail(error.source(), error.description());
    }
  }

 private:
  void apply(const toml::table& table, const std::string& prefix) const {
    for (const auto& [key, node] : table) {
      const std::string name = prefix + std::string(key.str());
      const auto known = std::find_if(keys_.begin(), keys_.end(), [&](const SettingKey& k) { return k.name == name; });
      const toml::node& given = node;
      if (known != keys_.end()) {
        std::visit([&](auto* value) { assign(*value, *known, given); }, known->value);
      } else if (node.is_table() && (!node.as_table()->empty() || is_section(name))) {
        apply(*node.as_table(), name + ".");
      } else {
        fail(node.source(), fmt::format("there is no setting `{}`. The nearest is `{}`.", name, nearest(name)));
      }
    }
  }

  template <class T>
  void assign(T& value, const SettingKey& key, const toml::node& node) const {
    const auto require = [&](bool holds, std::string_view kind) {
      if (!holds) fail(node.source(), fmt::format("`{}` must be {}.", key.name, kind));
    };
    if constexpr (std::is_same_v<T, bool>) {
      require(node.is_boolean(), "true or false");
      value = node.as_boolean()->get();
    } else if constexpr (std::is_same_v<T, std::string>) {
      require(node.is_string(), "text in quotes");
      value = node.as_string()->get();
    } else if constexpr (std::is_enum_v<T>) {
      const auto names = choices(value);
      const auto chosen = std::find(names.begin(), names.end(), node.value_or(std::string_view()));
      require(chosen != names.end(), fmt::format("one of \"{}\"", fmt::join(names, "\", \"")));
      value = static_cast<T>(chosen - names.begin());
    } else {
      const std::string kind =
          fmt::format("a {}number from {} to {}", std::is_integral_v<T> ? "whole " : "", key.min, key.max);
      require(std::is_integral_v<T> ? node.is_integer() : node.is_number(), kind);
      const double number = node.is_integer() ? node.as_integer()->get() : node.as_floating_point()->get();
      require(number >= key.min && number <= key.max, kind);
      value = node.is_integer() ? static_cast<T>(node.as_integer()->get()) : static_cast<T>(number);
    }
  }

  bool is_section(const std::string& name) const {
    return std::any_of(keys_.begin(), keys_.end(), [&](const SettingKey& k) { return k.name.starts_with(name + "."); });
  }

  /// Also finds a key that lacks the sections in front of it.
  std::string nearest(std::string_view name) const {
    const auto distance = [&](std::string_view key) {
      const std::string_view tail = key.substr(key.size() - std::min(key.size(), name.size()));
      return std::min(edit_distance(name, key), edit_distance(name, tail) + 1);
    };
    const auto nearer = [&](const SettingKey& a, const SettingKey& b) { return distance(a.name) < distance(b.name); };
    return std::min_element(keys_.begin(), keys_.end(), nearer)->name;
  }

  [[noreturn]] void fail(const toml::source_region& where, std::string_view cause) const {
    throw Error(fmt::format("{}:{}: {}", file_, where.begin.line, cause));
  }

  std::string file_;
  std::vector<SettingKey> keys_;
};

void check_ranges_are_ordered(const InputFile& file, const ReconstructionSettings& settings) {
  if (settings.calibration.min_charge > settings.calibration.max_charge) {
    file.fail("in `reconstruction.calibration`, `min_charge` is above `max_charge`.");
  }
  for (const LayerPair& pair : settings.doublets.pairs) {
    if (pair.min_z > pair.max_z) {
      file.fail(
          fmt::format("in `reconstruction.doublets.pairs.{}-{}`, `min_z` is above `max_z`.", pair.inner, pair.outer));
    }
  }
}

template <class T>
std::string as_toml(const T& value) {
  if constexpr (std::is_enum_v<T>) {
    return fmt::format("\"{}\"", choices(value).at(static_cast<std::size_t>(value)));
  } else {
    return fmt::format("{}", value);
  }
}

std::string as_toml(const std::string& value) {
  std::ostringstream quoted;
  quoted << toml::value(value);
  return quoted.str();
}

}  // namespace

Settings read_settings(const std::filesystem::path& file) {
  Settings settings;
  if (file.empty()) return settings;
  constexpr std::size_t kMaxBytes = 1 << 20;
  InputFile input(file);
  std::string text;
  while (!input.at_end()) {
    if (text.size() == kMaxBytes) input.fail("it is over 1 MiB, and cannot be a settings file.");
    text += input.read<char>("the text");
  }
  SettingsParser(file, settings).parse(text);
  check_ranges_are_ordered(input, settings.reconstruction);
  return settings;
}

std::string format_settings(Settings settings) {
  std::string text;
  for (const SettingKey& key : setting_keys(settings)) {
    text += key.name + " = " + std::visit([](const auto* value) { return as_toml(*value); }, key.value) + "\n";
  }
  return text;
}

}  // namespace pixeltrack
