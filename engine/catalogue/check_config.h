// What `--check-config` does.
#pragma once

#include <string>

#include "engine/model/settings.h"

namespace pixeltrack {

/// Reads every set of conditions, but opens no device, so that it works on any machine. Returns the settings as TOML,
/// with each set's hash and runs in a comment. Throws `Error`.
std::string check_config(const Settings& settings);

}  // namespace pixeltrack
