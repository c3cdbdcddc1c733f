// An event that keeps the cpu back end busy for far longer than any test waits.
#pragma once

#include <string>
#include <vector>

#include "data/raw_encoder.h"
#include "engine/settings/setting_keys.h"
#include "tests/support/engine.h"

namespace pixeltrack::test {

/// Every other pixel of every other column is lit, in six modules that lie behind each other: 100,000 hits.
inline RawEvent endless_event() {
  std::vector<sim::Digi> digis;
  for (const int module : {3, 4, 99, 100, 323, 324}) {
    for (int i = 0; i < 80 * 208; ++i) digis.push_back({module, 2 * (i % 80), 2 * (i / 80), 200});
  }
  return sim::RawEncoder(nominal()).make_event(digis);
}

/// As TOML. Every limit is at its highest, and next to no triple passes the last cut, so the search needs no memory.
inline std::string endless_settings() {
  std::string text = "reconstruction.links.layer0_max_dca = 0\nreconstruction.links.max_dca = 0\n";
  Settings settings;
  for (const SettingKey& key : setting_keys(settings)) {
    if (key.name.starts_with("limits.")) text += key.name + " = " + std::to_string(std::int64_t(key.max)) + "\n";
  }
  return text;
}

}  // namespace pixeltrack::test
