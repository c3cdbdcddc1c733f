// What it takes to turn the raw data of the CMS Phase-1 pixel detector into hits. Lengths are in cm.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "engine/model/detector.h"
#include "engine/model/reconstruction_settings.h"
#include "engine/phase1/constants.h"

namespace pixeltrack {

enum class ChipState : std::uint8_t { kUnconnected, kActive, kMasked };

/// The chip at one (FED, link, ROC) address. The fields of an unconnected slot are 0.
struct CablingSlot {
  std::uint32_t detector_id = 0;
  std::uint16_t module = 0;
  std::uint8_t chip = 0;  ///< 0-15 in the module
  ChipState state = ChipState::kUnconnected;

  bool operator==(const CablingSlot&) const = default;
};

/// The calibration of one column of one chip. It is trivial, so that a table of them is copied as bytes.
struct GainCodes {
  std::uint8_t gain;
  std::uint8_t pedestal;

  bool operator==(const GainCodes&) const = default;
};
inline constexpr int kGainsPerModule = 2 * kModuleColumns;

/// What the codes mean: a value is code * step + min.
struct GainScale {
  float min_pedestal = 0;  ///< ADC counts
  float pedestal_step = 0;
  float min_gain = 0;
  float gain_step = 0;
  std::int32_t dead_code = 0;  ///< pedestal codes that mask the pixel
  std::int32_t noisy_code = 0;

  bool operator==(const GainScale&) const = default;
};

/// What turns the signal that a table of gains gives into electrons.
struct ChargeScales {
  ChargeScale layer0;
  ChargeScale others;

  bool operator==(const ChargeScales&) const = default;
};

/// What is particular to one of a module's two local axes.
struct ModuleAxis {
  float shift = 0;                      ///< of the position, by Lorentz drift
  float charge_width = 0;               ///< that Lorentz drift gives to the charge of a track at normal incidence
  float origin = 0;                     ///< the interaction point on this axis
  std::array<float, 3> sigma = {};      ///< for several pixels, one normal pixel and one big pixel
  std::array<float, 3> direction = {};  ///< a global unit vector

  bool operator==(const ModuleAxis&) const = default;
};

struct ModuleGeometry {
  std::uint32_t detector_id = 0;
  ModuleAxis x;
  ModuleAxis y;
  float origin_z = 0;  ///< the interaction point along the normal
  std::array<float, 3> centre = {};
  std::array<float, 3> normal = {};

  bool operator==(const ModuleGeometry&) const = default;
};

struct SensorSizes {
  float barrel_thickness = 0;
  float disk_thickness = 0;
  float pitch_x = 0;
  float pitch_y = 0;

  bool operator==(const SensorSizes&) const = default;
};

struct Readout {
  std::vector<std::uint32_t> feds;   ///< the ones to unpack
  std::vector<CablingSlot> cabling;  ///< `kCablingSlots`, indexed by `cabling_slot()`
  GainScale gain_scale;
  std::vector<GainCodes> gains;  ///< `kGainsPerModule` for each module, indexed by `gain_index()`
  SensorSizes sensors;
  std::vector<ModuleGeometry> modules;
  std::optional<ChargeScales> charge_scales = std::nullopt;  ///< of `gains`, if the set states them
};

/// The description that tracking needs of the detector whose modules the readout holds.
Detector detector_of(const Readout& readout);

}  // namespace pixeltrack
