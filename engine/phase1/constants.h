// The fixed shape of the CMS Phase-1 pixel detector and of its readout.
#pragma once

#include <array>
#include <cstdint>

namespace pixeltrack {

/// Layers 0-3 are the barrel, 4-6 the disks at +z and 7-9 those at -z, each from the inside out.
inline constexpr int kLayers = 10;
inline constexpr int kBarrelLayers = 4;
inline constexpr int kModules = 1856;
inline constexpr std::array<int, kLayers + 1> kFirstModule = {0,    96,   320,  672,  1184,    1296,
                                                              1408, 1520, 1632, 1744, kModules};
inline constexpr int kLayer0Modules = kFirstModule[1];
inline constexpr int kBarrelModules = kFirstModule[kBarrelLayers];
inline constexpr int kModulesPerLadder = 8;

/// Rows run along a module's local x, and columns along its local y.
inline constexpr int kChipRows = 80;
inline constexpr int kChipColumns = 52;
inline constexpr int kChipsPerModule = 16;
inline constexpr int kModuleRows = 2 * kChipRows;
inline constexpr int kModuleColumns = 8 * kChipColumns;

/// The cabling map has room for this many FEDs, from the first id on.
inline constexpr std::uint32_t kFirstFed = 1200;
inline constexpr int kMaxFeds = 150;
inline constexpr int kLinksPerFed = 48;
inline constexpr int kRocsPerLink = 8;
inline constexpr int kSlotsPerFed = kLinksPerFed * kRocsPerLink;
inline constexpr int kCablingSlots = kMaxFeds * kSlotsPerFed;

constexpr int layer_of_module(int module) {
  int layer = 0;
  while (module >= kFirstModule[layer + 1]) ++layer;
  return layer;
}

}  // namespace pixeltrack
