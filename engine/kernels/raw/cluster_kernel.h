// From a tile of pixels to its clusters, with one team for each tile.
//
// The pixels of a module are never sorted: they find their neighbours in a hash set, and join them in a lock-free
// union-find (Jaiganesh and Burtscher, HPDC 2018). Sums over a cluster are atomics on integers, so their order does not
// matter, and a fully lit module is shared among the threads like any other.
#pragma once

#include <array>

#include "engine/kernels/forest.h"
#include "engine/kernels/raw/pixel_kernels.h"
#include "engine/phase1/morphing.h"

namespace pixeltrack::kernels {

/// The work of one team on one tile. Pixels and clusters are numbered from zero within the tile.
class TileClustering {
 public:
  /// `memory` is `kTileWordsPerPixel` arrays of `room` words, and `room` is at least the number of pixels.
  PIXELTRACK_HD TileClustering(const EventView& event, int tile, int begin, int count, std::int32_t* memory, int room)
      : event_(event),
        tile_(tile),
        begin_(begin),
        count_(count),
        address_{memory, count},
        charge_{memory + room, count},
        parent_{memory + 2 * room, count},
        other_{memory + 3 * room, count},
        by_address_{{memory + 4 * room, 3 * room}},
        root_{memory + 4 * room, count},
        low_bytes_{memory + 5 * room, count},
        high_bytes_{memory + 6 * room, count},
        near_extents_{memory + 5 * room, 2 * room} {}

  /// The two counters are in the team's scratch memory.
  template <bool Morphs>
  PIXELTRACK_HD void run(const Team auto& team, const ClusterSettings settings, std::int32_t& shared_clusters,
                         std::int32_t& shared_first) const {
    index_pixels(team);
    find_parents(team);
    if constexpr (Morphs) join_over_bridges(team, settings);
    join_neighbours(team);
    team.for_each(1, [&](int) PIXELTRACK_LAMBDA { shared_clusters = 0; });
    keep_clusters(team, settings, shared_clusters);
    const int clusters = shared_clusters;
    team.for_each(1, [&](int) PIXELTRACK_LAMBDA {
      event_.pixels.tile_first_hit[tile_] = clusters;
      shared_first = team.atomics.add(event_.tally->hits, clusters);
    });
    const int first = shared_first;
    if (first + clusters > event_.pixels.clusters.size) return;

    number_clusters(team, first, clusters);
    const Span<std::int32_t> extents = {&event_.pixels.extents.data[first].rows.low, kExtentWords * clusters};
    if (extents.size <= near_extents_.size) {
      measure_extents(team, near_extents_, clusters);
      team.for_each(extents.size, [&](int i) PIXELTRACK_LAMBDA { extents[i] = near_extents_[i]; });
    } else {
      measure_extents(team, extents, clusters);
    }
    if (event_.pixels.output.size > 0) note_clusters_of_pixels(team, first);
  }

 private:
  /// In place of the charge of a pixel that more than one word names.
  static constexpr std::int32_t kRepeated = -1;
  static constexpr int kMissing = IndexSet::kMissing;

  /// `ClusterExtents` as words: the rows' `ClusterExtent`, and then the columns'.
  static constexpr int kExtentWords = sizeof(ClusterExtents) / sizeof(std::int32_t);
  static constexpr int kColumns = kExtentWords / 2;
  enum ExtentWord : std::uint8_t { kLow, kHigh, kLowCharge, kHighCharge };

  PIXELTRACK_HD void index_pixels(const Team auto& team) const {
    const Span<DecodedPixel> grouped = event_.pixels.grouped;
    team.for_each(count_, [&](int i) PIXELTRACK_LAMBDA {
      const DecodedPixel pixel = grouped[begin_ + i];
      address_[i] = pixel.address;
      charge_[i] = pixel.charge;
    });
    const int third = by_address_.slots.size / 3;
    team.for_each(third, [&](int i) PIXELTRACK_LAMBDA {
      by_address_.slots[i] = by_address_.slots[third + i] = by_address_.slots[2 * third + i] = 0;
    });
    team.for_each(count_, [&](int i) PIXELTRACK_LAMBDA {
      const std::int32_t address = address_[i];
      const int first = by_address_.insert(team.atomics, address, i,
                                           [&](int other) PIXELTRACK_LAMBDA { return address_[other] == address; });
      if (first == i) return;
      team.atomics.store(charge_[first], kRepeated);
      team.atomics.store(charge_[i], kRepeated);
    });
  }

  PIXELTRACK_HD int usable_pixel_at(std::int32_t address) const {
    const int pixel =
        by_address_.find(address, [&](int other) PIXELTRACK_LAMBDA { return address_[other] == address; });
    return pixel != kMissing && charge_[pixel] > 0 ? pixel : kMissing;
  }

