// The TOML settings file (docs/settings.md).
#pragma once

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "engine/model/settings.h"
#include "engine/settings/setting_keys.h"
#include "engine/system/binary_file.h"

namespace pixeltrack {

/// The defaults, changed by what the file says; an empty path changes nothing. Throws `Error` with the line and the
/// cause for an unknown key, a wrong type or a value out of range. If there is no such file, a bare name such as
/// "all-presets" stands for that shipped file.
Settings read_settings(const std::filesystem::path& file);

/// `preset` as the settings offer it. A bad module is bad for every preset, so it also masks the modules that the
/// settings' own `reconstruction` masks, if both are for one detector.
ReconstructionSettings as_offered(ReconstructionSettings preset, const Settings& settings);

/// Makes `settings.reconstruction` that of the named preset: one of `settings.presets`, or else a shipped one, which
/// then joins them. An empty name and `kDefaultPreset` change nothing. Throws `Error` if there is no such preset.
void choose_preset(Settings& settings, const std::string& name);

/// A setting's dotted name, in which `reconstruction.` may be left out, and its new value.
using SettingChange =
    std::pair<std::string, std::variant<bool, std::int64_t, double, std::string, std::vector<std::int64_t>>>;

/// Applies the changes as if they were a second settings file. Throws `Error` as `read_settings` does.
void change_settings(std::span<const SettingChange> changes, Settings& settings);

/// Applies the PIXELTRACK_* entries of a list like `environ`. Throws `Error`, which names the variable. Only programs
/// call this: a library leaves the environment to its user.
void apply_environment(const char* const* environment, Settings& settings);

/// Every setting, as TOML that `read_settings` turns back into the same values. The internal ones appear only if set.
std::string format_settings(Settings settings);
/// Like `format_settings`, but it leaves out the settings that have their default.
std::string format_changed_settings(Settings settings);

/// Reading and formatting for any other list of keys.
void read_keys(const std::filesystem::path& file, std::span<const SettingKey> keys,
               const ReadObserver& observer = nullptr);
std::string format_keys(std::span<const SettingKey> keys);

}  // namespace pixeltrack
