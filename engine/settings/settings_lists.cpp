#include "engine/settings/settings_lists.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <string_view>

#include "engine/settings/shipped_files.h"
#include "engine/system/hasher.h"
#include "pixeltrack/error.h"

namespace pixeltrack {
namespace {

RunTime end_of_range(const char* which, std::int64_t run, std::int64_t lumisection, std::uint32_t otherwise) {
  if (run == ConditionsEntry::kNotGiven && lumisection != ConditionsEntry::kNotGiven) {
    throw Error(fmt::format("it has a `{0}_lumisection`, which needs a `{0}_run`.", which));
  }
  const auto given = [&](std::int64_t value) {
    return value == ConditionsEntry::kNotGiven ? otherwise : static_cast<std::uint32_t>(value);
  };
  return {given(run), given(lumisection)};
}

std::string describe_end(RunTime end, std::uint32_t whole_run) {
  return fmt::format("run {}", end.run) +
         (end.lumisection == whole_run ? "" : fmt::format(" lumisection {}", end.lumisection));
}

}  // namespace

void check_name(const std::string& name) {
  constexpr std::size_t kLongest = 64;
  constexpr std::string_view kLetters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.";
  if (name.empty()) throw Error("it has no `name`.");
  if (name.size() > kLongest || name.find_first_not_of(kLetters) != name.npos || name.find_first_of("_-.") == 0) {
    throw Error(fmt::format(
        "its `name` is `{}`, but must be 1 to {} letters, digits, `_`, `-` or `.`, and start with a letter or digit.",
        name, kLongest));
  }
}

ConditionsEntry::ConditionsEntry(const ConditionsSource& source)
    : name(source.name),
      folder(source.folder),
      first_run(source.first.run),
      first_lumisection(source.first.lumisection),
      last_run(source.last.run),
      last_lumisection(source.last.lumisection),
      hash(source.hash) {}

std::vector<SettingKey> ConditionsEntry::keys() {
  return {{"name", &name},
          {"folder", &folder},
          {"first_run", &first_run, 0, UINT32_MAX},
          {"first_lumisection", &first_lumisection, 0, UINT32_MAX},
          {"last_run", &last_run, 0, UINT32_MAX},
          {"last_lumisection", &last_lumisection, 0, UINT32_MAX},
          {"hash", &hash}};
}

std::vector<SettingKey> keys_of(Preset& preset) {
  return {{"name", &preset.name}, {"file", &preset.file}};
}

void add_conditions(const ConditionsEntry& entry, const std::filesystem::path& base, Settings& settings) {
  check_name(entry.name);
  if (entry.folder.empty()) throw Error("it has no `folder`.");
  const ConditionsSource source = {
      entry.name, path_from(base, entry.folder), end_of_range("first", entry.first_run, entry.first_lumisection, 0),
      end_of_range("last", entry.last_run, entry.last_lumisection, UINT32_MAX), entry.hash};
  if (source.last < source.first) throw Error(fmt::format("it ends before it begins: {}.", describe_coverage(source)));
  if (!entry.hash.empty() &&
      (entry.hash.size() != kHashDigits || entry.hash.find_first_not_of("0123456789abcdef") != entry.hash.npos)) {
    throw Error(fmt::format("its `hash` must be {} of the digits 0-9 and a-f.", kHashDigits));
  }
  for (const ConditionsSource& other : settings.conditions) {
    if (other.name == source.name) throw Error(fmt::format("the name `{}` is taken.", source.name));
  }
  settings.conditions.push_back(source);
}

void add_preset(Preset preset, const std::filesystem::path& base, Settings& settings) {
  check_name(preset.name);
  if (preset.name == kDefaultPreset) {
    throw Error(fmt::format("the name `{}` is taken by this file's own `[reconstruction]`.", kDefaultPreset));
  }
  for (const Preset& other : settings.presets) {
    if (other.name == preset.name) throw Error(fmt::format("the name `{}` is taken.", preset.name));
  }
  if (const std::vector<std::string> shipped = shipped_presets(); preset.file.empty()) {
    if (std::ranges::count(shipped, preset.name) == 0) {
      throw Error(fmt::format("it has no `file`, and `{}` is none of the shipped presets: {}.", preset.name,
                              fmt::join(shipped, ", ")));
    }
    preset.file = find_shipped(preset.name + ".toml").value_or("");
  }
  preset.file = path_from(base, preset.file);
  settings.presets.push_back(std::move(preset));
}

std::string describe_coverage(const ConditionsSource& source) {
  if (source.covers_every_run()) return "every run";
  std::string first = describe_end(source.first, 0);
  const std::string last = describe_end(source.last, UINT32_MAX);
  if (source.last == ConditionsSource::kEnd) return "from " + first + " on";
  if (first == last) return first;
  return source.first == ConditionsSource::kStart ? "up to " + last : first + " to " + last;
}

}  // namespace pixeltrack
