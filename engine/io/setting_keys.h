// The name and the allowed range of each setting.
#pragma once

#include <cstdint>
#include <string>
#include <variant>
#include <vector>

#include "engine/model/settings.h"

namespace pixeltrack {

struct SettingKey {
  std::string name;  ///< dotted, as in TOML
  std::variant<bool*, std::int32_t*, std::int64_t*, float*, std::string*> value;
  double min = 0;  ///< for numbers
  double max = 0;
};

/// Keys that point into `settings`.
std::vector<SettingKey> setting_keys(Settings& settings);

}  // namespace pixeltrack
