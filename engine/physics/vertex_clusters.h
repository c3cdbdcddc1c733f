// Groups tracks into vertices by their z at the beam. It takes the tracks in order of z, and gives each a parent: a
// nearby track of the same vertex, or itself. The parents form trees, and a tree becomes a vertex if its root has
// enough neighbours. The methods are density-peak clustering, DBSCAN, and a DBSCAN that heeds the tracks' errors.
//
// Tracks of equal z keep the order of the result. That fixes every sum and every tie.
#pragma once

#include <cstdint>

#include "engine/model/reconstruction_settings.h"
#include "engine/physics/ntuplet.h"
#include "pixeltrack/result.h"

namespace pixeltrack {

struct alignas(16) VertexTrack {
  float z;
  float variance;
  float pt2;           ///< what it adds to that of its vertex
  std::int32_t track;  ///< its place in the result
};

/// Extra hits do not count towards `min_hits`, so a preset that merges hits must have filled in `Track::layers`.
PIXELTRACK_HD bool can_join_vertex(const Track& track, const MethodSettings& settings) {
  const int hits = settings.links.fishbone_merges ? count_layers(track.layers) : track.hit_count;
  return track.quality == Quality::kGood && hits >= settings.vertices.min_hits &&
         track.pt() >= settings.vertices.min_pt && track.variance(4) > 0;
}

PIXELTRACK_HD VertexTrack make_vertex_track(const Track& track, std::int32_t index, const VertexSettings& settings) {
  // A limit that is left open has no effect, even on a value above `kNoLimit`.
  const float pt = settings.rank_max_pt < kNoLimit ? min(track.pt(), settings.rank_max_pt) : track.pt();
  const bool counts = track.pt() >= settings.rank_min_pt && min(track.chi2, kNoLimit) <= settings.rank_max_chi2;
  return {track.zip, track.variance(4), counts ? square(pt) : 0, index};
}

PIXELTRACK_HD bool comes_before(const VertexTrack& a, const VertexTrack& b) {
  return a.z < b.z || (a.z == b.z && a.track < b.track);
}

/// Two tracks are close if they are within reach in z, and their distance is also small against their errors.
struct Closeness {
  float max_distance;
  float max_chi2;

  template <class Real>
  PIXELTRACK_HD Mask<Real> reaches(Real distance) const {
    return distance <= max_distance;
  }
  /// For tracks that are in reach.
  template <class Real>
  PIXELTRACK_HD Mask<Real> accepts(Real distance, Real variance, Real other_variance) const {
    return square(distance) <= max_chi2 * (variance + other_variance);
  }
};

/// How close two tracks must be to count as neighbours. DBSCAN ignores the tracks' errors here.
PIXELTRACK_HD Closeness neighbourhood(const VertexSettings& settings) {
  return {settings.max_distance,
          settings.method == VertexMethod::kDbscan ? __builtin_inff() : settings.max_distance_chi2};
}

/// A track's density is its number of neighbours, or 0 if its z is measured too poorly to start a vertex.
template <class Real>
PIXELTRACK_HD IntOf<Real> density_of(IntOf<Real> neighbours, Real variance, const VertexSettings& settings) {
  return select(variance > square(settings.max_seed_sigma), IntOf<Real>(0), neighbours);
}

/// At equal density, the track at lower z counts as the denser one.
template <class Real>
PIXELTRACK_HD Mask<Real> is_denser(IntOf<Real> density, Real z, IntOf<Real> other_density, Real other_z) {
  return density > other_density || (density == other_density && z < other_z);
}

/// A core is a track that has enough neighbours to be the root of a vertex.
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

/// The parent of track `i`, or `i` itself if it is a root. With the density method, the parent is the nearest denser
/// track. With the other methods each core is a root at first, and any other track takes the nearest core.
PIXELTRACK_HD int find_parent(const VertexTrack* tracks, const std::int32_t* density, int count, int i,
                              const VertexSettings& settings) {
  if (joins_cores(settings)) {
    const auto core = [&](int j) PIXELTRACK_LAMBDA { return is_core(density[j], settings); };
    return core(i) ? i : find_nearest(tracks, count, i, settings, core);
  }
  return find_nearest(tracks, count, i, settings, [&](int j) PIXELTRACK_LAMBDA {
    return is_denser(density[j], tracks[j].z, density[i], tracks[i].z);
  });
}

/// If track `i` is a core, calls `join` with the neighbouring cores of higher z. It leaves out those that will be
/// connected through another core anyway.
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
    // The remaining neighbours of i are nearer to j. If the error of j is at least as large, they are its neighbours
    // too.
    if (tracks[j].variance >= own.variance) return;
  }
}

}  // namespace pixeltrack
