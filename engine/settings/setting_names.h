// Finding settings by name, in files and in the environment.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "engine/settings/setting_keys.h"

namespace pixeltrack {

/// The keys of `setting_keys`, and a key for each kernel's team size.
std::vector<SettingKey> all_setting_keys(Settings& settings);

/// The key that a misspelt name is nearest to. Also finds one that lacks the sections in front of it.
const SettingKey& nearest_key(std::string_view name, std::span<const SettingKey> keys);

/// The key that an environment variable sets: PIXELTRACK_SERVER_THREADS sets `server.threads`. Null if it is not meant
/// as a setting. Throws `Error` if it is, and is misspelt.
const SettingKey* key_of_variable(std::string_view variable, std::span<const SettingKey> keys);

}  // namespace pixeltrack
