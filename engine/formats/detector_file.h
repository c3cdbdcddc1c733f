// detector.toml, which describes a detector that takes hits (docs/detectors.md).
#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "engine/conditions/conditions.h"
#include "engine/system/binary_file.h"

namespace pixeltrack {

/// The conditions have no readout. Throws `Error` with the line and the cause.
Conditions read_detector_file(const std::filesystem::path& file, const ReadObserver& observer = nullptr);

/// Says what is wrong with the module's centre or axes, if anything is. The message calls the module `subject`.
std::optional<std::string> find_fault_of_module(const Module& module, const std::string& subject);

/// Every number is read back with the same bits. Throws `Error`.
void write_detector_file(const std::filesystem::path& file, const Detector& detector, const BeamSpot& beam_spot);

}  // namespace pixeltrack
