// The vertex fit. It takes one cluster of tracks in order of z, and gives up to two vertices. A vertex is the weighted
// mean of its tracks' z. One that fits badly may be two collisions, and is split by k-means with k = 2.
#pragma once

#include <cstdint>

#include "engine/physics/vertex_clusters.h"

namespace pixeltrack {

/// A sum whose terms must be added in their order. Intel's OpenCL runtime for CPUs would otherwise spread such a loop
/// over SIMD lanes, even with fast maths off, and so change the last bits.
#ifdef __SYCL_DEVICE_ONLY__
using OrderedSum = volatile float;
#else
using OrderedSum = float;
#endif

struct WeightedMean {
  float z;
  float weight;
};

PIXELTRACK_HD WeightedMean weighted_mean(const VertexTrack* tracks, int count) {
  OrderedSum sum = 0;
  OrderedSum weight = 0;
  for (int i = 0; i < count; ++i) {
    const float w = 1.F / tracks[i].variance;
    sum = sum + w * tracks[i].z;
    weight = weight + w;
  }
  return {sum / weight, weight};
}

/// Takes the mean of all the tracks, and then drops those whose chi2 against it is above `max_chi2`. The tracks that
/// stay are moved to the front. Their number is `ndof` + 1, which may be 0.
///
/// CMS scales the mean's variance by chi2 / ndof. That is too little for few tracks, whose chi2 is often small by
/// chance, and for two collisions in one vertex, whose bias more tracks do not average away. If the smaller collision
/// has a share f of the weight, the squared bias is the mean's variance times (chi2 - ndof) f / (1 - f). A
/// `merge_allowance` above 0 stands for that f / (1 - f), and replaces CMS's rule.
PIXELTRACK_HD Vertex fit_vertex(VertexTrack* tracks, int count, float max_chi2, const VertexSettings& settings) {
  const WeightedMean mean = weighted_mean(tracks, count);
  Vertex vertex = {.z = mean.z, .weight = mean.weight, .ndof = -1};
  for (int i = 0; i < count; ++i) {
    const float chi2 = square(mean.z - tracks[i].z) / tracks[i].variance;
    if (!(chi2 <= max_chi2)) continue;
    vertex.chi2 += chi2;
    vertex.pt2 += tracks[i].pt2;
    tracks[++vertex.ndof] = tracks[i];
  }
  if (settings.merge_allowance > 0) {
    vertex.weight /= 1 + settings.merge_allowance * max(vertex.chi2 - to_real(vertex.ndof), 0.F);
  } else if (vertex.ndof > 0 && vertex.chi2 > 0) {
    vertex.weight *= to_real(vertex.ndof) / vertex.chi2;
  }
  return vertex;
}

/// If the vertex is better described as two, returns how many of its tracks belong to the one of lower z. Otherwise 0.
PIXELTRACK_HD int split_vertex(const Vertex& vertex, const VertexTrack* tracks, const VertexSettings& settings) {
  if (vertex.ndof < settings.split_min_ndof || vertex.chi2 < settings.split_chi2_per_ndof * to_real(vertex.ndof)) {
    return 0;
  }
  const int count = vertex.ndof + 1;
  int below = 0;
  while (below < count && tracks[below].z < vertex.z) ++below;
  for (int round = 0; below > 0 && below < count; ++round) {
    const WeightedMean low = weighted_mean(tracks, below);
    const WeightedMean high = weighted_mean(tracks + below, count - below);
    int nearer_low = 0;
    for (int i = 0; i < count; ++i) nearer_low += abs(tracks[i].z - low.z) < abs(tracks[i].z - high.z) ? 1 : 0;
    if (nearer_low == below || round == settings.split_rounds) {
      const float separation = square(high.z - low.z) / (1.F / low.weight + 1.F / high.weight);
      return separation >= settings.split_min_separation ? below : 0;
    }
    below = nearer_low;
  }
  return 0;
}

struct FittedVertex {
  Vertex vertex;
  std::int32_t first_track = 0;  ///< the place of its first track in the array, where its other tracks follow
};

/// Turns the cluster of tracks from `begin` to `end` into at most two vertices, and calls `found` with each.
template <class Found>
PIXELTRACK_HD void fit_cluster(VertexTrack* tracks, int begin, int end, const VertexSettings& settings, Found found) {
  const Vertex whole = fit_vertex(tracks + begin, end - begin, settings.first_fit_chi2, settings);
  if (!settings.refits) {
    if (whole.ndof + 1 >= settings.min_tracks) found(FittedVertex{whole, begin});
    return;
  }
  const int below = split_vertex(whole, tracks + begin, settings);
  for (int part = below > 0 ? 0 : 1; part < 2; ++part) {
    const int first = part == 0 ? begin : begin + below;
    const Vertex vertex =
        fit_vertex(tracks + first, part == 0 ? below : whole.ndof + 1 - below, settings.final_fit_chi2, settings);
    if (vertex.ndof + 1 >= settings.min_tracks) found(FittedVertex{vertex, first});
  }
}

/// The order of vertices in a result.
PIXELTRACK_HD bool comes_before(const FittedVertex& a, const FittedVertex& b, const VertexTrack* tracks) {
  return a.vertex.pt2 > b.vertex.pt2 ||
         (a.vertex.pt2 == b.vertex.pt2 && comes_before(tracks[a.first_track], tracks[b.first_track]));
}

}  // namespace pixeltrack
