#include "engine/runtime/module_mask.h"

#include <fmt/core.h>

#include <algorithm>

#include "engine/runtime/readout_tables.h"
#include "pixeltrack/error.h"

namespace pixeltrack {
namespace {

/// CMS's detector ids are over 300 million, so none can be taken for a module's number.
std::size_t module_named(std::int32_t name, const Conditions& conditions) {
  if (name >= 0 && name < conditions.detector.module_count()) return name;
  if (conditions.readout) {
    const std::vector<ModuleGeometry>& modules = conditions.readout->modules;
    const auto found = std::ranges::find(modules, static_cast<std::uint32_t>(name), &ModuleGeometry::detector_id);
    if (found != modules.end()) return found - modules.begin();
  }
  throw Error(fmt::format("`reconstruction.masked_modules` has {}, but the modules of `{}` are 0 to {}{}.", name,
                          conditions.detector.name, conditions.detector.module_count() - 1,
                          conditions.readout ? ", and none has that detector id" : ""));
}

}  // namespace

ModuleMask::ModuleMask(const Conditions& conditions, const ReconstructionSettings& preset) {
  if (preset.masked_modules.empty()) return;
  modules_.resize(conditions.detector.module_count());
  for (const std::int32_t name : preset.masked_modules) modules_[module_named(name, conditions)] = true;
  if (!conditions.readout) return;
  chips_.resize(kMaxFeds);
  for_each_connected_chip(*conditions.readout, [&](std::uint32_t fed, int link, int roc, const CablingSlot& slot) {
    if (!modules_[slot.module]) return;
    feds_.set(fed - kFirstFed);
    chips_[fed - kFirstFed][link] |= 1U << roc;
  });
}

}  // namespace pixeltrack
