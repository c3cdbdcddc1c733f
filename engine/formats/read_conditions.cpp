#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "engine/formats/calibration_file.h"
#include "engine/formats/conditions_files.h"
#include "engine/formats/conditions_layout.h"
#include "engine/formats/detector_file.h"
#include "engine/phase1/addresses.h"
#include "engine/system/binary_file.h"

namespace pixeltrack {
namespace {

using namespace conditions_layout;

/// Bounds on the files' values. They are far beyond any detector, and yet tight enough that no product in the
/// reconstruction overflows.
constexpr double kMaxLength = 1e4;
constexpr double kMinLength = 1e-7;
constexpr double kMaxGain = 1e6;

/// `subject` and `args` name the value. They are formatted only if the check fails.
template <class... Args>
void check_range(const InputFile& file, double value, double low, double high, fmt::format_string<Args...> subject,
                 Args&&... args) {
  if (value >= low && value <= high) return;
  const std::string name = fmt::format(subject, std::forward<Args>(args)...);
  if (!std::isfinite(value)) file.fail(fmt::format("{} is not finite ({}).", name, value));
  const std::string allowed = low == high ? fmt::format("{}", low) : fmt::format("from {} to {}", low, high);
  file.fail(fmt::format("{} is {:.10g}, but must be {}.", name, value, allowed));
}

std::vector<std::uint32_t> read_feds(InputFile file) {
  const auto count = file.read<std::uint32_t>("the FED count");
  check_range(file, count, 0, kMaxFeds, "the FED count");
  auto feds = file.read_array<std::uint32_t>(count, "the FED ids");
  file.expect_end();
  for (const std::uint32_t fed : feds) {
    check_range(file, fed, kFirstFed, kFirstFed + kMaxFeds - 1, "a FED id");
    if (std::count(feds.begin(), feds.end(), fed) > 1) file.fail(fmt::format("FED {} is listed more than once.", fed));
  }
  return feds;
}

BeamSpot read_beam_spot(InputFile file) {
  const auto position = file.read<std::array<float, 3>>("the position");
  const auto [sigma_z, sigma_x, sigma_y, dx_dz, dy_dz] = file.read<std::array<float, 5>>("the beam's shape");
  file.skip(kUnusedBeamSpotBytes, "the beam's optics");
  file.expect_end();
  for (int axis = 0; axis < 3; ++axis) {
    check_range(file, position[axis], -kMaxBeamOffset, kMaxBeamOffset, "the beam spot's {}", "xyz"[axis]);
  }
  // Release 0.1 did not read the shape, so a file may hold anything there. The shape then counts as unknown.
  const BeamSpot spot = {position[0], position[1], position[2], sigma_x, sigma_y, sigma_z, dx_dz, dy_dz};
  return has_usable_shape(spot) ? spot : BeamSpot{spot.x, spot.y, spot.z};
}

std::vector<CablingSlot> read_cabling(InputFile file) {
  file.skip(3 * kCablingSlots * sizeof(std::uint32_t), "the slots' addresses");
  const auto ids = file.read_array<std::uint32_t>(kCablingSlots, "the detector ids");
  const auto chips = file.read_array<std::uint32_t>(kCablingSlots, "the chip numbers");
  const auto modules = file.read_array<std::uint32_t>(kCablingSlots, "the module numbers");
  const auto bad = file.read_array<std::uint8_t>(kCablingSlots, "the bad-chip flags");
  const auto last_slot = file.read<std::uint32_t>("the number of the last slot");
  check_range(file, last_slot, 0, kCablingSlots - 1, "the number of the last slot");
  file.skip(kCablingPaddingBytes, "the padding");
  const auto flag_count = file.read<std::uint32_t>("the count of do-not-unpack flags");
  const auto not_unpacked = file.read_array<std::uint8_t>(flag_count, "the do-not-unpack flags");
  file.expect_end();

  std::vector<CablingSlot> cabling(kCablingSlots);
  for (std::uint32_t slot = 1; slot <= last_slot; ++slot) {
    if (ids[slot] == 0 || ids[slot] == kUnconnectedId) continue;
    check_range(file, modules[slot], 0, kModules - 1, "the module of slot {}", slot);
    check_range(file, chips[slot], 0, kChipsPerModule - 1, "the chip of slot {}", slot);
    if (slot >= flag_count) {
      file.fail(fmt::format("slot {} is connected, but there are only {} do-not-unpack flags.", slot, flag_count));
    }
    const bool masked = bad[slot] != 0 || not_unpacked[slot] != 0;
    cabling[slot] = {ids[slot], static_cast<std::uint16_t>(modules[slot]), static_cast<std::uint8_t>(chips[slot]),
                     masked ? ChipState::kMasked : ChipState::kActive};
  }
  return cabling;
}

GainScale checked_gain_scale(const InputFile& file, const GainHeader& header) {
  check_range(file, header.min_pedestal, -kMaxGain, kMaxGain, "the lowest pedestal");
  check_range(file, header.pedestal_step, -kMaxGain, kMaxGain, "the pedestal step");
  check_range(file, header.min_gain, -kMaxGain, kMaxGain, "the lowest gain");
  check_range(file, header.gain_step, -kMaxGain, kMaxGain, "the gain step");
  check_range(file, header.rows_per_block, kChipRows, kChipRows, "the number of rows per block");
  check_range(file, header.dead_code, 0, UINT8_MAX, "the dead code");
  check_range(file, header.noisy_code, 0, UINT8_MAX, "the noisy code");
  return {header.min_pedestal,
          header.pedestal_step,
          header.min_gain,
          header.gain_step,
          static_cast<std::int32_t>(header.dead_code),
          static_cast<std::int32_t>(header.noisy_code)};
}

void read_gains(InputFile file, Readout& readout) {
  file.skip(kGainLeadBytes, "the header");
  const auto ranges = file.read_array<GainRange>(kGainRanges, "the modules' ranges");
  const auto header = file.read<GainHeader>("the header");
  readout.gain_scale = checked_gain_scale(file, header);
  const auto table =
      file.read_array<std::uint8_t>(header.table_bytes, fmt::format("the table of {} bytes", header.table_bytes));
  file.expect_end();

  readout.gains.resize(kModules * kGainsPerModule);
  for (int module = 0; module < kModules; ++module) {
    const GainRange& range = ranges[module];
    check_range(file, range.columns, kModuleColumns, kModuleColumns, "the column count of module {}", module);
    const std::int64_t bytes = std::int64_t{range.end} - range.begin;
    if (range.end > table.size() || bytes < std::int64_t{kGainsPerModule * sizeof(GainCodes)}) {
      file.fail(fmt::format("the gain range of module {} is {} to {}, but must have {} bytes within the table's {}.",
                            module, range.begin, range.end, kGainsPerModule * sizeof(GainCodes), table.size()));
    }
    for (int column = 0; column < kModuleColumns; ++column) {
      for (int half = 0; half < 2; ++half) {
        const std::int64_t entry = range.begin + column * bytes / kModuleColumns + 2 * half;
        readout.gains[gain_index(module, column, half)] = {table[entry], table[entry + 1]};
      }
    }
  }
}

ModuleGeometry checked_module(const InputFile& file, const ModuleRecord& record, int module) {
  const auto check = [&](std::span<const float> values, double low, const char* name) {
    for (const float value : values) check_range(file, value, low, kMaxLength, "{} of module {}", name, module);
  };
  const auto axis = [&](int i) {
    check(record.sigma[i], kMinLength, "a sigma");
    const std::array<float, 3>& direction = record.axes[i];
    const double norm2 = std::inner_product(direction.begin(), direction.end(), direction.begin(), 0.);
    check_range(file, std::sqrt(norm2), 0.99, 1.01, "the length of the {} axis of module {}", "xy"[i], module);
    return ModuleAxis{record.shift[i], record.charge_width[i], record.origin[i], record.sigma[i], direction};
  };
  check(record.shift, -kMaxLength, "the shift");
  check(record.charge_width, -kMaxLength, "the charge width");
  check(record.origin, -kMaxLength, "the origin");
  check(record.centre, -kMaxLength, "the centre");
  check(record.axes[2], -kMaxLength, "the z axis");
  if ((record.is_barrel != 0) != (module < kBarrelModules)) {
    file.fail(
        fmt::format("module {} has the wrong barrel flag: the barrel is modules 0 to {}.", module, kBarrelModules - 1));
  }
  return {record.detector_id, axis(0), axis(1), record.origin[2], record.centre, record.axes[2]};
}

void read_geometry(InputFile file, Readout& readout) {
  const SensorSizes sensors = readout.sensors = file.read<SensorSizes>("the sensor sizes");
  check_range(file, sensors.barrel_thickness, kMinLength, 1, "the barrel thickness");
  check_range(file, sensors.disk_thickness, kMinLength, 1, "the disk thickness");
  check_range(file, sensors.pitch_x, kMinLength, 1, "the pitch in x");
  check_range(file, sensors.pitch_y, kMinLength, 1, "the pitch in y");
  check_range(file, file.read<std::uint32_t>("the module count"), kModules, kModules, "the module count");
  for (int module = 0; module < kModules; ++module) {
    readout.modules.push_back(checked_module(file, file.read<ModuleRecord>("the module records"), module));
  }
  file.skip(kLadderAverageBytes, "the ladder averages");
  for (int layer = 0; layer <= kLayers; ++layer) {
    check_range(file, file.read<std::uint32_t>("the layer starts"), kFirstModule[layer], kFirstModule[layer],
                "the first module of layer {}", layer);
  }
  for (int module = 0; module < kModules; module += kModulesPerLayerEntry) {
    const int layer = layer_of_module(module);
    check_range(file, file.read<std::uint8_t>("the layer table"), layer, layer, "the layer of module {}", module);
  }
  file.expect_end();
}

Conditions read_phase1(const std::filesystem::path& folder, const ReadObserver& observer) {
  Readout readout;
  readout.feds = read_feds(InputFile(folder / kFedsFile, observer));
  const BeamSpot beam_spot = read_beam_spot(InputFile(folder / kBeamSpotFile, observer));
  readout.cabling = read_cabling(InputFile(folder / kCablingFile, observer));
  read_gains(InputFile(folder / kGainFile, observer), readout);
  read_geometry(InputFile(folder / kGeometryFile, observer), readout);
  readout.charge_scales = read_calibration(folder / kCalibrationFile, observer);
  return make_phase1_conditions(std::move(readout), beam_spot);
}

/// A link that leads nowhere counts as a file, so that reading it names the cause.
bool holds_file(const std::filesystem::path& folder, const char* name) {
  std::error_code ignored;
  return std::filesystem::exists(std::filesystem::symlink_status(folder / name, ignored));
}

}  // namespace

bool holds_phase1_files(const std::filesystem::path& folder) {
  return std::ranges::any_of(kPhase1Files, [&](const char* name) { return holds_file(folder, name); });
}

bool holds_detector_file(const std::filesystem::path& folder) {
  return holds_file(folder, kDetectorFile);
}

void stamp_conditions(const std::filesystem::path& folder, FileStamps& stamps) {
  for (const char* name : kPhase1Files) stamps.add(folder / name);
  stamps.add(folder / kDetectorFile);
  stamps.add(folder / kTrackmlDetectorsFile);
  stamps.add((folder / kTrackmlDetectorsFile) += ".gz");
}

Conditions read_conditions(const std::filesystem::path& folder, const ReadObserver& observer) {
  FileStamps stamps;
  stamp_conditions(folder, stamps);
  const bool is_described = holds_detector_file(folder);
  for (const char* other : kPhase1Files) {
    if (!is_described || !holds_file(folder, other)) continue;
    throw Error(fmt::format("{} holds both {} and {}. A set of conditions is either that description or CMS's files.",
                            folder.string(), kDetectorFile, other));
  }
  Conditions conditions =
      is_described ? read_detector_file(folder / kDetectorFile, observer).conditions : read_phase1(folder, observer);
  stamps.expect_unchanged();
  return conditions;
}

}  // namespace pixeltrack
