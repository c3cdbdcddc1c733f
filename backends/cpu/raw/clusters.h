// The clusters of one readout group, as the stages from pixels to hits pass them on.
#pragma once

#include <array>
#include <cstdint>

#include "backends/cpu/raw/pixels.h"
#include "backends/cpu/tracking/hits.h"

namespace pixeltrack::cpu {

/// A cluster in the making, which one vector operation updates with a pixel. Each word keeps the maximum of a key from
/// its pixels' addresses. Below that key, it sums the charge of the pixels that have it. A key whose minimum is wanted
/// is inverted.
struct Cluster {
  enum Word : std::uint8_t { kLowRow, kHighRow, kLowColumn, kHighColumn, kCharge, kFirstAddress, kWords = 8 };
  static constexpr int kEdges = 4;
  static constexpr int kKeyShift = 22;
  /// A sum beyond these 4 million electrons, which real clusters very rarely reach, spoils the key above it.
  static constexpr std::int32_t kMostCharge = (1 << kKeyShift) - 1;

  using Words = std::array<std::int32_t, kWords>;
  static constexpr std::int32_t kRow = 0xFF << kKeyShift;
  static constexpr std::int32_t kColumn = 0x1FF << kKeyShift;
  static constexpr int kOfColumn = kKeyShift - PixelAddress::kColumnShift;
  static constexpr Words kShift = {kKeyShift, kKeyShift, kOfColumn, kOfColumn};  ///< from an address to the key's place
  static constexpr Words kKeyBits = {kRow, kRow, kColumn, kColumn, 0, INT32_MAX};
  static constexpr Words kInverted = {kRow, 0, kColumn, 0, 0, INT32_MAX};
  static constexpr Words kSummedBits = {0xFFFF, 0xFFFF, 0xFFFF, 0xFFFF, 0xFFFF};  ///< of a pixel's signal
  static constexpr Words kSumBits = {kMostCharge, kMostCharge, kMostCharge, kMostCharge, INT32_MAX};
  /// The sum of up to this many pixels' charges has 31 bits, so `kCharge` shows whether an edge may be spoilt.
  static constexpr int kMostPixels = INT32_MAX / 0xFFFF;

  /// Of the pixel in the lowest row of the lowest column. Hits are in ascending order of this.
  PIXELTRACK_HD std::int32_t first_address() const { return words[kFirstAddress] ^ INT32_MAX; }

  Words words;
};

/// The clusters that become hits, as columns.
struct KeptClusters {
  KeptClusters(Arena& arena, int capacity);

  int count = 0;
  int lit_modules = 0;                              ///< those with any cluster, kept or not
  std::array<std::int32_t*, Cluster::kEdges> edge;  ///< a row or a column, by `Cluster::Word`
  std::array<std::int32_t*, Cluster::kEdges> edge_charge;
  std::int32_t* module_in_group;
  std::int32_t* cluster;  ///< its label
};

struct FoundClusters {
  PIXELTRACK_HD std::uint64_t charge(int cluster) const {
    return charges != nullptr ? charges[cluster] : all[cluster].words[Cluster::kCharge];
  }

  Array<Cluster> all;  ///< by label, which is in the order of hits
  KeptClusters kept;
  const std::uint64_t* charges = nullptr;  ///< null unless some cluster's sums may have overflowed
};

/// Morphing. It merges the trees of `find_parents` that bridges connect, and keeps parents before their children.
void join_over_bridges(Arena& scratch, const ReadoutGroup& group, Pixels pixels, const ClusterSettings& settings,
                       Array<int> parent);

/// Fills `found.kept` anew from the pixels, for a group in which a cluster's sums may have overflowed.
void keep_large_clusters(Arena& scratch, const ReadoutGroup& group, Pixels pixels, Array<int> labels,
                         const ClusterSettings& settings, FoundClusters& found);

/// Appends a group's pixels to the result. Their hits count on from `first_hit`, in the order of `found.kept`.
void report_pixels(Arena& scratch, const ReadoutGroup& group, Pixels pixels, Array<int> labels,
                   const FoundClusters& found, int first_hit, Result& result);

/// Moves each of the result's hits to its number, renumbers the hits of its pixels likewise, and sorts the pixels.
void renumber_hits(Arena& scratch, const UnsortedHits& hits, Result& result);

}  // namespace pixeltrack::cpu
