#include "engine/formats/calibration_file.h"

#include <fmt/core.h>

#include <cmath>
#include <system_error>
#include <vector>

#include "engine/settings/settings_file.h"
#include "pixeltrack/error.h"

namespace pixeltrack {
namespace {

struct CalibrationFile {
  static constexpr std::int32_t kVersion = 1;

  std::vector<SettingKey> keys() {
    std::vector<SettingKey> all = charge_scale_keys(scales.layer0, scales.others);
    all.insert(all.begin(), {"version", &version, kVersion, kVersion});
    return all;
  }

  ChargeScales scales = {{NAN, NAN}, {NAN, NAN}};  ///< NaN marks a value that the file leaves out
  std::int32_t version = kVersion;
};

}  // namespace

std::optional<ChargeScales> read_calibration(const std::filesystem::path& file, const ReadObserver& observer) {
  // A broken symbolic link counts as a file, and fails when it is read, since the set was meant to state its scales.
  std::error_code ignored;
  if (std::filesystem::symlink_status(file, ignored).type() == std::filesystem::file_type::not_found) return {};
  CalibrationFile read;
  const std::vector<SettingKey> keys = read.keys();
  try {
    read_keys(file, keys, observer);
  } catch (const Error& error) {
    // People may paste a section from a settings file here. The plain error would say only that its keys do not exist.
    throw Error(fmt::format("{} (This file takes both factors, both offsets and `version`, under no [section].)",
                            error.what()));
  }
  for (const SettingKey& key : keys) {
    float* const* const number = std::get_if<float*>(&key.value);
    if (number != nullptr && std::isnan(**number)) {
      throw Error(fmt::format("{}: it lacks `{}`. State both factors and both offsets.", file.string(), key.name));
    }
  }
  return read.scales;
}

void write_calibration(const std::filesystem::path& file, const std::optional<ChargeScales>& scales) {
  if (!scales) {
    std::error_code error;
    std::filesystem::remove(file, error);
    if (error) throw Error(fmt::format("{}: cannot remove it: {}.", file.string(), error.message()));
    return;
  }
  CalibrationFile written = {*scales};
  OutputFile output(file);
  output.write_text(format_keys(written.keys()));
  output.close();
}

}  // namespace pixeltrack
