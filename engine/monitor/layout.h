// What the monitoring needs to know of one set of conditions with one preset.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "engine/conditions/conditions.h"

namespace pixeltrack {

struct ModulePlace {
  std::uint32_t detector_id = 0;
  std::uint32_t fed = 0;  ///< 0 if no FED that is read has its chips
  std::uint32_t layer = 0;
  std::uint32_t ring = 0;  ///< shared by the modules of a layer that differ only in azimuth, and so are equally busy
  bool is_masked = false;  ///< by the preset, or because the conditions leave it no active chip
};

struct DetectorLayout {
  std::string name;
  int layers = 0;
  // These two are empty without a readout.
  std::vector<std::uint32_t> feds = {};  ///< in ascending order
  std::vector<ModulePlace> modules = {};
};

/// Throws `Error` if the preset masks a module that the conditions lack.
DetectorLayout make_layout(const Conditions& conditions, const ReconstructionSettings& preset);

}  // namespace pixeltrack
