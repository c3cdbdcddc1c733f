// What the kernels of one batch work on. Every pointer is to device memory.
#pragma once

#include <array>
#include <cstdint>

#include "engine/kernels/containers.h"
#include "engine/model/results.h"
#include "engine/physics/azimuth_bins.h"
#include "engine/physics/ntuplet.h"
#include "engine/physics/vertex_fit.h"
#include "engine/physics/workload.h"
#include "pixeltrack/result.h"

namespace pixeltrack::kernels {

/// The conditions and settings, which all streams of a device share.
struct Constants {
  ReconstructionSettings settings;
  Limits limits;
  GainScale gain_scale;
  SensorSizes sensor_sizes;
  PairTable pairs;
  Span<CablingSlot> cabling;
  Span<GainCodes> gains;
  Span<Sensor<float>> sensors;
};

/// An event's counts, which start at zero and come back to the host. The first three go on past their capacities, so
/// that the host learns how much room the event needs.
struct Tally {
  std::int32_t hits;
  std::int32_t links;
  std::int32_t ntuplets;
  std::int32_t too_many_hit_triples;
  std::int32_t modules;
  std::int32_t good_tracks;
  std::int32_t rejected_tracks;  ///< that have been written
  std::int32_t vertex_tracks;
  std::int32_t vertices;
  std::int32_t first_track;  ///< in the batch's output
  std::int32_t first_vertex;
  std::array<std::int32_t, kMaxFeds * kFaultTypes> faults;
};

/// How much of the batch's output is in use. It starts at zero.
struct OutputSizes {
  std::int32_t tracks;
  std::int32_t vertices;
};

/// Hits are ranked within the eight columns of chips of each module.
inline constexpr int kHitBuckets = kModules * 8;

/// By word, unless noted.
struct PixelArrays {
  Span<std::int32_t> fed_start;  ///< by FED index
  Span<std::int32_t> words;
  Span<std::int32_t> address;  ///< see `PixelPlace`
  Span<std::uint16_t> charge;
  Span<std::int32_t> parent;  ///< in the tree of its cluster, whose root is its first pixel; negative if it has none
  Span<std::int32_t> hit;     ///< of a root; -1 if its cluster is dropped
  IndexSet by_address;
  Chains of_cluster;              ///< by root
  Span<std::int32_t> module_lit;  ///< by module
  Chains kept_roots;              ///< by bucket
  Span<std::int32_t> bucket_start;
  Span<Pixel> output;  ///< empty unless wanted; a charge of 0 marks a word without a pixel
};

struct SortedHit {
  RZ<float> at;
  std::int32_t hit;
};

/// By hit, unless noted.
struct HitArrays {
  Span<std::int32_t> root;  ///< in no order
  Span<SpacePoint<float>> points;
  Span<XY<float>> variances;
  Span<std::int32_t> bin_start;  ///< by layer and bin of azimuth, and then the total
  Span<std::int32_t> place_in_bin;
  Span<SortedHit> sorted;
  Span<SectorCounts> sector_counts;   ///< one
  Span<std::int64_t> sector_triples;  ///< by layer and sector
  Span<Hit> output;                   ///< empty unless wanted
};

/// Link i has two ends: 2 i is its inner doublet and 2 i + 1 its outer one. A doublet goes by one of its ends.
struct GraphArrays {
  Span<std::array<std::int32_t, 3>> links;  ///< their hits
  IndexSet ends_by_hits;
  Span<std::int32_t> doublet_of_end;
  Chains doublets_ending_at;  ///< by hit
  Chains links_leaving;       ///< by doublet
  Span<bool> dead;            ///< by doublet
  Span<std::int32_t> most_hits;

  PIXELTRACK_HD int inner_hit(int end) const { return links[end >> 1][end & 1]; }
  PIXELTRACK_HD int outer_hit(int end) const { return links[end >> 1][(end & 1) + 1]; }
};

/// By n-tuplet, unless noted.
struct TrackArrays {
  Span<Ntuplet> ntuplets;
  Span<TrackFit<float>> fits;
  Span<bool> fitted;
  Span<Quality> quality;
  Span<std::int32_t> best_of_doublet;  ///< a track plus one, or zero
  Span<std::int32_t> best_of_hit;
  Span<std::int32_t> most_hits_of_hit;
  Chains good_by_first_hit;
  Span<std::int32_t> first_hit_start;
};

/// By track that may join a vertex, in order of z.
struct VertexArrays {
  Span<VertexTrack> unsorted;
  Span<VertexTrack> tracks;
  Span<std::int32_t> density;
  Span<std::int32_t> parent;
  Span<std::int32_t> root;
  Span<std::int32_t> cluster_start;  ///< by root
  Span<VertexTrack> by_cluster;
  Span<FittedVertex> found;
};

/// One event's share of the batch's memory. Once it has outgrown a capacity, the later kernels find nothing to do.
struct EventView {
  BeamSpot beam_spot;
  bool wants_rejected;
  Tally* tally;
  PixelArrays pixels;
  HitArrays hits;
  GraphArrays graph;
  TrackArrays tracks;
  VertexArrays vertices;

  PIXELTRACK_HD int word_count() const { return pixels.words.size; }
  PIXELTRACK_HD int hit_count() const { return tally->hits <= hits.points.size ? tally->hits : 0; }
  PIXELTRACK_HD int link_count() const { return tally->links <= graph.links.size ? tally->links : 0; }
  PIXELTRACK_HD int ntuplet_count() const { return tally->ntuplets <= tracks.ntuplets.size ? tally->ntuplets : 0; }
};

/// What a kernel goes through in each event. The host sizes the launch by the capacity for those.
enum class Items : std::uint8_t { kEvents, kWords, kListedPixels, kHits, kLinks, kNtuplets };
inline constexpr int kKindsOfItems = 6;

/// The argument of every kernel.
struct Batch {
  const Constants* constants;
  Span<EventView> events;
  OutputSizes* output_sizes;
  Span<Track> tracks;  ///< of each event the good ones in order, and then any rejected ones in none
  Span<Vertex> vertices;
};

}  // namespace pixeltrack::kernels
