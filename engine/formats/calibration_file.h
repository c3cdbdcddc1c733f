// The file in which a set of conditions states the scales of charge that its gains need (docs/formats.md).
#pragma once

#include <filesystem>
#include <optional>

#include "engine/conditions/conditions.h"
#include "engine/system/binary_file.h"

namespace pixeltrack {

/// Empty if there is no such file. Throws `Error`, also if the file leaves a value out.
std::optional<ChargeScales> read_calibration(const std::filesystem::path& file, const ReadObserver& observer);

/// Without scales it removes the file, which would otherwise apply to gains that it was not written for. Throws
/// `Error`.
void write_calibration(const std::filesystem::path& file, const std::optional<ChargeScales>& scales);

}  // namespace pixeltrack
