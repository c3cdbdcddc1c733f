// The layers on which a middle hit's partners lie, listed so that a thread need not go through all layer pairs.
#pragma once

#include <array>
#include <cstdint>

#include "engine/physics/partners.h"

namespace pixeltrack::kernels {

struct alignas(16) Neighbour {
  PairCuts<float> cuts;
  std::int32_t first_key;  ///< of its layer's bins of azimuth
};

/// Each array is by side. Those of layer l run from `start[l]` to `start[l + 1]`.
struct NeighbourTable {
  std::array<std::array<Neighbour, kLayerPairs>, 2> neighbours;
  std::array<std::array<std::int32_t, kLayers + 1>, 2> start;
};

inline NeighbourTable make_neighbour_table(const ReconstructionSettings& settings) {
  NeighbourTable table = {};
  for (const Side side : {kInward, kOutward}) {
    int count = 0;
    for (int layer = 0; layer < kLayers; ++layer) {
      for (const LayerPair& pair : settings.doublets.pairs) {
        if (!settings.uses(pair) || (side == kInward ? pair.outer : pair.inner) != layer) continue;
        table.neighbours[side][count++] = {pair_cuts(pair),
                                           AzimuthBins::first_key(side == kInward ? pair.inner : pair.outer)};
      }
      table.start[side][layer + 1] = count;
    }
  }
  return table;
}

}  // namespace pixeltrack::kernels
