#include "engine/settings/preset_hash.h"

#include "engine/settings/classifier_file.h"
#include "engine/settings/settings_file.h"
#include "engine/system/hasher.h"

namespace pixeltrack {

std::string preset_hash(const ReconstructionSettings& preset) {
  Settings settings;
  settings.reconstruction = preset;
  settings.reconstruction.weights_file.clear();
  std::vector<SettingKey> keys = setting_keys(settings);
  std::erase_if(keys, [](const SettingKey& key) { return !key.name.starts_with("reconstruction."); });
  const std::string text = format_keys(keys) + (preset.classifier.has_weights ? format_network(preset.network) : "");
  Hasher hasher;
  hasher.add(std::as_bytes(std::span(text)));
  return hasher.finish();
}

}  // namespace pixeltrack
