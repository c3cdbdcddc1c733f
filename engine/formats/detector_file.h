// detector.toml, which describes a detector that takes hits (docs/detectors.md).
#pragma once

#include <filesystem>

#include "engine/conditions/conditions.h"
#include "engine/system/binary_file.h"

namespace pixeltrack {

/// The conditions have no readout. Throws `Error` with the line and the cause.
Conditions read_detector_file(const std::filesystem::path& file, const ReadObserver& observer = nullptr);

/// Every number is read back with the same bits. Throws `Error`.
void write_detector_file(const std::filesystem::path& file, const Detector& detector, const BeamSpot& beam_spot);

}  // namespace pixeltrack
