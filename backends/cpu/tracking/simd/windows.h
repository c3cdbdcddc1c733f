// Where the rough search looks: for a batch of middle hits, a flat list of the packs of candidates on one side.
#pragma once

#include "backends/cpu/tracking/simd/azimuth_lists.h"

#include "backends/cpu/tracking/simd/pairing.h"

#if HWY_TARGET != HWY_SCALAR

namespace pixeltrack::cpu::PIXELTRACK_ISA {

/// Something for each middle hit of a batch, with a pack to spare.
template <class T>
using ByMiddle = AlignedArray<T, Partners::kMostGroups + 2 * kMaxLanes>;

/// Consecutive hits of one layer.
struct Middles {
  int count;
  ByMiddle<float> r;  ///< not a number past the last hit, and for a hit that is not to be searched around
  ByMiddle<float> z;
  ByMiddle<std::int32_t> size_and_iphi;
};

/// What bounds the azimuths of a middle layer's partners. rough_search.cpp derives it.
struct Reach {
  float iphi_per_dr;  ///< the most that `is_stiff_enough` passes, or infinity
  float max_z0;
  float cone_rounding;  ///< how far beyond the cone `points_to_luminous_region` may pass a hit, in cm^2
};

/// Up to `kLanes` of the neighbours on one side of a layer. If they are few, they are repeated along the lanes, so that
/// one pack takes several middle hits with all their neighbours.
struct NeighbourLanes {
  template <class T>
  using Lanes = std::array<T, kLanes>;

  Lanes<std::int32_t> first_bin;
  Lanes<float> max_delta_iphi;
  Lanes<float> max_delta_r;
  // The extent of the neighbour's hits.
  Lanes<float> near_r;  ///< the end that is nearer to the middle layer
  Lanes<float> far_r;
  Lanes<float> low_z;
  Lanes<float> high_z;
  // The cuts on a middle hit that is the doublet's inner hit.
  Lanes<float> min_z;
  Lanes<float> max_z;
  Lanes<std::int32_t> min_size;
};

struct Neighbourhood {
  Neighbourhood() = default;
  Neighbourhood(Arena& arena, const CutTables& cuts, const AzimuthLists& lists, int layer, Side side);

  int size;  ///< how many neighbours
  Array<NeighbourLanes> packs;
};

/// Packs of `kShortLanes` candidates, in the order of their middle hits.
class CandidatePacks {
 public:
  /// Returns false, and lists nothing, if the candidates are more than `Partners::kMost`.
  template <Side Towards>
  bool list(const Middles& middles, const Neighbourhood& neighbours, const Reach& reach, const AzimuthLists& lists);

  /// Drops the packs whose `lanes` have become 0.
  void drop_empty();

  static constexpr int kMostWindows = Partners::kMostGroups * kMaxNeighbours;
  using Column = AlignedArray<std::int32_t, kMostWindows + Partners::kMost / kShortLanes + 3 * kMaxLanes>;

  int count;
  int candidates;
  Column place;   ///< in the columns of `AzimuthLists`
  Column middle;  ///< in the batch
  Column lanes;   ///< a bit for each lane that is inside the window

 private:
  template <Side Towards>
  int list_windows(const Middles& middles, const Neighbourhood& neighbours, Reach reach);
  void cut_into_packs(int windows, int longest);

  using WindowColumn = AlignedArray<std::int32_t, kMostWindows + kMaxLanes>;
  WindowColumn window_begin_;
  WindowColumn window_end_;
  WindowColumn window_middle_;
};

}  // namespace pixeltrack::cpu::PIXELTRACK_ISA

#endif
