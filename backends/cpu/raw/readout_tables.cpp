#include "backends/cpu/raw/readout_tables.h"

#include <algorithm>
#include <numeric>

#include "engine/runtime/readout_tables.h"

namespace pixeltrack::cpu {
namespace {

/// Calls `visit(fed index, link, roc, slot)` for each chip that is unpacked.
template <class Visit>
void for_each_active_chip(const Readout& readout, Visit visit) {
  for (const std::uint32_t fed : readout.feds) {
    for (int link = 1; link <= kLinksPerFed; ++link) {
      for (int roc = 1; roc <= kRocsPerLink; ++roc) {
        const CablingSlot& slot = readout.cabling[cabling_slot(fed, link, roc)];
        if (slot.state == ChipState::kActive) visit(static_cast<int>(fed - kFirstFed), link, roc, slot);
      }
    }
  }
}

std::vector<ReadoutGroup> find_groups(const Readout& readout) {
  std::array<int, kMaxFeds> group_of_fed = {};
  std::iota(group_of_fed.begin(), group_of_fed.end(), 0);
  std::vector<int> fed_of_module(kModules, -1);
  for_each_active_chip(readout, [&](int fed, int, int, const CablingSlot& slot) {
    int& other = fed_of_module[slot.module];
    if (other >= 0 && other != fed) {
      std::replace(group_of_fed.begin(), group_of_fed.end(), int{group_of_fed[other]}, int{group_of_fed[fed]});
    }
    other = fed;
  });

  std::vector<ReadoutGroup> groups(kMaxFeds);
  for (const std::uint32_t fed : readout.feds) {
    groups[group_of_fed[fed - kFirstFed]].feds.push_back(static_cast<int>(fed - kFirstFed));
  }
  for (int module = 0; module < kModules; ++module) {
    if (fed_of_module[module] >= 0) groups[group_of_fed[fed_of_module[module]]].modules.push_back(module);
  }
  std::erase_if(groups, [](const ReadoutGroup& group) { return group.feds.empty(); });
  for (ReadoutGroup& group : groups) {
    std::ranges::stable_sort(group.modules, {}, [&](int module) { return readout.modules[module].detector_id; });
  }
  return groups;
}

}  // namespace

ReadoutTables::ReadoutTables(const Readout& readout)
    : gain_scale(readout.gain_scale),
      sensor_sizes(readout.sensors),
      cabling(padded_cabling(readout)),
      feds(make_fed_set(readout.feds)),
      groups(find_groups(readout)) {
  std::vector<std::uint32_t> place_in_group(kModules);
  for (const ReadoutGroup& group : groups) {
    for (std::size_t i = 0; i < group.modules.size(); ++i) place_in_group[group.modules[i]] = i;
  }
  chips = memory.array<ChipEntries>(kMaxFeds);
  for (auto& of_fed : chips) of_fed.fill(ChipEntry<std::int32_t>::kNotRead);
  for_each_active_chip(readout, [&](int fed, int link, int roc, const CablingSlot& slot) {
    const ChipPlace<std::int32_t> place = chip_place(slot);
    chips[fed][slot_in_fed(link, roc)] = static_cast<std::int32_t>(
        place_in_group[slot.module] << 21 | slot.module << 10 | place.half << 9 | place.first_column);
  });

  gains = memory.array<GainCodes>(kModules * kGainsPerModule);
  std::copy(readout.gains.begin(), readout.gains.end(), gains.begin());
  sensors = memory.array<Sensor<float>>(kModules);
  fill_sensors(readout, sensors.data);
}

}  // namespace pixeltrack::cpu
