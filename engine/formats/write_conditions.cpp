#include "engine/formats/calibration_file.h"
#include "engine/formats/conditions_files.h"
#include "engine/formats/conditions_layout.h"
#include "engine/formats/detector_file.h"
#include "engine/phase1/addresses.h"
#include "engine/system/binary_file.h"

namespace pixeltrack {
namespace {

using namespace conditions_layout;

void write_feds(OutputFile file, const std::vector<std::uint32_t>& feds) {
  file.write(static_cast<std::uint32_t>(feds.size()));
  file.write_array(feds);
  file.close();
}

void write_slot_addresses(OutputFile& file) {
  std::vector<std::uint32_t> feds(kCablingSlots), links(kCablingSlots), rocs(kCablingSlots);
  for (std::uint32_t fed = kFirstFed; fed < kFirstFed + kMaxFeds; ++fed) {
    for (int link = 1; link <= kLinksPerFed; ++link) {
      for (int roc = 1; roc <= kRocsPerLink; ++roc) {
        const int slot = cabling_slot(fed, link, roc);
        if (slot == kCablingSlots) break;  // the very last address has no slot
        feds[slot] = fed;
        links[slot] = link;
        rocs[slot] = roc;
      }
    }
  }
  file.write_array(feds);
  file.write_array(links);
  file.write_array(rocs);
}

void write_cabling(OutputFile file, const std::vector<CablingSlot>& cabling) {
  const auto write_field = [&](auto field) {
    for (const CablingSlot& slot : cabling) {
      file.write<std::uint32_t>(slot.state == ChipState::kUnconnected ? kUnconnectedId : slot.*field);
    }
  };
  write_slot_addresses(file);
  write_field(&CablingSlot::detector_id);
  write_field(&CablingSlot::chip);
  write_field(&CablingSlot::module);
  for (const CablingSlot& slot : cabling) file.write<std::uint8_t>(slot.state == ChipState::kMasked ? 1 : 0);
  file.write<std::uint32_t>(kCablingSlots - 1);
  file.write_zeros(kCablingPaddingBytes);
  // Masked chips are flagged as bad above, so none needs the flag for "do not unpack".
  file.write<std::uint32_t>(kCablingSlots);
  file.write_zeros(kCablingSlots);
  file.close();
}

void write_gains(OutputFile file, const GainScale& scale, const std::vector<GainCodes>& gains) {
  constexpr std::uint32_t kModuleBytes = kGainsPerModule * sizeof(GainCodes);
  constexpr std::uint32_t kBins = 253;  // the codes above are for dead and noisy columns
  std::vector<GainRange> ranges(kGainRanges);
  for (std::uint32_t module = 0; module < kModules; ++module) {
    ranges[module] = {module * kModuleBytes, (module + 1) * kModuleBytes, kModuleColumns};
  }
  file.write_zeros(kGainLeadBytes);
  file.write_array(ranges);
  file.write(GainHeader{.min_pedestal = scale.min_pedestal,
                        .max_pedestal = scale.min_pedestal + kBins * scale.pedestal_step,
                        .min_gain = scale.min_gain,
                        .max_gain = scale.min_gain + kBins * scale.gain_step,
                        .pedestal_step = scale.pedestal_step,
                        .gain_step = scale.gain_step,
                        .rows_per_block = kChipRows,
                        .bins = kBins,
                        .dead_code = static_cast<std::uint32_t>(scale.dead_code),
                        .noisy_code = static_cast<std::uint32_t>(scale.noisy_code),
                        .table_bytes = kModules * kModuleBytes});
  file.write_array(gains);  // `gain_index` follows the file's order
  file.close();
}

ModuleRecord module_record(const ModuleGeometry& module, int index) {
  constexpr int kDisksPerSide = (kLayers - kBarrelLayers) / 2;
  const int layer = layer_of_module(index);
  const bool barrel = layer < kBarrelLayers;
  return {.is_barrel = barrel,
          .is_positive_z = module.centre[2] > 0,
          .layer_or_disk = static_cast<std::uint16_t>(1 + (barrel ? layer : (layer - kBarrelLayers) % kDisksPerSide)),
          .index = static_cast<std::uint16_t>(index),
          .padding = 0,
          .detector_id = module.detector_id,
          .shift = {module.x.shift, module.y.shift},
          .charge_width = {module.x.charge_width, module.y.charge_width},
          .origin = {module.x.origin, module.y.origin, module.origin_z},
          .sigma = {module.x.sigma, module.y.sigma},
          .centre = module.centre,
          .axes = {module.x.direction, module.y.direction, module.normal}};
}

void write_geometry(OutputFile file, const SensorSizes& sensors, const std::vector<ModuleGeometry>& modules) {
  file.write(sensors);
  file.write<std::uint32_t>(kModules);
  for (int module = 0; module < kModules; ++module) file.write(module_record(modules.at(module), module));
  file.write_zeros(kLadderAverageBytes);
  for (const int first : kFirstModule) file.write<std::uint32_t>(first);
  for (int module = 0; module < kModules; module += kModulesPerLayerEntry) {
    file.write<std::uint8_t>(layer_of_module(module));
  }
  file.close();
}

}  // namespace

void write_beam_spot_file(const std::filesystem::path& path, const BeamSpot& spot) {
  OutputFile file(path);
  file.write(std::array{spot.x, spot.y, spot.z, spot.sigma_z, spot.sigma_x, spot.sigma_y, spot.dx_dz, spot.dy_dz});
  file.write_zeros(kUnusedBeamSpotBytes);
  file.close();
}

void write_conditions(const std::filesystem::path& folder, const Conditions& conditions) {
  if (!conditions.readout)
    return write_detector_file(folder / kDetectorFile, conditions.detector, conditions.beam_spot);
  write_feds(OutputFile(folder / kFedsFile), conditions.readout->feds);
  write_beam_spot_file(folder / kBeamSpotFile, conditions.beam_spot);
  write_cabling(OutputFile(folder / kCablingFile), conditions.readout->cabling);
  write_gains(OutputFile(folder / kGainFile), conditions.readout->gain_scale, conditions.readout->gains);
  write_geometry(OutputFile(folder / kGeometryFile), conditions.readout->sensors, conditions.readout->modules);
  write_calibration(folder / kCalibrationFile, conditions.readout->charge_scales);
}

}  // namespace pixeltrack
