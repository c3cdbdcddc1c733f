// The records of the conditions files, as they stand on disk (docs/formats.md).
#pragma once

#include <array>
#include <cstdint>

namespace pixeltrack::conditions_layout {

inline constexpr const char* kFedsFile = "fedIds.bin";
inline constexpr const char* kBeamSpotFile = "beamspot.bin";
inline constexpr const char* kCablingFile = "cablingMap.bin";
inline constexpr const char* kGainFile = "gain.bin";
inline constexpr const char* kGeometryFile = "cpefast.bin";
inline constexpr const char* kDetectorFile = "detector.toml";          ///< in place of all the others
inline constexpr const char* kCalibrationFile = "calibration.toml";    ///< optional
inline constexpr const char* kTrackmlDetectorsFile = "detectors.csv";  ///< in place of all the others; may be gzipped
inline constexpr std::array kPhase1Files = {kFedsFile, kBeamSpotFile, kCablingFile,
                                            kGainFile, kGeometryFile, kCalibrationFile};

inline constexpr int kUnusedBeamSpotBytes = 3 * 4;
inline constexpr int kCablingPaddingBytes = 124;
inline constexpr std::uint32_t kUnconnectedId = 9999;
inline constexpr int kGainLeadBytes = 8;
inline constexpr int kGainRanges = 2000;
inline constexpr int kLadderAverageBytes = 890 * 4;
inline constexpr int kModulesPerLayerEntry = 16;

struct GainRange {
  std::uint32_t begin;
  std::uint32_t end;
  std::int32_t columns;
};

struct GainHeader {
  float min_pedestal;
  float max_pedestal;
  float min_gain;
  float max_gain;
  float pedestal_step;
  float gain_step;
  std::uint32_t rows_per_block;
  std::uint32_t bins;
  std::uint32_t dead_code;
  std::uint32_t noisy_code;
  std::uint32_t table_bytes;
};

struct ModuleRecord {
  std::uint8_t is_barrel;
  std::uint8_t is_positive_z;
  std::uint16_t layer_or_disk;  ///< from 1
  std::uint16_t index;
  std::uint16_t padding;
  std::uint32_t detector_id;
  std::array<float, 2> shift;
  std::array<float, 2> charge_width;
  std::array<float, 3> origin;
  std::array<std::array<float, 3>, 2> sigma;
  std::array<float, 3> centre;
  std::array<std::array<float, 3>, 3> axes;
};
static_assert(sizeof(ModuleRecord) == 112);

}  // namespace pixeltrack::conditions_layout
