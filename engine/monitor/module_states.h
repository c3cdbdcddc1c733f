// Tells dead and noisy modules from their counts of hits. A server does so for its own counts, and a client for a
// farm's.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace pixeltrack {

enum class ModuleState : std::uint8_t {
  kOk,
  kDead,
  kNoisy,
  kMasked,
  kUnjudged,  ///< there are too few hits to tell whether it is dead
};
inline constexpr int kModuleStates = static_cast<int>(ModuleState::kUnjudged) + 1;

std::string_view name(ModuleState state);

struct ModuleCount {
  std::uint64_t hits = 0;
  std::uint32_t ring = 0;  ///< see `ModulePlace`
  bool is_masked = false;
};

struct ModuleVerdict {
  ModuleState state = ModuleState::kOk;
  std::uint64_t expected_hits = 0;  ///< what it was held against
};

/// Holds each module against the others of its ring, so it needs no reference run, and follows the pile-up.
std::vector<ModuleVerdict> judge_modules(std::span<const ModuleCount> modules);

}  // namespace pixeltrack
