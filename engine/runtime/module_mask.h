// The modules that a preset masks. The host takes their words or hits out before a back end sees the event.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "engine/conditions/conditions.h"
#include "engine/runtime/payloads.h"

namespace pixeltrack {

class ModuleMask {
 public:
  /// By the link field of a word. Bit i is set if the words with the ROC field i are masked.
  using ChipsOfFed = std::array<std::uint32_t, 64>;

  /// Throws `Error` if the preset names a module that the conditions lack.
  ModuleMask(const Conditions& conditions, const ReconstructionSettings& preset);

  bool empty() const { return modules_.empty(); }
  bool covers(std::uint32_t module) const { return !empty() && modules_[module]; }
  /// The FEDs that have chips of masked modules.
  const FedSet& feds() const { return feds_; }
  /// For one of `feds()`.
  const ChipsOfFed& chips_of(int fed_index) const { return chips_[fed_index]; }

 private:
  std::vector<bool> modules_;
  FedSet feds_;
  std::vector<ChipsOfFed> chips_;
};

}  // namespace pixeltrack
