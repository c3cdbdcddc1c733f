// What the kernels of one batch work on. Every pointer is to device memory.
#pragma once

#include <array>
#include <cstdint>

#include "engine/kernels/arrays.h"
#include "engine/model/track_columns.h"
#include "pixeltrack/event.h"

namespace pixeltrack::kernels {

struct ReadoutConstants;

/// One set of conditions with one preset, which all streams of a device share.
struct Constants {
  MethodSettings settings;
  Limits limits;
  const ReadoutConstants* readout;  ///< null if the detector takes no raw data
  Span<Aligned<ModuleRow<float>>> modules;
  CutTables cuts;
  Network network;
};

/// An event's counts, which start at zero and come back to the host.
struct Tally {
  // These are held against the limits. They go on past any capacity, so the host learns how much room an event needs.
  std::int64_t hit_triples;
  std::int64_t link_steps;
  std::int64_t links;
  std::int64_t fishbone_pairs;
  std::int64_t ntuplets;
  std::int64_t pick_up_candidates;
  std::int64_t track_pairs;
  std::int64_t vertex_pairs;
  std::int32_t hits;

  // These pass from one kernel to another.
  std::int64_t steps;      ///< taken from the n-tuplets' pool
  std::int32_t largest_z;  ///< the bits of a float without sign, which compare as an integer does
  std::int32_t searches;
  std::int32_t too_many_link_steps;
  std::int32_t crowded_doublets;
  std::int32_t open_paths;
  std::array<std::int32_t, kFitSizes> fits;
  std::int32_t ranked_tracks;
  std::int32_t vertex_tracks;
  std::int32_t trees;

  // These are of the result.
  std::int32_t modules;
  std::int32_t good_tracks;
  std::int32_t rejected_tracks;  ///< that have been written
  std::int32_t vertices;
  std::int32_t first_track;  ///< in the batch's output
  std::int32_t first_vertex;
  std::int32_t hits_on_tracks;  ///< only with `Batch::track_columns`
  std::array<std::int32_t, kMaxLayers> layer_hits;

  /// Nearly all of `PixelArrays::faults` is zero, so the host gets a list of the other counters, in no order.
  struct ListedFault {
    std::int32_t counter;  ///< an index into `PixelArrays::faults`
    std::int32_t count;
  };
  static constexpr int kListedFaults = 64;
  std::int32_t fault_kinds;  ///< the counters that are not zero; the list is incomplete if they are too many
  std::array<ListedFault, kListedFaults> faults;
};

/// How much of the batch's output is in use. It starts at zero.
struct OutputSizes {
  std::int32_t tracks;
  std::int32_t vertices;
  std::int32_t long_hits;
};

/// One event's share of the batch's memory. Once it has outgrown a capacity, the later kernels find nothing to do.
struct EventView {
  BeamSpot beam_spot;
  bool wants_rejected;
  bool wants_layers;
  bool stops_after_hits;
  Tally* tally;
  PixelArrays pixels;
  HitArrays hits;
  GraphArrays graph;
  CrowdArrays crowds;
  TrackArrays tracks;
  VertexArrays vertices;
  WalkArrays walk;
  CleaningArrays cleaning;
  GradingArrays grading;

  PIXELTRACK_HD int word_count() const { return pixels.words.size; }
  PIXELTRACK_HD int hit_count() const { return count_within(tally->hits, hits.points.size); }
  PIXELTRACK_HD int link_count() const { return count_within(tally->links, graph.links.size); }
  PIXELTRACK_HD int ntuplet_count() const { return count_within(tally->ntuplets, tracks.ntuplets.size); }

  static PIXELTRACK_HD int count_within(std::int64_t count, int capacity) {
    return count <= capacity ? static_cast<int>(count) : 0;
  }
};

/// What a kernel goes through in each event. The host sizes the launch by how many of those are likely.
enum class Items : std::uint8_t { kEvents, kWords, kListedPixels, kInputHits, kHits, kLinks, kNtuplets };
inline constexpr int kKindsOfItems = 7;

/// The argument of every kernel.
struct Batch {
  const Constants* constants;
  Span<EventView> events;
  OutputSizes* output_sizes;
  Span<Track> tracks;  ///< each event's good tracks in order, and then any rejected ones in no order
  Span<Vertex> vertices;
  Span<std::uint32_t> long_hits;  ///< as `Result::long_hits`, but for the whole batch, and with its tracks in no order
  /// Each event's `TrackColumns`, in the order of `tracks`. It is empty unless the host wants them.
  Span<std::int32_t> track_columns;

  PIXELTRACK_HD bool has_columns_for(int track_count) const {
    return track_count <= track_columns.size / TrackColumns::kWordsPerTrack;
  }
};

}  // namespace pixeltrack::kernels
