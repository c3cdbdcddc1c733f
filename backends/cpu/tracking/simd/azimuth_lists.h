// The hits in 16 bits, as the rough search scans them: for each layer and side, the lists that its partners come from.
#pragma once

#include "backends/cpu/tracking/simd/stages.h"

#include "backends/cpu/simd/shorts.h"

#if HWY_TARGET != HWY_SCALAR

namespace pixeltrack::cpu::PIXELTRACK_ISA {

/// Where hits lie in r-z, in cm. Without hits, each minimum is above its maximum.
struct Extent {
  float min_r = kNoLimit;
  float max_r = -kNoLimit;
  float min_z = kNoLimit;
  float max_z = -kNoLimit;

  PIXELTRACK_HD float largest_z() const { return max(max(max_z, -min_z), 0.F); }
};

/// Turns lengths into 16-bit integers. Every coordinate fits, and so does the step from a hit to any of its partners,
/// which is off by at most `kStepError` units.
struct Units {
  /// Half a unit for rounding each end, and the rest for rounding the floats.
  static constexpr float kStepError = 1.02F;

  /// No coordinate or step may be longer than these.
  Units(float longest_r, float longest_z)
      : r_per_cm(32000 / max(longest_r, 1.F)), z_per_cm(32000 / max(longest_z, 1.F)) {}

  /// Gives `pair_of(r, z)`.
  PIXELTRACK_HD Ints of(const Position<Floats>& at) const {
    // A float of this size has no bits below 1. So adding it rounds, and leaves the integer in the low bits.
    constexpr float kRounder = 3 << 22;
    return pair_of(to_bits(rough_multiply_add(at.r, r_per_cm, kRounder)),
                   to_bits(rough_multiply_add(at.z, z_per_cm, kRounder)));
  }

  float r_per_cm;
  float z_per_cm;
};

/// A list has the hits that one pair of layers offers to its middle hits, in order of bins of azimuth. It goes on into
/// a second turn as far as any window needs.
struct AzimuthLists {
  /// The `size` of a hit whose size takes no part in the cut on differences of size.
  static constexpr std::int16_t kNoSize = INT16_MIN;

  /// `iphi` is shifted left by this, so that the scan's products keep more of its digits. It then wraps in an eighth of
  /// a turn, which is wider than the usual windows.
  static constexpr int kIphiShift = 3;

  /// The arrays live in `context.scratch`.
  AzimuthLists(const Context& context, const Hits& hits);

  Units units;
  Extent* extents;  ///< by layer
  // The columns of all lists.
  std::int16_t* r;
  std::int16_t* z;
  std::int16_t* iphi;
  std::int16_t* size;
  std::int32_t* r_and_z;
  std::int32_t* hit;
  std::int32_t* bin_start;  ///< in the columns
  /// Where each neighbour's list starts in `bin_start`: by side, and then as `CutTables::neighbours`. Only the
  /// neighbours of middle layers have a list.
  std::array<int*, 2> first_bin;
};

}  // namespace pixeltrack::cpu::PIXELTRACK_ISA

#endif
