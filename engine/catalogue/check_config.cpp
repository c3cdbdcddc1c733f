#include "engine/catalogue/check_config.h"

#include <fmt/core.h>

#include "engine/catalogue/catalogue.h"
#include "engine/settings/settings_file.h"

namespace pixeltrack {

std::string check_config(const Settings& settings) {
  std::string text = format_settings(settings) + "\n";
  for (const Preset& preset : all_presets(settings)) {
    text += fmt::format("# The preset {} has the hash {}\n", preset.name, preset.hash);
  }
  if (settings.conditions.empty()) return text + "# No conditions were named, so none were checked.\n";
  const Catalogue catalogue({}, settings);
  for (const ConditionsSet& set : catalogue.sets()) {
    text += fmt::format("# The conditions {} have the hash {}, and cover: {}\n", set.name, set.hash, set.covers);
  }
  return text;
}

}  // namespace pixeltrack
