// One event's arrays in device memory, stage by stage. `lay_out` says how long each is and which start at zero.
#pragma once

#include <array>
#include <cstdint>

#include "engine/kernels/containers.h"
#include "engine/model/assert.h"
#include "engine/physics/grades.h"
#include "engine/physics/link_cuts.h"
#include "engine/physics/pick_up.h"
#include "engine/physics/selection.h"
#include "engine/physics/vertex_fit.h"
#include "pixeltrack/result.h"

namespace pixeltrack::kernels {

// These records belong to the front end for raw data, whose `raw/records.h` defines them.
struct DecodedPixel;
struct Cluster;
struct ClusterExtents;

/// The arrays of the front end for raw data.
struct PixelArrays {
  Span<std::int32_t> fed_start;  ///< by FED index
  Span<std::int32_t> words;
  Span<DecodedPixel> decoded;         ///< by word
  Span<std::int32_t> rank_in_module;  ///< by word, in no particular order
  Span<std::int32_t> module_start;    ///< in `grouped`, and then the total
  Span<std::int32_t> module_lit;
  Span<std::int32_t> tile_start;  ///< in `grouped`, and then the total
  Span<std::int32_t> tile_first_hit;
  Span<std::int32_t> tile_memory;  ///< for tiles that are too large for a team's scratch memory
  Span<DecodedPixel> grouped;
  Span<std::int32_t> faults;  ///< counts, by FED index and then by type
  // The kept clusters, with their tiles in no particular order.
  Span<Cluster> clusters;
  Span<ClusterExtents> extents;
  // These two are empty unless pixels are wanted.
  Span<std::int32_t> cluster;      ///< of each of `grouped`; -1 if it has none that is kept
  Span<Pixel> output;              ///< a charge of 0 marks a place without a pixel
  Span<std::int32_t> module_hits;  ///< empty unless wanted
};

using Point = Aligned<SpacePoint<float>>;

/// All that the search for partners reads of a hit.
struct alignas(16) SortedHit {
  RZ<float> at;
  std::int32_t hit : 24;
  std::int32_t layer : 8;
  std::int16_t iphi;
  std::int16_t shape_size;

  /// Without x, y and the module.
  PIXELTRACK_HD SpacePoint<float> point() const { return {{0, 0, at.z, at.r}, iphi, shape_size, layer, 0}; }
};

struct HitArrays {
  Span<InputHit> input;             ///< empty unless the event came as hits
  Span<Point> points;               ///< by hit
  Span<XY<float>> variances;        ///< by hit
  Span<std::int32_t> bin_start;     ///< by layer and bin of azimuth, and then the total
  Span<std::int32_t> place_in_bin;  ///< by hit
  Span<SortedHit> sorted;
  Span<std::int32_t> first_search;  ///< of each of `sorted`; see `Search`
  Span<Hit> output;                 ///< empty unless wanted
};

/// Link i has two ends: end 2 i is its inner doublet, and end 2 i + 1 its outer doublet. A doublet that is part of
/// several links appears as several ends. The number of one of those ends serves as the doublet's number.
struct GraphArrays {
  Span<std::array<std::int32_t, 3>> links;  ///< their hits
  IndexSet ends_by_hits;
  Span<std::int32_t> doublet_of_end;
  Chains doublets_ending_at;  ///< by hit
  // The rest are by doublet.
  Span<bool> dead;
  Chains links_leaving;  ///< only those whose doublets both live
  Span<std::int32_t> links_leaving_count;
  Span<std::int32_t> most_hits;    ///< see `is_contained`
  Span<std::int32_t> is_shortcut;  ///< 0 or 1; empty unless the preset kills shortcuts
  Span<std::int32_t> extra_hit;    ///< see `ExtraHit`; empty unless the fishbone merges hits

