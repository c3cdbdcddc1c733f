// The search for links around a batch of middle hits, with filters in 16 bits. They pass every partner that the exact
// filters pass, and give it an interval of slopes that contains the exact one. So they lose no link, and take no fewer
// steps than `limits.link_steps` counts.
#pragma once

#include "backends/cpu/tracking/simd/windows.h"

#include "engine/physics/partners.h"

#if HWY_TARGET != HWY_SCALAR

namespace pixeltrack::cpu::PIXELTRACK_ISA {

/// The constants of the scan for one middle layer. rough_search.cpp derives them.
struct ScanFilter {
  ScanFilter() = default;
  ScanFilter(const Tables& tables, const Hits& hits, const AzimuthLists& lists, int layer);

  Reach reach;
  float of_z_per_r;  ///< times a middle hit's r, this is the factor of a candidate's z in the cone
  float of_r_per_z;  ///< times its z, this is the factor of a candidate's r
  std::int16_t of_delta_iphi;
  std::int16_t bound_of_dr;
  std::int16_t margin;
  std::array<std::int32_t, 2> max_size_difference;  ///< by side; negative if there is no such cut
};

/// It is large, and all its arrays lie at fixed offsets, which saves the scan's loop most of its registers.
class RoughSearch {
 public:
  /// The other arrays live in `context.scratch`.
  RoughSearch(const Context& context, const Hits& hits);

  /// Searches around the hits of `layer` from `first` on, but not beyond `end`, and returns how many it took. That is 0
  /// if the first hit has too many candidates for it.
  int search(int layer, int first, int end, const SlopeFilter& slopes, Pairing& pairing);

 private:
  struct OfLayer {
    ScanFilter filter;
    std::array<Neighbourhood, 2> neighbours;  ///< by side
  };

  /// A middle hit's numbers in the scan's two cuts.
  template <class Int>
  struct Factors {
    Int bound;  ///< its own share of the bound, with the margin
    Int of_z;
    Int of_r;
    Int iphi;
  };

  /// The partners on one side, in the order of their middle hits.
  struct Found {
    using Column = AlignedArray<std::int32_t, Partners::kMost + 11 * kMaxLanes>;

    ByMiddle<std::int32_t> start;
    Column step;   ///< `pair_of(dr, dz)` from the inner hit to the outer, until `find_slopes` replaces it
    Column place;  ///< in `lists_`
  };

  PIXELTRACK_HD Partners partners(Side side) const {
    const Found& found = found_[side];
    return {found.place.data(), lists_.hit, found.step.data(), found.start.data(), found.start.data() + 1};
  }

  bool find_partners(const OfLayer& layer, int first, int count);
  void load_middles(int first, int count);
  template <Side Towards>
  void make_factors(const ScanFilter& filter);
  template <Side Towards>
  bool scan_side(const OfLayer& layer);
  template <Side Towards, bool BySize>
  void scan(const ScanFilter& filter);
  void find_slopes(Found& found, const SlopeFilter& filter) const;

  const Context& context_;
  const Hits& hits_;
  AzimuthLists lists_;
  std::array<OfLayer, kMaxLayers> layers_;
  int batch_size_ = Partners::kMostGroups;  ///< smaller where hits have many candidates

  Middles middles_;
  // What the scan broadcasts of each middle hit. All but `r_and_z_` have their values `twice`.
  ByMiddle<Factors<std::int32_t>> factors_;
  ByMiddle<std::int32_t> r_and_z_, size_offset_, size_limit_;
  CandidatePacks packs_;
  std::array<Found, 2> found_;  ///< by side
};

}  // namespace pixeltrack::cpu::PIXELTRACK_ISA

#endif
