// A set of conditions: all that the reconstruction must know of one detector at one time. Lengths are in cm.
#pragma once

#include <optional>
#include <utility>

#include "engine/model/detector.h"
#include "engine/model/reconstruction_settings.h"
#include "engine/phase1/readout.h"
#include "pixeltrack/event.h"

namespace pixeltrack {

struct Conditions {
  Detector detector;
  std::optional<Readout> readout;  ///< absent if the detector takes only hits, and no raw data
  BeamSpot beam_spot;
};

inline Conditions make_phase1_conditions(Readout readout, const BeamSpot& beam_spot) {
  return {detector_of(readout), std::move(readout), beam_spot};
}

/// `preset` as it applies to these conditions: the scales of charge that they state replace the preset's.
inline ReconstructionSettings applied_to(const Conditions& conditions, ReconstructionSettings preset) {
  if (conditions.readout && conditions.readout->charge_scales) {
    preset.calibration.layer0 = conditions.readout->charge_scales->layer0;
    preset.calibration.others = conditions.readout->charge_scales->others;
  }
  return preset;
}

/// No coordinate of a usable beam spot is larger. The detector is about 1 m long.
inline constexpr float kMaxBeamOffset = 100;

/// This and the next are false also for values that are not finite.
constexpr bool has_usable_shape(const BeamSpot& spot) {
  const auto is_width = [](float value) { return value >= 0 && value <= kMaxBeamOffset; };
  const auto is_slope = [](float value) { return value >= -1 && value <= 1; };
  return is_width(spot.sigma_x) && is_width(spot.sigma_y) && is_width(spot.sigma_z) && is_slope(spot.dx_dz) &&
         is_slope(spot.dy_dz);
}

constexpr bool is_usable(const BeamSpot& spot) {
  const auto near = [](float value) { return value >= -kMaxBeamOffset && value <= kMaxBeamOffset; };
  return near(spot.x) && near(spot.y) && near(spot.z) && has_usable_shape(spot);
}

}  // namespace pixeltrack
