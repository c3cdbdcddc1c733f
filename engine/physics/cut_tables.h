// The cuts that differ from one layer, or pair of layers, to another. This is all that the search for tracks knows of
// the detector's shape. `make_cut_tables` fills them once from a detector and a preset.
#pragma once

#include <array>
#include <cstdint>

#include "engine/model/reconstruction_settings.h"
#include "engine/physics/numbers.h"

namespace pixeltrack {

/// Where the two hits of a doublet may lie. Limits are inclusive.
template <class Real>
struct PairWindow {
  IntOf<Real> max_delta_iphi;
  Real min_z;  ///< of the inner hit
  Real max_z;
  Real max_delta_r;
};

/// All cuts of a pair of layers, in half a cache line. A cut on cluster sizes that does not apply to the pair has a
/// value that passes every size.
template <class Real>
struct PairCuts {
  PairWindow<Real> window;
  IntOf<Real> max_size_difference;
  IntOf<Real> min_size;           ///< of the inner hit
  IntOf<Real> max_size_residual;  ///< between the inner hit's size and what the doublet's slope predicts
  Real theta;                     ///< `LayerCuts::theta` of the inner layer, which saves links a second look-up
};

struct LayerCuts {
  float theta;    ///< limits the kink in r-z of a link whose middle hit is on this layer
  float max_dca;  ///< limits how far from the beam a link passes, if its inner hit is on this layer
  bool is_barrel;
  bool is_middle;  ///< it has pairs both inward and outward, so links can have their middle hit here
};

/// The part of a layer in which every track leaves a hit.
struct Surface {
  float position;  ///< the radius of a barrel layer, or the z of a disk
  float min;       ///< z on a barrel layer, and r on a disk
  float max;
  bool is_barrel;
};

enum Side : std::uint8_t { kInward, kOutward };

/// A layer with which another one is paired.
struct alignas(16) Neighbour {
  PairWindow<float> window;
  std::int32_t layer;
  std::int32_t max_size_difference;  ///< as in `PairCuts`, like the next
  std::int32_t min_size;
};

/// The cpu back end keeps one bit of a word for each neighbour on one side of a layer.
inline constexpr int kMaxNeighbours = 32;

/// The tables have a fixed size and no pointers, so that a device can hold a copy. A detector of few layers touches
/// only their beginnings.
struct CutTables {
  std::int32_t layer_count;
  bool has_extra_cuts;  ///< false if every pair leaves its `ExtraPairCuts` open
  std::array<LayerCuts, kMaxLayers> layers;
  /// By side. The neighbours of layer l are `neighbours[side]` from `first_neighbour[side][l]` up to that of l + 1.
  std::array<std::array<std::int32_t, kMaxLayers + 1>, 2> first_neighbour;
  std::array<std::array<Neighbour, kMaxLayers * kMaxNeighbours>, 2> neighbours;
  // These three are by `pair_index`.
  alignas(16) std::array<PairCuts<float>, kMaxLayers * kMaxLayers> pairs;
  std::array<bool, kMaxLayers * kMaxLayers> starts_tracks;
  std::array<ExtraPairCuts, kMaxLayers * kMaxLayers> extra_cuts;

  std::array<float, kMaxLayers> material;  ///< by layer, in radiation lengths at a right angle to its modules
  std::int32_t surface_count;              ///< the layers that have an active range
  std::array<Surface, kMaxLayers> surfaces;

  template <class Int>
  PIXELTRACK_HD Int pair_index(Int inner_layer, Int outer_layer) const {
    return inner_layer * layer_count + outer_layer;
  }
  PIXELTRACK_HD int begin(Side side, int layer) const { return first_neighbour[side][layer]; }
  PIXELTRACK_HD int end(Side side, int layer) const { return first_neighbour[side][layer + 1]; }
  PIXELTRACK_HD int pair_count() const { return first_neighbour[kInward][layer_count]; }
};

}  // namespace pixeltrack
