// The store of hits that both front ends fill.
#pragma once

#include <cstdint>

#include "backends/cpu/context.h"
#include "engine/model/assert.h"
#include "engine/physics/link_cuts.h"
#include "engine/physics/workload.h"

namespace pixeltrack::cpu {

/// All that the later stages need of a hit, in half a cache line.
template <class Real>
struct StoredHit {
  using Int = IntOf<Real>;

  Position<Real> at;
  Real var_x;
  Real var_y;
  Int layer_and_module;  ///< the module is in the low 16 bits
  Int size_and_iphi;     ///< 16 bits each

  static PIXELTRACK_HD StoredHit make(const SpacePoint<Real>& point, Real var_x, Real var_y) {
    // Member by member, since g++ would copy a whole position of packs through memory.
    return {{point.at.x, point.at.y, point.at.z, point.at.r},
            var_x,
            var_y,
            layer_and_module_of(point),
            (point.shape_size << 16) | (point.iphi & 0xFFFF)};
  }
  PIXELTRACK_HD Int module() const { return layer_and_module & 0xFFFF; }
  /// `iphi` comes back unsigned, from 0 to 65535. Compare two only through `wrap_to_16_bits` of their difference.
  PIXELTRACK_HD SpacePoint<Real> point() const {
    return {at, size_and_iphi & 0xFFFF, size_and_iphi >> 16, layer_and_module >> 16, module()};
  }
};

/// Hits in the order in which a front end made them.
struct UnsortedHits {
  PIXELTRACK_HD UnsortedHits(Arena& arena, int capacity)
      : stored{arena.array<StoredHit<float>>(capacity).data}, key(arena.array<std::int32_t>(capacity).data) {}

  /// A hit's number in the result.
  PIXELTRACK_HD int number(int hit) const {
    return number_offset != nullptr ? hit + number_offset[stored[hit].module()] : hit;
  }

  Array<StoredHit<float>> stored;
  std::int32_t* key;                            ///< `AzimuthBins::key`
  const std::int32_t* number_offset = nullptr;  ///< by module; null if the hits are in the order of their numbers
};

/// Hits are stored by layer and bin of azimuth, and the later stages know them by their places here. Those stages go
/// round the detector once, and so find all that they keep for hits and doublets in the cache.
struct Hits {
  Array<StoredHit<float>> stored;
  Array<std::int32_t> number;  ///< of each in the result, which only ties and the output need
  Array<int> bin_start;        ///< by `AzimuthBins::key`, and then the total
  float largest_r = 0;
  float largest_z = 0;  ///< of |z|

  PIXELTRACK_HD int layer_start(int layer) const { return bin_start[AzimuthBins::first_key(layer)]; }
  PIXELTRACK_HD int layer_size(int layer) const { return layer_start(layer + 1) - layer_start(layer); }
};

/// The `number_of` that the rules on n-tuplets take.
struct NumberOf {
  const std::int32_t* number;

  PIXELTRACK_HD int operator()(int hit) const { return number[hit]; }
};

}  // namespace pixeltrack::cpu
