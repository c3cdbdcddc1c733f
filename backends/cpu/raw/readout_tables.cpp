#include "backends/cpu/raw/readout_tables.h"

#include <algorithm>
#include <bit>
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
    std::ranges::stable_sort(group.modules, {}, [&](int module) {
      return std::pair(module >= kLayer0Modules, readout.modules[module].detector_id);
    });
    group.layer0_modules =
        static_cast<int>(std::ranges::count_if(group.modules, [](int m) { return m < kLayer0Modules; }));
  }
  return groups;
}

}  // namespace

ReadoutTables::ReadoutTables(const Readout& readout)
    : gain_scale(readout.gain_scale),
      sensor_sizes(readout.sensors),
      cabling(padded_cabling(readout)),
      groups(find_groups(readout)) {
  std::vector<int> place_in_group(kModules);
  for (const ReadoutGroup& group : groups) {
    for (std::size_t i = 0; i < group.modules.size(); ++i) place_in_group[group.modules[i]] = static_cast<int>(i);
  }
  chips = memory.array<ChipEntries>(kMaxFeds);
  for (auto& of_fed : chips) of_fed.fill(ChipEntry<std::int32_t>::kNotRead);
  for_each_active_chip(readout, [&](int fed, int link, int roc, const CablingSlot& slot) {
    chips[fed][slot_in_fed(link, roc) - 1] =
        static_cast<std::int16_t>(ChipEntry<std::int32_t>::make(place_in_group[slot.module], chip_place(slot)).word);
  });

  gains = memory.zeros<GainCodes>(kModules * kPaddedGainsPerModule);
  std::vector<Sensor<float>> sensors(kModules);
  fill_sensors(readout, sensors.data());
  SensorColumns& columns = *(sensor_columns = new (memory.room_for<SensorColumns>()) SensorColumns());
  int place = 0;
  for (ReadoutGroup& group : groups) {
    group.first_place = place;
    for (const int module : group.modules) {
      std::copy_n(&readout.gains[gain_index(module, 0, 0)], kGainsPerModule,
                  &gains[std::ptrdiff_t{place} * kPaddedGainsPerModule]);
      const auto words = std::bit_cast<std::array<float, sizeof(Sensor<float>) / sizeof(float)>>(sensors[module]);
      for (std::size_t i = 0; i < words.size(); ++i) columns[i][place] = words[i];
      columns.back()[place++] = from_bits(module);
    }
  }
}

}  // namespace pixeltrack::cpu