  PIXELTRACK_HD void find_parents(const Team auto& team) const {
    // Four neighbours come before a pixel. The one straight beside it touches the other three, and the two in the row
    // below touch each other. So a pixel needs one parent, and at most one union (Wu, Otoo and Suzuki, 2009).
    team.for_each(count_, [&](int i) PIXELTRACK_LAMBDA {
      int parent = kMissing;
      int other = kMissing;
      if (charge_[i] > 0) {
        const std::int32_t beside = address_[i] - PixelPlace::kNextColumn;
        parent = usable_pixel_at(beside);
        if (parent == kMissing) {
          other = usable_pixel_at(beside + 1);
          parent = usable_pixel_at(address_[i] - 1);
          if (parent == kMissing) parent = usable_pixel_at(beside - 1);
        }
      } else if (charge_[i] == kRepeated) {
        count_fault(team.atomics, event_, event_.pixels.grouped[begin_ + i].fed, FaultType::kRepeatedPixel);
      }
      parent_[i] = parent != kMissing ? parent : other != kMissing ? other : i;
      other_[i] = parent != kMissing ? other : kMissing;
    });
  }

  PIXELTRACK_HD void join(const Atomics auto& atomics, int a, int b) const {
    join_trees(atomics, parent_, a, b, [&](int pixel) PIXELTRACK_LAMBDA { return address_[pixel]; });
  }

  PIXELTRACK_HD void join_over_bridges(const Team auto& team, const ClusterSettings& settings) const {
    team.for_each(count_, [&](int i) PIXELTRACK_LAMBDA {
      const std::int32_t address = address_[i];
      const int module = PixelPlace::module(address);
      const Mending mending = mending_of(module, settings);
      if (charge_[i] <= 0 || mending == Mending::kNone) return;
      Patch pixels;
      PIXELTRACK_UNROLL
      for (int c = 0; c < Patch::kSide; ++c) pixels.columns[c] = 0;
      // Each round shifts in one column, so that the loop need not be unrolled to keep the patch in registers.
      for (int c = -Patch::kReach; c <= Patch::kReach; ++c) {
        std::int32_t rows = 0;
        for (int r = Patch::kReach; r >= -Patch::kReach; --r)
          rows = rows << 1 | (usable_pixel_at(address + c * PixelPlace::kNextColumn + r) != kMissing ? 1 : 0);
        PIXELTRACK_UNROLL
        for (int k = 1; k < Patch::kSide; ++k) pixels.columns[k - 1] = pixels.columns[k];
        pixels.columns.back() = rows;
      }
      for_each_bridged_pixel(mending, pixels, PixelPlace::row(address), PixelPlace::column(address),
                             [&](int row, int column) PIXELTRACK_LAMBDA {
                               join(team.atomics, i, usable_pixel_at(PixelPlace::make(module, column, row)));
                             });
    });
  }

  /// Afterwards each cluster is a tree whose root is its first pixel. An unusable pixel is a tree of its own.
  PIXELTRACK_HD void join_neighbours(const Team auto& team) const {
    team.for_each(count_, [&](int i) PIXELTRACK_LAMBDA {
      low_bytes_[i] = 0;
      high_bytes_[i] = 0;
      if (other_[i] != kMissing) join(team.atomics, i, other_[i]);
    });
  }

  PIXELTRACK_HD std::uint64_t charge_of_cluster(int root) const {
    return (static_cast<std::uint64_t>(high_bytes_[root]) << 8) + static_cast<std::uint64_t>(low_bytes_[root]);
  }

  /// Lists in `other_` the roots of the clusters that have enough charge.
  PIXELTRACK_HD void keep_clusters(const Team auto& team, const ClusterSettings& settings,
                                   std::int32_t& clusters) const {
    team.for_each(count_, [&](int i) PIXELTRACK_LAMBDA {
      const int root = root_[i] = find_root(team.atomics, parent_, i);
      const std::int32_t charge = charge_[i];
      team.atomics.add(low_bytes_[root], charge & 0xFF);
      team.atomics.add(high_bytes_[root], charge >> 8);
    });
    const Span<std::int32_t> module_lit = event_.pixels.module_lit;
    team.for_each(count_, [&](int i) PIXELTRACK_LAMBDA {
      if (root_[i] != i || charge_[i] <= 0) return;
      const int module = PixelPlace::module(address_[i]);
      team.atomics.store(module_lit[module], 1);
      if (has_enough_charge(charge_of_cluster(i), module, settings)) other_[team.atomics.add(clusters, 1)] = i;
    });
  }

  PIXELTRACK_HD void number_clusters(const Team auto& team, int first, int clusters) const {
    const Span<std::int32_t> roots = sort(team, other_, parent_, clusters,
                                          [&](int a, int b) PIXELTRACK_LAMBDA { return address_[a] < address_[b]; });
    const Span<Cluster> output = event_.pixels.clusters;
    team.for_each(clusters, [&](int cluster) PIXELTRACK_LAMBDA {
      const int root = roots[cluster];
      output.put(first + cluster, {charge_of_cluster(root), tile_, static_cast<std::uint16_t>(cluster),
                                   static_cast<std::uint16_t>(PixelPlace::module(address_[root]))});
      root_[root] = ~cluster;
    });
  }

