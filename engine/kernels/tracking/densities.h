// Counts each track's neighbours in z where thousands of tracks share a vertex. It takes the tracks in order of z, and
// gives their densities. The `cpu` back end uses it too.
//
// Testing all pairs would take quadratic time. So the tracks are divided into classes of similar variance, each in
// order of z. Seen from one track, a class has a near range whose tracks are all neighbours, and a far range with none.
// Bisection finds the ends of both. Only the few tracks in between are tested one by one, and the count is exact.
#pragma once

#include <cstdint>

#include "engine/kernels/sort.h"
#include "engine/physics/vertex_clusters.h"

namespace pixeltrack::kernels {

/// If the average track has at most this many others in reach, testing all pairs is as quick.
inline constexpr int kMostUncrowdedTracks = 512;

/// How many tracks are within `vertices.max_distance` of track `i`, itself included. The sum over all tracks counts
/// towards `limits.vertex_pairs`, and bounds the work of every step that clusters them.
PIXELTRACK_HD int count_tracks_in_reach(const Span<VertexTrack>& tracks, int count, int i,
                                        const VertexSettings& settings) {
  const Closeness closeness = neighbourhood(settings);
  const float z = tracks[i].z;
  const int begin = bisect(0, i, [&](int j) PIXELTRACK_LAMBDA { return !closeness.reaches(z - tracks[j].z); });
  const int end = bisect(i + 1, count, [&](int j) PIXELTRACK_LAMBDA { return closeness.reaches(tracks[j].z - z); });
  return end - begin;
}

PIXELTRACK_HD bool are_crowded(std::int64_t pairs_in_reach, int count) {
  return pairs_in_reach > std::int64_t{kMostUncrowdedTracks} * count;
}

/// Tracks of similar variance, in order of z.
struct VarianceClass {
  const VertexTrack* tracks;
  int count;
  float least_variance;
  float most_variance;

  /// If `own` is in the class, it counts itself.
  PIXELTRACK_HD int count_neighbours(const VertexTrack& own, const Closeness& closeness) const {
    // Bisection needs this test to be monotonic in the variance and the distance. It is, since rounding keeps order.
    const auto is_close = [&](int j, float variance) PIXELTRACK_LAMBDA {
      const float distance = abs(tracks[j].z - own.z);
      return closeness.reaches(distance) && closeness.accepts(distance, own.variance, variance);
    };
    const int middle = bisect(0, count, [&](int j) PIXELTRACK_LAMBDA { return tracks[j].z < own.z; });
    const int begin = bisect(0, middle, [&](int j) PIXELTRACK_LAMBDA { return !is_close(j, most_variance); });
    const int sure_begin = bisect(begin, middle, [&](int j) PIXELTRACK_LAMBDA { return !is_close(j, least_variance); });
    const int end = bisect(middle, count, [&](int j) PIXELTRACK_LAMBDA { return is_close(j, most_variance); });
    const int sure_end = bisect(middle, end, [&](int j) PIXELTRACK_LAMBDA { return is_close(j, least_variance); });
    int neighbours = sure_end - sure_begin;
    for (int j = begin; j < sure_begin; ++j) neighbours += is_close(j, tracks[j].variance) ? 1 : 0;
    for (int j = sure_end; j < end; ++j) neighbours += is_close(j, tracks[j].variance) ? 1 : 0;
    return neighbours;
  }
};

/// Working memory, by track.
struct DensityArrays {
  Span<VertexTrack> by_class;
  Span<std::int32_t> order;
  Span<std::int32_t> spare_order;
  Span<std::int32_t> by_variance;
  Span<std::int32_t> class_of;
};

/// `tracks` are in order of z.
PIXELTRACK_HD void find_crowded_densities(const Team auto& team, const Span<VertexTrack>& tracks, int count,
                                          const VertexSettings& settings, const DensityArrays& arrays,
                                          const Span<std::int32_t>& density) {
  // More classes mean more bisections and fewer single tests. This size balances the two.
  const int class_size = 8 * truncate(sqrt(to_real(count)));
  const auto sort_tracks = [&](auto key_of) PIXELTRACK_LAMBDA {
    team.for_each(count, [&](int i) PIXELTRACK_LAMBDA { arrays.order[i] = i; });
    return sort(team, arrays.order, arrays.spare_order, count, [&](int a, int b) PIXELTRACK_LAMBDA {
      return key_of(a) < key_of(b) || (key_of(a) == key_of(b) && a < b);
    });
  };
  const Span<std::int32_t> by_variance = sort_tracks([&](int i) PIXELTRACK_LAMBDA { return tracks[i].variance; });
  team.for_each(count, [&](int rank) PIXELTRACK_LAMBDA {
    arrays.by_variance[rank] = by_variance[rank];
    arrays.class_of[by_variance[rank]] = rank / class_size;
  });
  const Span<std::int32_t> by_class = sort_tracks([&](int i) PIXELTRACK_LAMBDA { return arrays.class_of[i]; });
  team.for_each(count, [&](int i) PIXELTRACK_LAMBDA { arrays.by_class[i] = tracks[by_class[i]]; });

  const Closeness closeness = neighbourhood(settings);
  team.for_each(count, [&](int i) PIXELTRACK_LAMBDA {
    const VertexTrack own = tracks[i];
    int neighbours = closeness.accepts(0.F, own.variance, own.variance) ? -1 : 0;
    for (int first = 0; first < count; first += class_size) {
      const int size = min(class_size, count - first);
      const VarianceClass others = {&arrays.by_class[first], size, tracks[arrays.by_variance[first]].variance,
                                    tracks[arrays.by_variance[first + size - 1]].variance};
      neighbours += others.count_neighbours(own, closeness);
    }
    density[i] = density_of(neighbours, own.variance, settings);
  });
}

}  // namespace pixeltrack::kernels
