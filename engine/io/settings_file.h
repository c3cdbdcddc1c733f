// The TOML settings file (docs/settings.md).
#pragma once

#include <filesystem>
#include <string>

#include "engine/model/settings.h"

namespace pixeltrack {

/// The defaults, changed by what the file says; an empty path changes nothing. Throws `Error` with the line and the
/// cause for an unknown key, a wrong type or a value out of range.
Settings read_settings(const std::filesystem::path& file);

/// Every setting, as TOML that `read_settings` turns back into the same values.
std::string format_settings(Settings settings);

}  // namespace pixeltrack
