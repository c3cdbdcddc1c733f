// detector.toml, which describes a detector that takes hits (docs/detectors.md).
#pragma once

#include <array>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "engine/conditions/conditions.h"
#include "engine/formats/module_layout.h"
#include "engine/system/binary_file.h"

namespace pixeltrack {

/// What a layer's sensors are like.
struct SensorProperties {
  std::array<float, 2> sigma = {0.0015F, 0.0015F};  ///< the error of a hit along its module's x and y, in cm
  float material = 0.015F;                          ///< of a module, in radiation lengths at normal incidence
};

/// All that the file says. The reconstruction uses only the conditions, and the rest is for the simulation.
struct DetectorDescription {
  Conditions conditions;  ///< without a readout
  std::optional<double> tesla;
  std::vector<SensorProperties> sensors;  ///< by layer
  std::vector<Outline> outlines;          ///< by module; all zero where the file gives no size
};

inline constexpr std::size_t kMostDetectorMebibytes = 32;  // 512 bytes for each of `kMaxModules`

/// Throws `Error` with the line and the cause.
DetectorDescription read_detector_file(const std::filesystem::path& file, const ReadObserver& observer = nullptr);

/// Says what is wrong with the module's centre or axes, if anything is. The message calls the module `subject`.
std::optional<std::string> find_fault_of_module(const Module& module, const std::string& subject);

/// Every number is read back with the same bits. Throws `Error`.
void write_detector_file(const std::filesystem::path& file, const Detector& detector, const BeamSpot& beam_spot);

}  // namespace pixeltrack
