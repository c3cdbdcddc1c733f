// Hits, and lists of them by azimuth.
#pragma once

#include <array>
#include <cstdint>

#include "backends/cpu/context.h"
#include "engine/physics/workload.h"

namespace pixeltrack::cpu {

/// All that the later stages need of a hit, in half a cache line.
template <class Real>
struct StoredHit {
  using Int = IntOf<Real>;

  Position<Real> at;
  Real var_x;
  Real var_y;
  Int name;           ///< layer, module and rank in the module, from the top down: it sorts as the hit's number does
  Int size_and_iphi;  ///< 16 bits each

  static PIXELTRACK_HD StoredHit make(const SpacePoint<Real>& point, Real var_x, Real var_y, Int rank) {
    return {point.at, var_x, var_y, (point.layer << 26) | (point.module << 15) | rank,
            (point.shape_size << 16) | (point.iphi & 0xFFFF)};
  }
  static PIXELTRACK_HD Int module_of(Int name) { return bits<25, 15>(name); }
  PIXELTRACK_HD Int module() const { return module_of(name); }
  PIXELTRACK_HD Int rank() const { return bits<14, 0>(name); }
  /// Its `iphi` is right only modulo a turn.
  PIXELTRACK_HD SpacePoint<Real> point() const {
    return {at, size_and_iphi & 0xFFFF, size_and_iphi >> 16, name >> 26, module()};
  }
};

/// By layer and bin of azimuth, and not by their numbers in the result. The later stages go round the detector once,
/// and so find all that they keep for hits and doublets in the cache.
struct Hits {
  Array<StoredHit<float>> stored;
  Array<int> first_number;  ///< by module
  Array<int> bin_start;     ///< by `AzimuthBins::key`, and then the total
  float largest_z = 0;      ///< without sign

  PIXELTRACK_HD int layer_start(int layer) const { return bin_start[AzimuthBins::first_key(layer)]; }
  /// In the result.
  PIXELTRACK_HD int number(const StoredHit<float>& hit) const { return first_number[hit.module()] + hit.rank(); }
};

/// Hits in order of bins of azimuth. The list goes on into a second turn as far as any window needs.
struct AzimuthList {
  int start = 0;         ///< in the columns
  int hits = 0;          ///< in one turn
  Array<int> bin_start;  ///< in the columns too
  float min_r = 0;
  float max_r = 0;
};

struct HitColumns {
  float* r;
  float* z;
  std::int32_t* hit;
};

struct AzimuthLists {
  HitColumns columns;  ///< of all the lists
  std::array<AzimuthList, kLayers> layers;
  std::array<AzimuthList, kLayerPairs> inner_hits;  ///< of each pair in use: at least those that can start its doublets
};

/// Of the whole event.
SearchSize measure_search(const Hits& hits, const ReconstructionSettings& settings);

/// No less than that, and for an ordinary event much quicker to find.
SearchSize bound_search(const Hits& hits, const ReconstructionSettings& settings);

}  // namespace pixeltrack::cpu
