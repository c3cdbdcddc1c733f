// The hits that might form doublets with a middle hit, each with an interval of slopes in r-z.
#pragma once

#include "backends/cpu/tracking/simd/triples.h"

#include "backends/cpu/tracking/simd/shorts.h"
#include "engine/physics/partners.h"

namespace pixeltrack::cpu::PIXELTRACK_ISA {

/// The hits of a neighbouring layer, and the cuts that go with them.
struct Source {
  AzimuthList list;
  PairWindow<float> window;
  /// A middle hit outside these radii has no partner here.
  float min_r;
  float max_r;
};

/// The exact filters are those of `engine/physics/partners.h`. The rough ones are quicker, and pass all that those do.
enum class Filters : std::uint8_t { kRough, kExact };

/// The sources on one side of one layer.
using Sources = Array<Source>;

Sources find_sources(Arena& arena, const CutTables& cuts, const AzimuthLists& lists, int layer, Side side);

/// Consecutive hits of one layer. The partners of each lie in a cone: |dz - axis * dr| <= opening * dr + margin.
struct Middles {
  static constexpr int kMost = 64;
  template <class T>
  using Column = std::array<T, kMost>;

  /// `largest_r` is the largest radius of all the event's hits.
  Middles(const Hits& hits, int first, int size, float max_z0, float largest_r);

  int first_hit;
  int count;
  Column<float> r;
  Column<float> z;
  Column<std::int32_t> iphi;
  Column<float> axis;
  Column<float> opening;
  Column<float> margin;
};

/// The partners on one side of a batch of middle hits.
class Partners {
 public:
  Partners(Arena& arena, const Hits& hits, const AzimuthLists& lists, Side side, Filters filters, float max_z0);

  /// Looks up where the partners of these middle hits may be. That is a loop of its own, so that the search knows
  /// the length of each of its loops long before it gets there.
  void aim(const Middles& middles, const Sources& sources);

  /// Replaces the batch by the partners of the middle hits from `first` on, until it is full or `last` is reached, and
  /// returns where it stopped.
  int find(const Middles& middles, int first, int last, const SlopeFilter& slopes);

  /// Saves the search around a middle hit that has no partner on the other side.
  PIXELTRACK_HD void skip_if(bool condition, int middle) { open_[middle] = condition ? 0 : open_[middle]; }

  PIXELTRACK_HD int begin(int middle) const { return start_[middle]; }
  PIXELTRACK_HD int end(int middle) const { return start_[middle + 1]; }
  PIXELTRACK_HD const std::int32_t* hits() const { return hit_; }
  PIXELTRACK_HD Intervals slopes() const { return slopes_; }

 private:
  template <Side Towards, Filters Kind>
  int search(const Middles& middles, int first, int last);
  template <Filters Kind>
  void find_slopes(std::ptrdiff_t count, SlopeFilter filter) const;

  Side side_;
  Filters filters_;
  float max_z0_;
  HitColumns from_;
  Sources sources_;

  /// By source and middle hit, in `from_`.
  std::array<Middles::Column<std::int32_t>, kMaxNeighbours> window_begin_;
  std::array<Middles::Column<std::int32_t>, kMaxNeighbours> window_end_;
  Middles::Column<std::int32_t> open_;  ///< a bit for each source in whose range a partner may be

  std::array<int, Middles::kMost + 1> start_;
  float* dr_;  ///< from the doublet's inner hit to its outer hit, like `dz_`
  float* dz_;
  std::int32_t* hit_;
  Intervals slopes_;
};

}  // namespace pixeltrack::cpu::PIXELTRACK_ISA
