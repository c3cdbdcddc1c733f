// The name and the allowed range of each setting.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "engine/model/results.h"
#include "engine/model/settings.h"

namespace pixeltrack {

/// What a settings file calls each value of an enumeration.
constexpr std::array<std::string_view, 2> choices(FitMethod /*of*/) {
  return {"broken_line", "riemann"};
}
constexpr std::array<std::string_view, 3> choices(VertexMethod /*of*/) {
  return {"density", "dbscan", "iterative"};
}
constexpr std::array<std::string_view, 3> choices(Cleaning /*of*/) {
  return {"pairwise", "ranked", "graded"};
}
constexpr auto choices(Grade /*of*/) {
  return kGradeNames;
}
constexpr std::array<std::string_view, 2> choices(LogFormat /*of*/) {
  return {"text", "json"};
}

struct SettingKey {
  std::string name;  ///< dotted, as in TOML
  std::variant<bool*, std::int32_t*, std::int64_t*, float*, std::string*, FitMethod*, VertexMethod*, Cleaning*,
               LogFormat*, Grade*, std::vector<std::int32_t>*>
      value;
  double min = 0;  ///< for a number, and for each in a list
  double max = 0;
};

/// Keys that point into `settings`.
std::vector<SettingKey> setting_keys(Settings& settings);

/// The keys of the calibration factors. They have no section, since both a preset and conditions can state them.
std::vector<SettingKey> charge_scale_keys(ChargeScale& layer0, ChargeScale& others);

}  // namespace pixeltrack