  PIXELTRACK_HD int inner_hit(int end) const { return links[end >> 1][end & 1]; }
  PIXELTRACK_HD int outer_hit(int end) const { return links[end >> 1][(end & 1) + 1]; }
};

/// For `kill_in_crowds`.
struct CrowdArrays {
  struct Place {
    std::int32_t cell;
    std::int32_t rank;
  };

  Span<std::int32_t> doublets;    ///< those that end at crowded hits
  Span<std::int32_t> first_cell;  ///< by hit, and then the total
  Span<std::int32_t> cell_start;  ///< in `by_cell`, and then the total
  Span<Place> places;             ///< of each of `doublets`
  Span<Rib> by_cell;
};

/// For `WalkPaths`, and empty if that does not run.
struct WalkArrays {
  /// A path, by its last link and the node of the path that is one hit shorter.
  struct alignas(8) Node {
    std::int32_t link;
    std::int32_t parent;
  };

  Span<Node> nodes;               ///< shorter paths first
  Span<std::int64_t> paths_with;  ///< by number of hits: how many nodes there are
};

/// For `CleanByRank`, and empty if that does not run.
struct CleaningArrays {
  static constexpr int kBlock = 512;  ///< the tracks that are decided together

  // These two are by hit. They hold a track's priority, which is higher for a better track, or 0 for none.
  Span<std::int32_t> owner;     ///< the best kept track that reaches the hit
  Span<std::int32_t> claimant;  ///< the best undecided track that does
  Span<ReachedHits> reached;    ///< by track of the block, and then by hit of its n-tuplet
};

/// For `Grader`, and empty if that does not run.
struct GradingArrays {
  Span<Contender> contenders;  ///< by n-tuplet, like the next
  Span<Grade> grades;
  Span<std::int32_t> list_end;  ///< in `lists`, by doublet or by hit
  Span<std::int32_t> lists;     ///< the tracks that have each doublet or hit
};

inline constexpr int kFitSizes = kMostFitHits - kFewestFitHits + 1;

/// No two good tracks share a doublet. So they differ within their first three hits, and `sort_key` alone orders them.
struct alignas(16) GoodTrack {
  std::int64_t key;
  std::int32_t ntuplet;
};

/// The kernels store hits by their numbers in the result.
struct OwnNumber {
  PIXELTRACK_HD int operator()(int hit) const { return hit; }
};

/// By n-tuplet, unless noted.
struct TrackArrays {
  Span<Ntuplet> ntuplets;
  Span<Step> steps;  ///< the pool of all n-tuplets
  /// A list of the n-tuplets that are yet to get their fifth hits. With `WalkPaths`, each n-tuplet's node instead.
  Span<std::int32_t> open_paths;
  std::array<Span<std::int32_t>, kFitSizes> to_fit;  ///< lists of n-tuplets, by their number of fitted hits
  Span<Aligned<TrackFit<float>>> fits;
  Span<std::uint8_t> fitted_hits;  ///< 0 if it is not fitted
  Span<Quality> quality;
  Span<std::int32_t> best_of_doublet;  ///< a track plus one, or zero
  Span<std::int32_t> best_of_hit;
  Span<std::int32_t> most_hits_of_hit;
  Span<GoodTrack> good;  ///< a list, and room to sort it
  Span<GoodTrack> spare_good;
  Span<std::int32_t> in_order;  ///< a list of the good tracks as the result has them

  PIXELTRACK_HD Path path(int ntuplet) const {
    const Ntuplet own = ntuplets[ntuplet];
    PIXELTRACK_ASSERT(own.first + own.hit_count <= steps.size);
    return {&steps[own.first], own.hit_count};
  }
};

/// By track that may join a vertex. Each spare array is room to sort the one before it.
struct VertexArrays {
  Span<VertexTrack> tracks;
  Span<VertexTrack> spare_tracks;
  Span<std::int32_t> density;
  Span<std::int32_t> parent;
  Span<std::int32_t> root;
  Span<std::int32_t> order;
  Span<std::int32_t> spare_order;
  Span<FittedVertex> found;
};

}  // namespace pixeltrack::kernels