  /// Negative if the pixel is unusable or its cluster is dropped.
  PIXELTRACK_HD int cluster_of(int pixel) const {
    const int root = root_[pixel];
    return ~(root < 0 ? root : root_[root]);
  }

  PIXELTRACK_HD void measure_extents(const Team auto& team, const Span<std::int32_t>& extents, int clusters) const {
    team.for_each(kExtentWords * clusters,
                  [&](int i) PIXELTRACK_LAMBDA { extents[i] = (i & (kColumns - 1)) == kLow ? kModuleColumns : 0; });
    // Calls `visit` for the row and the column of each pixel of a kept cluster, with the first word of that extent.
    const auto for_each_coordinate = [&](auto visit) PIXELTRACK_LAMBDA {
      team.for_each(count_, [&](int i) PIXELTRACK_LAMBDA {
        const int cluster = cluster_of(i);
        if (cluster < 0) return;
        const std::int32_t address = address_[i];
        const std::int32_t charge = charge_[i];
        visit(kExtentWords * cluster, PixelPlace::row(address), charge);
        visit(kExtentWords * cluster + kColumns, PixelPlace::column(address), charge);
      });
    };
    for_each_coordinate([&](int extent, int coordinate, std::int32_t /*charge*/) PIXELTRACK_LAMBDA {
      team.atomics.min(extents[extent + kLow], coordinate);
      team.atomics.max(extents[extent + kHigh], coordinate);
    });
    for_each_coordinate([&](int extent, int coordinate, std::int32_t charge) PIXELTRACK_LAMBDA {
      if (coordinate == extents[extent + kLow]) team.atomics.add(extents[extent + kLowCharge], charge);
      if (coordinate == extents[extent + kHigh]) team.atomics.add(extents[extent + kHighCharge], charge);
    });
  }

  PIXELTRACK_HD void note_clusters_of_pixels(const Team auto& team, int first) const {
    const PixelArrays& pixels = event_.pixels;
    team.for_each(count_, [&](int i) PIXELTRACK_LAMBDA {
      const int cluster = cluster_of(i);
      pixels.cluster[begin_ + i] = cluster < 0 ? -1 : first + cluster;
      if (charge_[i] == kRepeated) pixels.grouped[begin_ + i].charge = 0;
    });
  }

  const EventView& event_;
  int tile_;
  int begin_;  ///< in `PixelArrays::grouped`
  int count_;

  // By pixel. The last four arrays take the place of `by_address_` once that has served.
  Span<std::int32_t> address_;
  Span<std::int32_t> charge_;  ///< positive if the pixel is usable
  Span<std::int32_t> parent_;
  Span<std::int32_t> other_;  ///< a second neighbour to join, and later the list of kept roots
  IndexSet by_address_;
  Span<std::int32_t> root_;  ///< a kept root's own entry becomes the complement of its cluster's number
  /// A cluster's charge can pass 32 bits, so the two bytes of its pixels' charges are summed apart, at the root.
  Span<std::int32_t> low_bytes_;
  Span<std::int32_t> high_bytes_;
  Span<std::int32_t> near_extents_;  ///< by cluster, in place of those sums if there is room
};

/// Morphing has a kernel of its own, so that it takes no registers from the presets without it.
template <bool Morphs>
struct FindClusters : ForEachWord {
  static constexpr const char* kName = "find_clusters";
  static PIXELTRACK_HD bool is_needed(const MethodSettings& settings) { return settings.clusters.morphs() == Morphs; }
  static constexpr int kChunk = kTilePixels;
  /// A tile with more pixels than this works in device memory.
  static constexpr int kRoom = 2 * kTilePixels;

  struct Shared {
    std::array<std::int32_t, kTileWordsPerPixel * kRoom> memory;
    std::int32_t clusters;
    std::int32_t first_cluster;
  };

  static PIXELTRACK_HD void run_chunk(const Team auto& team, const Batch& batch, const EventView& event, int first,
                                      int /*count*/) {
    Shared& shared = team.template shared<Shared>();
    const ClusterSettings& settings = batch.constants->settings.clusters;
    const int tile = first / kTilePixels;
    const int begin = event.pixels.tile_start[tile];
    const int count = event.pixels.tile_start[tile + 1] - begin;
    // With a call for each kind of memory, the compiler knows which kind each access is to.
    if (count > kRoom) {
      TileClustering(event, tile, begin, count, &event.pixels.tile_memory[kTileWordsPerPixel * begin], count)
          .run<Morphs>(team, settings, shared.clusters, shared.first_cluster);
    } else if (count > 0) {
      TileClustering(event, tile, begin, count, shared.memory.data(), kRoom)
          .run<Morphs>(team, settings, shared.clusters, shared.first_cluster);
    }
  }
};

}  // namespace pixeltrack::kernels
