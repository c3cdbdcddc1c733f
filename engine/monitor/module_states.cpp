#include "engine/monitor/module_states.h"

#include <algorithm>
#include <array>
#include <map>

namespace pixeltrack {
namespace {

/// A module that should have this many hits does not fall below a tenth of them by chance.
constexpr std::uint64_t kFewestToJudge = 50;
constexpr std::uint64_t kDeadFactor = 10;
constexpr std::uint64_t kNoisyFactor = 3;
constexpr std::uint64_t kNoisyMargin = 100;  ///< hits; for the jets that a few events can put on one module
/// The quietest ring of a working detector has more than the upper quartile of all modules, divided by this.
constexpr std::uint64_t kMostSpreadOfRings = 10;

/// Unlike the median, it still comes from a living module when half of them are dead.
std::uint64_t upper_quartile(std::vector<std::uint64_t>& counts) {
  if (counts.empty()) return 0;
  const auto quartile = counts.begin() + static_cast<std::ptrdiff_t>((counts.size() - 1) * 3 / 4);
  std::ranges::nth_element(counts, quartile);
  return *quartile;
}

ModuleState state_of(const ModuleCount& module, std::uint64_t expected) {
  if (module.is_masked) return ModuleState::kMasked;
  if (module.hits > kNoisyFactor * expected + kNoisyMargin) return ModuleState::kNoisy;
  if (expected < kFewestToJudge) return ModuleState::kUnjudged;
  return module.hits * kDeadFactor < expected ? ModuleState::kDead : ModuleState::kOk;
}

}  // namespace

std::string_view name(ModuleState state) {
  constexpr std::array<std::string_view, kModuleStates> kNames = {"ok", "dead", "noisy", "masked", "unjudged"};
  return kNames.at(static_cast<std::size_t>(state));
}

std::vector<ModuleVerdict> judge_modules(std::span<const ModuleCount> modules) {
  std::vector<std::uint64_t> of_all;
  std::map<std::uint32_t, std::vector<std::uint64_t>> of_ring;
  for (const ModuleCount& module : modules) {
    if (module.is_masked) continue;
    of_all.push_back(module.hits);
    of_ring[module.ring].push_back(module.hits);
  }
  // This floor shows a ring that is dead as a whole.
  const std::uint64_t least_expected = upper_quartile(of_all) / kMostSpreadOfRings;
  std::map<std::uint32_t, std::uint64_t> expected_in;
  for (auto& [ring, counts] : of_ring) expected_in[ring] = std::max(upper_quartile(counts), least_expected);

  std::vector<ModuleVerdict> verdicts;
  verdicts.reserve(modules.size());
  for (const ModuleCount& module : modules) {
    const std::uint64_t expected = expected_in[module.ring];
    verdicts.push_back({state_of(module, expected), expected});
  }
  return verdicts;
}

}  // namespace pixeltrack
