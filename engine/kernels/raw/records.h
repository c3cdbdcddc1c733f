// The records and constants of the kernels that turn raw data into hits.
#pragma once

#include <cstdint>

#include "engine/kernels/arrays.h"
#include "engine/phase1/hit_position.h"

namespace pixeltrack::kernels {

/// The readout's tables, which all presets and streams of a device share.
struct ReadoutConstants {
  GainScale gain_scale;
  SensorSizes sensor_sizes;
  Span<CablingSlot> cabling;
  Span<GainCodes> gains;
  Span<Sensor<float>> sensors;
};

inline constexpr int kTilePixels = 512;
inline constexpr int kTileWordsPerPixel = 7;  ///< the working memory of `TileClustering`

struct alignas(8) DecodedPixel {
  std::int32_t address;  ///< see `PixelPlace`
  std::uint16_t charge;  ///< 0 if the pixel is unusable
  std::uint8_t adc;
  std::uint8_t fed;  ///< the FED's index
};

struct alignas(16) Cluster {
  std::uint64_t charge;
  std::int32_t tile;
  std::uint16_t rank_in_tile;
  std::uint16_t module;
};

struct alignas(16) ClusterExtents {
  ClusterExtent<std::int32_t> rows;
  ClusterExtent<std::int32_t> columns;
};

}  // namespace pixeltrack::kernels
