// Morphing, which mends the long clusters that radiation damage has broken. It takes the pixels around one pixel, and
// gives those that are to be in its cluster.
//
// A place is *covered* if it holds a pixel or touches one, corners included. An empty place is a *bridge* if it and its
// four side neighbours are covered, which in image processing is a dilation and then an erosion. Bridges join clusters
// as pixels do, and take no other part. Every bridge touches a pixel, so they need not be stored: it is enough to join
// each pixel with those that are one or two bridges away.
//
// Morphing also merges the clusters of particles that are merely near each other. Gap filling is for the crowded
// modules where that would do too much harm. It joins only pixels that have one column between them, and are at most a
// row apart.
#pragma once

#include <array>
#include <cstdint>

#include "engine/model/reconstruction_settings.h"
#include "engine/phase1/constants.h"
#include "engine/physics/numbers.h"

namespace pixeltrack {

enum class Mending : std::uint8_t { kNone, kGapFilling, kMorphing };

PIXELTRACK_HD Mending mending_of(int module, const ClusterSettings& settings) {
  constexpr int kEndOfLayer1 = kFirstModule[2];
  const int place = 1 << (module & (kModulesPerLadder - 1));
  const int morphed = module < kLayer0Modules ? settings.layer0_morphing : settings.layer1_morphing;
  if (module < kEndOfLayer1 && (morphed & place) != 0) return Mending::kMorphing;
  return module < kLayer0Modules && (settings.layer0_gap_filling & place) != 0 ? Mending::kGapFilling : Mending::kNone;
}

/// Some of the 9 by 9 places around a pixel. Each word is a column, with a bit for each row.
struct Patch {
  static constexpr int kReach = 4;
  static constexpr int kSide = 2 * kReach + 1;

  std::array<std::int32_t, kSide> columns;

  /// These places and all that touch them.
  PIXELTRACK_HD Patch dilated() const {
    Patch wider;
    PIXELTRACK_UNROLL
    for (int c = 0; c < kSide; ++c) {
      const std::int32_t near = columns[c] | (c > 0 ? columns[c - 1] : 0) | (c + 1 < kSide ? columns[c + 1] : 0);
      wider.columns[c] = near | near << 1 | near >> 1;
    }
    return wider;
  }

  PIXELTRACK_HD Patch operator&(const Patch& other) const {
    Patch both;
    PIXELTRACK_UNROLL
    for (int c = 0; c < kSide; ++c) both.columns[c] = columns[c] & other.columns[c];
    return both;
  }
};

/// The bridges within two places of the pixel at `row` and `column`, given the pixels around it. A neighbour beyond the
/// module's first or last row counts as covered, and one beyond its first or last column does not, as in CMSSW.
PIXELTRACK_HD Patch find_bridges(const Patch& pixels, int row, int column) {
  const int rows_below = min(row, Patch::kReach);
  const int rows_above = min(kModuleRows - 1 - row, Patch::kReach);
  const std::int32_t on_module = (1 << (Patch::kReach + rows_above + 1)) - (1 << (Patch::kReach - rows_below));
  const Patch covered = pixels.dilated();
  Patch bridges = {};
  PIXELTRACK_UNROLL
  for (int c = Patch::kReach - 2; c <= Patch::kReach + 2; ++c) {
    const int own_column = column + c - Patch::kReach;
    const std::int32_t here = covered.columns[c] | ~on_module;
    const std::int32_t enclosed = here & here << 1 & here >> 1 & covered.columns[c - 1] & covered.columns[c + 1];
    const bool has_both_neighbours = own_column > 0 && own_column < kModuleColumns - 1;
    bridges.columns[c] = has_both_neighbours ? enclosed & on_module & ~pixels.columns[c] : 0;
  }
  return bridges;
}

/// Calls `join(row, column)` with each pixel that the mending connects to the one at `row` and `column`, unless it
/// touches that pixel or comes after it by column and row. Those are joined anyway, or from their side.
template <class Join>
PIXELTRACK_HD void for_each_bridged_pixel(Mending mending, const Patch& pixels, int row, int column, Join join) {
  if (mending == Mending::kGapFilling) {
    for (int r = -1; r <= 1; ++r) {
      if ((pixels.columns[Patch::kReach - 2] >> (Patch::kReach + r) & 1) != 0) join(row + r, column - 2);
    }
    return;
  }
  Patch centre = {};
  centre.columns[Patch::kReach] = 1 << Patch::kReach;
  const Patch touching = centre.dilated();
  const Patch bridges = find_bridges(pixels, row, column);
  const Patch joined = ((touching & bridges).dilated() & bridges).dilated() & pixels;
  PIXELTRACK_UNROLL
  for (int c = 1; c <= Patch::kReach; ++c) {
    const std::int32_t earlier_rows = c < Patch::kReach ? -1 : (1 << Patch::kReach) - 1;
    std::int32_t rows = joined.columns[c] & ~touching.columns[c] & earlier_rows;
    for (int r = 0; rows != 0; ++r, rows >>= 1) {
      if ((rows & 1) != 0) join(row + r - Patch::kReach, column + c - Patch::kReach);
    }
  }
}

}  // namespace pixeltrack
