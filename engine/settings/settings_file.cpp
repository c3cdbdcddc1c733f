#include "engine/settings/settings_file.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <toml++/toml.h>

#include <algorithm>
#include <set>
#include <sstream>
#include <type_traits>
#include <utility>

#include "engine/settings/classifier_file.h"
#include "engine/settings/setting_names.h"
#include "engine/settings/settings_lists.h"
#include "engine/settings/shipped_files.h"
#include "pixeltrack/error.h"

namespace pixeltrack {
namespace {

using NumberSet = std::vector<std::int32_t>;

/// So that equal sets are printed and hashed alike.
void sort_without_repeats(NumberSet& numbers) {
  std::ranges::sort(numbers);
  numbers.erase(std::unique(numbers.begin(), numbers.end()), numbers.end());
}

/// `origin` starts the message of a mistake.
template <class T>
void assign(T& value, const SettingKey& key, const toml::node& node, const std::string& origin) {
  const auto require = [&](bool holds, std::string_view kind) {
    if (!holds) throw Error(fmt::format("{}: `{}` must be {}.", origin, key.name, kind));
  };
  if constexpr (std::is_same_v<T, bool>) {
    require(node.is_boolean(), "true or false");
    value = node.as_boolean()->get();
  } else if constexpr (std::is_same_v<T, std::string>) {
    require(node.is_string(), "text in quotes");
    value = node.as_string()->get();
  } else if constexpr (std::is_same_v<T, NumberSet>) {
    require(node.is_array(), "a list of whole numbers, such as [3, 17]");
    value.clear();
    for (const toml::node& entry : *node.as_array()) assign(value.emplace_back(), key, entry, origin);
    sort_without_repeats(value);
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

/// In a variable, text needs no quotes and a list no brackets.
template <class T>
void assign_text(T& value, const SettingKey& key, const std::string& text, const std::string& origin) {
  if constexpr (std::is_arithmetic_v<T> || std::is_same_v<T, NumberSet>) {
    try {
      const bool lacks_brackets = std::is_same_v<T, NumberSet> && !text.starts_with('[');
      const toml::table parsed = toml::parse("value = " + (lacks_brackets ? "[" + text + "]" : text));
      if (parsed.size() == 1) return assign(value, key, *parsed.get("value"), origin);
    } catch (const toml::parse_error&) {
      // It is refused below, as the wrong kind of value.
    }
  }
  assign(value, key, toml::value(text), origin);
}

class TomlFile {
 public:
  explicit TomlFile(const std::filesystem::path& path, const ReadObserver& observer = nullptr) : name_(path.string()) {
    try {
      root_ = toml::parse(read_shipped_or_file(path, observer));
    } catch (const toml::parse_error& error) {
      fail(error.source(), error.description());
    }
  }

  /// For values that come from no file. `name` starts the message of a mistake.
  TomlFile(std::string name, toml::table root) : name_(std::move(name)), root_(std::move(root)) {}

  /// Removes each entry of `[[list]]` after setting `keys` from it and calling `add` with its place. Errors get that
  /// place.
  template <class Add>
  void take_entries(const char* list, std::span<const SettingKey> keys, Add add) {
    const toml::node* const node = root_.get(list);
    if (node == nullptr) return;
    if (!node->is_array() || !(node->as_array()->empty() || node->is_array_of_tables())) {
      fail(node->source(), fmt::format("`{0}` is a list: start each entry with `[[{0}]]`.", list));
    }
    for (const toml::node& entry : *node->as_array()) {
      apply(*entry.as_table(), "", keys);
      try {
        add(place(entry.source()));
      } catch (const Error& error) {
        fail(entry.source(), fmt::format("in this entry of `[[{}]]`, {}", list, error.what()));
      }
    }
    root_.erase(list);
  }

  /// A preset may have any pairs of layers, and settings for any layer. This adds those that the file names, so that
  /// they have keys. A preset for another detector than the default one starts without pairs.
  void add_named_layers(ReconstructionSettings& settings) const {
    if (root_.at_path("reconstruction.detector").value_or(settings.detector) != settings.detector)
      settings.pairs.clear();
    for (int first = 0; first < kMaxLayers; ++first) {
      const bool is_new = std::ranges::count(settings.layers, first, &LayerSettings::layer) == 0;
      if (is_new && root_["reconstruction"]["layers"][std::to_string(first)]) settings.layers.push_back({first});
      for (int second = 0; second < kMaxLayers; ++second) add_pair_if_named({first, second}, settings.pairs);
    }
  }

  void apply(std::span<const SettingKey> keys) const { apply(root_, "", keys); }

 private:
  void add_pair_if_named(const LayerPair& pair, std::vector<LayerPair>& pairs) const {
    const std::string name = fmt::format("{}-{}", pair.inner, pair.outer);
    const auto node = root_["reconstruction"]["doublets"]["pairs"][name];
    const auto is_same = [&](const LayerPair& known) { return known.inner == pair.inner && known.outer == pair.outer; };
    if (!node || std::any_of(pairs.begin(), pairs.end(), is_same)) return;
    if (!node["max_delta_iphi"]) {
      fail(node.node()->source(),
           fmt::format("the pair of layers {} is a new one, so it needs a `max_delta_iphi`.", name));
    }
    pairs.push_back(pair);
  }

  void apply(const toml::table& table, const std::string& prefix, std::span<const SettingKey> keys) const {
    for (const auto& [key, node] : table) {
      const std::string name = prefix + std::string(key.str());
      const auto known = std::find_if(keys.begin(), keys.end(), [&](const SettingKey& k) { return k.name == name; });
      const auto lies_in_it = [&](const SettingKey& k) { return k.name.starts_with(name + "."); };
      const toml::node& given = node;
      if (known != keys.end()) {
        std::visit([&](auto* value) { assign(*value, *known, given, place(given.source())); }, known->value);
      } else if (node.is_table() && (!node.as_table()->empty() || std::any_of(keys.begin(), keys.end(), lies_in_it))) {
        apply(*node.as_table(), name + ".", keys);
      } else if (node.is_array_of_tables()) {
        fail(node.source(), fmt::format("there is no list `[[{}]]`, only `[[conditions]]` and `[[presets]]`.", name));
      } else {
        fail(node.source(),
             fmt::format("there is no setting `{}`. The nearest is `{}`.", name, nearest_key(name, keys).name));
      }
    }
  }

  std::string place(const toml::source_region& where) const {
    return where.begin.line == 0 ? name_ : fmt::format("{}:{}", name_, where.begin.line);
  }

  [[noreturn]] void fail(const toml::source_region& where, std::string_view cause) const {
    throw Error(fmt::format("{}: {}", place(where), cause));
  }

  std::string name_;
  toml::table root_;
};

void check_ranges_are_ordered(const std::string& origin, const ReconstructionSettings& settings) {
  if (settings.calibration.min_charge > settings.calibration.max_charge) {
    throw Error(origin + ": in `reconstruction.calibration`, `min_charge` is above `max_charge`.");
  }
  const auto expect_order = [&](const std::string& section, const std::string& low_name, float low, float high) {
    if (low <= high) return;
    const std::string high_name = std::string(low_name).replace(low_name.find("min"), 3, "max");
    throw Error(fmt::format("{}: in `reconstruction.{}`, `{}` is above `{}`.", origin, section, low_name, high_name));
  };
  for (const LayerPair& pair : settings.pairs) {
    const std::string section = fmt::format("doublets.pairs.{}-{}", pair.inner, pair.outer);
    const ExtraPairCuts& extra = pair.extra;
    expect_order(section, "min_z", pair.min_z, pair.max_z);
    expect_order(section, "min_r", extra.min_r, extra.max_r);
    expect_order(section, "outer_min_z", extra.outer_min_z, extra.outer_max_z);
    expect_order(section, "outer_min_r", extra.outer_min_r, extra.outer_max_r);
    expect_order(section, "min_delta_z", extra.min_delta_z, extra.max_delta_z);
  }
  for (const LayerSettings& layer : settings.layers)
    expect_order(fmt::format("layers.{}", layer.layer), "active_min", layer.active_min, layer.active_max);
}

/// Reads the weights that the settings name, by a path that is relative to `base`.
void load_classifier(const std::filesystem::path& base, ReconstructionSettings& settings) {
  settings.classifier.has_weights = !settings.weights_file.empty();
  if (!settings.classifier.has_weights) return;
  settings.weights_file = path_from(base, settings.weights_file);
  settings.network = read_network(settings.weights_file);
}

/// Puts `reconstruction.` in front of a name whose first part lies in that section.
std::string in_full(const std::string& name, std::span<const SettingKey> keys) {
  const std::string section = "reconstruction." + name.substr(0, name.find('.')) + ".";
  const auto lies_in_it = [&](const SettingKey& key) { return (key.name + ".").starts_with(section); };
  // A layer has keys only once it has been named.
  return name.starts_with("layers.") || std::ranges::any_of(keys, lies_in_it) ? "reconstruction." + name : name;
}

toml::table as_table(std::span<const SettingChange> changes, std::span<const SettingKey> keys) {
  toml::table root;
  for (const SettingChange& change : changes) {
    toml::table* table = &root;
    std::string name = in_full(change.first, keys);
    for (std::size_t dot = 0; (dot = name.find('.')) != std::string::npos; name.erase(0, dot + 1)) {
      table = table->emplace<toml::table>(name.substr(0, dot)).first->second.as_table();
      if (table == nullptr) throw Error(fmt::format("settings: `{}` lies within another that is given.", change.first));
    }
    const auto put = [&]<class Value>(const Value& value) {
      if constexpr (std::is_same_v<Value, std::vector<std::int64_t>>) {
        toml::array list;
        list.insert(list.cend(), value.begin(), value.end());
        table->insert_or_assign(name, std::move(list));
      } else {
        table->insert_or_assign(name, value);
      }
    };
    std::visit(put, change.second);
  }
  return root;
}

/// A preset's own presets are not followed, so no file can lead back to itself.
Settings read_settings_file(const std::filesystem::path& path, bool follow_presets) {
  Settings settings;
  TomlFile file(path);
  ConditionsEntry entry;
  file.take_entries("conditions", entry.keys(), [&](const std::string& place) {
    add_conditions(std::exchange(entry, {}), path.parent_path(), settings);
    settings.conditions.back().origin = place;
  });
  Preset preset;
  file.take_entries("presets", keys_of(preset), [&](const std::string& /*place*/) {
    add_preset(std::exchange(preset, {}), path.parent_path(), settings);
    Preset& added = settings.presets.back();
    if (follow_presets) added.reconstruction = read_settings_file(added.file, false).reconstruction;
  });
  file.add_named_layers(settings.reconstruction);
  file.apply(all_setting_keys(settings));
  check_ranges_are_ordered(path.string(), settings.reconstruction);
  load_classifier(path.parent_path(), settings.reconstruction);
  return settings;
}

template <class T>
std::string as_toml(const T& value) {
  if constexpr (std::is_enum_v<T>) {
    return fmt::format("\"{}\"", choices(value).at(static_cast<std::size_t>(value)));
  } else {
    return fmt::format("{}", value);
  }
}

std::string as_toml(const NumberSet& numbers) {
  return fmt::format("[{}]", fmt::join(numbers, ", "));
}

std::string as_toml(const std::string& value) {
  std::ostringstream quoted;
  quoted << toml::value(value);
  return quoted.str();
}

std::string format_without_defaults_in(std::string_view section, Settings& settings) {
  Settings defaults;
  if (settings.reconstruction.detector != kPhase1Name) defaults.reconstruction.pairs.clear();
  std::set<std::string> default_lines;
  for (const SettingKey& key : all_setting_keys(defaults)) default_lines.insert(format_keys({&key, 1}));
  std::string text;
  for (const SettingKey& key : all_setting_keys(settings)) {
    const std::string line = format_keys({&key, 1});
    if (!line.starts_with(section) || !default_lines.contains(line)) text += line;
  }
  for (const ConditionsSource& source : settings.conditions) {
    text += "\n[[conditions]]\n" + format_keys(ConditionsEntry(source).keys());
  }
  for (Preset& preset : settings.presets) text += "\n[[presets]]\n" + format_keys(keys_of(preset));
  return text;
}

}  // namespace

Settings read_settings(const std::filesystem::path& file) {
  if (file.empty()) return {};
  std::error_code ignored;
  // A folder of that name may well be there, with the preset's results.
  const bool is_file = std::filesystem::exists(file, ignored) && !std::filesystem::is_directory(file, ignored);
  if (is_file || file.has_parent_path()) return read_settings_file(file, true);
  return read_settings_file(find_shipped(file.string() + ".toml").value_or(file), true);
}

ReconstructionSettings as_offered(ReconstructionSettings preset, const Settings& settings) {
  if (preset.detector != settings.reconstruction.detector) return preset;
  const NumberSet& masked = settings.reconstruction.masked_modules;
  preset.masked_modules.insert(preset.masked_modules.end(), masked.begin(), masked.end());
  sort_without_repeats(preset.masked_modules);
  return preset;
}

void choose_preset(Settings& settings, const std::string& name) {
  if (name.empty() || name == kDefaultPreset) return;
  std::vector<Preset>& listed = settings.presets;
  if (std::ranges::count(listed, name, &Preset::name) == 0) {
    const std::vector<std::string> shipped = shipped_presets();
    if (std::ranges::count(shipped, name) == 0) {
      std::string names = kDefaultPreset;
      for (const Preset& preset : listed) names += ", " + preset.name;
      throw Error(fmt::format("there is no preset `{}`. The settings have: {}. Shipped are: {}.", name, names,
                              fmt::join(shipped, ", ")));
    }
    add_preset({name, ""}, {}, settings);
    listed.back().reconstruction = read_settings_file(listed.back().file, false).reconstruction;
  }
  settings.reconstruction = as_offered(std::ranges::find(listed, name, &Preset::name)->reconstruction, settings);
}

void change_settings(std::span<const SettingChange> changes, Settings& settings) {
  const std::string weights_file = settings.reconstruction.weights_file;
  const TomlFile file("settings", as_table(changes, all_setting_keys(settings)));
  file.add_named_layers(settings.reconstruction);
  file.apply(all_setting_keys(settings));
  check_ranges_are_ordered("settings", settings.reconstruction);
  if (settings.reconstruction.weights_file != weights_file) load_classifier({}, settings.reconstruction);
}

void apply_environment(const char* const* environment, Settings& settings) {
  const std::vector<SettingKey> keys = all_setting_keys(settings);
  const std::string weights_file = settings.reconstruction.weights_file;
  std::vector<std::string_view> applied;
  for (; *environment != nullptr; ++environment) {
    const std::string_view entry = *environment;
    const std::string_view variable = entry.substr(0, entry.find('='));
    const SettingKey* const key = key_of_variable(variable, keys);
    if (key == nullptr) continue;
    const std::string text(entry.substr(std::min(variable.size() + 1, entry.size())));
    std::visit([&](auto* value) { assign_text(*value, *key, text, std::string(entry)); }, key->value);
    applied.push_back(variable);
  }
  check_ranges_are_ordered(fmt::format("{}", fmt::join(applied, ", ")), settings.reconstruction);
  if (settings.reconstruction.weights_file != weights_file) load_classifier({}, settings.reconstruction);
}

std::string format_settings(Settings settings) {
  return format_without_defaults_in("checks.", settings);
}

std::string format_changed_settings(Settings settings) {
  return format_without_defaults_in("", settings);
}

void read_keys(const std::filesystem::path& file, std::span<const SettingKey> keys, const ReadObserver& observer) {
  TomlFile(file, observer).apply(keys);
}

std::string format_keys(std::span<const SettingKey> keys) {
  std::string text;
  for (const SettingKey& key : keys) {
    text += key.name + " = " + std::visit([](const auto* value) { return as_toml(*value); }, key.value) + "\n";
  }
  return text;
}

}  // namespace pixeltrack
