// What the monitoring wants to know of an event besides its result.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "engine/phase1/constants.h"

namespace pixeltrack {

/// The worker fills it in. It is valid only if the result's status is `kOk`.
struct Census {
  bool wants_module_hits = false;  ///< set by the caller, since a device must count and send them
  /// By FED index: the payload words of the fragments that were read, before masks and regions took any out.
  std::array<std::uint32_t, kMaxFeds> fed_words = {};
  /// Empty unless wanted, and for an event of hits or with regions.
  std::vector<std::uint32_t> module_hits = {};
};

}  // namespace pixeltrack
