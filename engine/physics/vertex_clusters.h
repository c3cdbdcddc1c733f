// Clustering tracks in z. Each method makes a forest of tracks; a tree whose root is dense enough becomes a vertex.
//
// Tracks are taken in order of z, and at equal z in the order of the result. That fixes every sum and every tie.
#pragma once

#include <cstdint>

#include "engine/model/reconstruction_settings.h"
#include "engine/physics/numbers.h"
#include "pixeltrack/result.h"

namespace pixeltrack {

struct alignas(16) VertexTrack {
  float z;
  float variance;
  float pt2;
  std::int32_t track;  ///< its place in the result
};

PIXELTRACK_HD bool can_join_vertex(const Track& track, const VertexSettings& settings) {
  return track.quality == Quality::kGood && track.hit_count >= settings.min_hits && track.pt() >= settings.min_pt &&
         track.variance(4) > 0;
}

PIXELTRACK_HD VertexTrack make_vertex_track(const Track& track, std::int32_t index) {
  return {track.zip, track.variance(4), square(track.pt()), index};
}

PIXELTRACK_HD bool comes_before(const VertexTrack& a, const VertexTrack& b) {
  return a.z < b.z || (a.z == b.z && a.track < b.track);
}

/// When two tracks count as close.
struct Closeness {
  float max_distance;
  float max_chi2;

  PIXELTRACK_HD bool reaches(float distance) const { return distance <= max_distance; }
  /// For tracks that are in reach.
  PIXELTRACK_HD bool accepts(float distance, float variance, float other_variance) const {
    return square(distance) <= max_chi2 * (variance + other_variance);
  }
};

/// Of neighbours, which count for density and connect cores. DBSCAN ignores their errors.
PIXELTRACK_HD Closeness neighbourhood(const VertexSettings& settings) {
  return {settings.max_distance,
          settings.method == VertexMethod::kDbscan ? __builtin_inff() : settings.max_distance_chi2};
}

/// A track that is measured too poorly has density 0.
PIXELTRACK_HD std::int32_t density_of(std::int32_t neighbours, float variance, const VertexSettings& settings) {
  return variance > square(settings.max_seed_sigma) ? 0 : neighbours;
}

PIXELTRACK_HD bool is_core(std::int32_t density, const VertexSettings& settings) {
  return density >= settings.min_density;
}

/// The nearest track that is close to track `i` and `eligible`, or `i` itself if there is none.
template <class Eligible>
PIXELTRACK_HD int find_nearest(const VertexTrack* tracks, int count, int i, const VertexSettings& settings,
                               Eligible eligible) {
  const Closeness close = {settings.max_distance, settings.max_distance_chi2};
  const VertexTrack& own = tracks[i];
  int found = i;
  float nearest = __FLT_MAX__;
  for (int step = -1; step <= 1; step += 2) {
    for (int j = i + step; j >= 0 && j < count; j += step) {
      const float distance = abs(tracks[j].z - own.z);
      // At equal distance the earlier track wins.
      if (!close.reaches(distance) || distance > nearest || (distance == nearest && step > 0)) break;
      if (eligible(j) && close.accepts(distance, own.variance, tracks[j].variance)) {
        found = j;
        nearest = distance;
      }
    }
  }
  return found;
}

/// Whether the trees that `find_parent` makes are yet to be joined, by `for_each_core_above`.
PIXELTRACK_HD bool joins_cores(const VertexSettings& settings) {
  return settings.method != VertexMethod::kDensity;
}

/// `i` itself for a root.
PIXELTRACK_HD int find_parent(const VertexTrack* tracks, const std::int32_t* density, int count, int i,
                              const VertexSettings& settings) {
  if (joins_cores(settings)) {
    const auto core = [&](int j) PIXELTRACK_LAMBDA { return is_core(density[j], settings); };
    return core(i) ? i : find_nearest(tracks, count, i, settings, core);
  }
  return find_nearest(tracks, count, i, settings, [&](int j) PIXELTRACK_LAMBDA {
    return density[j] > density[i] || (density[j] == density[i] && tracks[j].z < tracks[i].z);
  });
}

/// If track `i` is a core, calls `join` with enough of the cores above it to connect it to all that are its neighbours.
template <class Join>
PIXELTRACK_HD void for_each_core_above(const VertexTrack* tracks, const std::int32_t* density, int count, int i,
                                       const VertexSettings& settings, Join join) {
  if (!is_core(density[i], settings)) return;
  const Closeness neighbours = neighbourhood(settings);
  const VertexTrack own = tracks[i];
  for (int j = i + 1; j < count && neighbours.reaches(tracks[j].z - own.z); ++j) {
    if (!is_core(density[j], settings) || !neighbours.accepts(tracks[j].z - own.z, own.variance, tracks[j].variance))
      continue;
    join(j);
    // The remaining neighbours are nearer to j, so with no smaller an error it has them all too.
    if (tracks[j].variance >= own.variance) return;
  }
}

}  // namespace pixeltrack
