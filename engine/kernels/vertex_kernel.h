// Vertices, with one team per event. It has only hundreds of tracks, so each finds its rank by counting.
#pragma once

#include "engine/kernels/hit_kernels.h"

namespace pixeltrack::kernels {

struct FindVertices : ForEachEvent {
  static constexpr const char* kName = "find_vertices";

  static PIXELTRACK_HD void run_team(const Team auto& team, const Batch& batch, const EventView& event) {
    const VertexSettings& settings = batch.constants->settings.vertices;
    const int count = event.tally->vertex_tracks;
    find_trees(team, event.vertices, count, settings);
    fit_trees(team, event, count, settings);
    team.for_each(1, [&](int) PIXELTRACK_LAMBDA {
      event.tally->first_vertex = team.atomics.add(batch.output_sizes->vertices, event.tally->vertices);
    });
    write_vertices(team, batch, event);
  }

  static PIXELTRACK_HD void find_trees(const Team auto& team, const VertexArrays& arrays, int count,
                                       const VertexSettings& settings) {
    const Span<VertexTrack> tracks = arrays.tracks;
    team.for_each(count, [&](int i) PIXELTRACK_LAMBDA {
      const VertexTrack own = arrays.unsorted[i];
      int rank = 0;
      for (int j = 0; j < count; ++j) rank += comes_before(arrays.unsorted[j], own) ? 1 : 0;
      tracks[rank] = own;
      arrays.cluster_start[i] = 0;
    });
    team.for_each(count, [&](int i) PIXELTRACK_LAMBDA {
      const Closeness closeness = neighbourhood(settings);
      int neighbours = 0;
      for (int step = -1; step <= 1; step += 2) {
        for (int j = i + step; j >= 0 && j < count; j += step) {
          const float distance = abs(tracks[j].z - tracks[i].z);
          if (!closeness.reaches(distance)) break;
          neighbours += closeness.accepts(distance, tracks[i].variance, tracks[j].variance) ? 1 : 0;
        }
      }
      arrays.density[i] = density_of(neighbours, tracks[i].variance, settings);
    });
    team.for_each(count, [&](int i) PIXELTRACK_LAMBDA {
      arrays.parent[i] = find_parent(tracks.data, arrays.density.data, count, i, settings);
    });
    if (joins_cores(settings)) {
      team.for_each(count, [&](int i) PIXELTRACK_LAMBDA {
        for_each_core_above(tracks.data, arrays.density.data, count, i, settings,
                            [&](int j) PIXELTRACK_LAMBDA { join_trees(team.atomics, arrays.parent, i, j); });
      });
    }
    team.for_each(count, [&](int i) PIXELTRACK_LAMBDA {
      int root = i;
      while (arrays.parent[root] != root) root = arrays.parent[root];
      arrays.root[i] = root;
      team.atomics.add(arrays.cluster_start[root], 1);
    });
  }

  static PIXELTRACK_HD void fit_trees(const Team auto& team, const EventView& event, int count,
                                      const VertexSettings& settings) {
    const VertexArrays& arrays = event.vertices;
    team.scan(arrays.cluster_start.data, count);
    team.for_each(count, [&](int i) PIXELTRACK_LAMBDA {
      int place = arrays.cluster_start[arrays.root[i]];
      for (int j = 0; j < i; ++j) place += arrays.root[j] == arrays.root[i] ? 1 : 0;
      arrays.by_cluster[place] = arrays.tracks[i];
    });
    team.for_each(count, [&](int root) PIXELTRACK_LAMBDA {
      if (arrays.root[root] != root || !is_core(arrays.density[root], settings)) return;
      const int begin = arrays.cluster_start[root];
      const int end = root + 1 < count ? arrays.cluster_start[root + 1] : count;
      fit_cluster(arrays.by_cluster.data, begin, end, settings, [&](const FittedVertex& vertex) PIXELTRACK_LAMBDA {
        arrays.found[team.atomics.add(event.tally->vertices, 1)] = vertex;
      });
    });
  }

  static PIXELTRACK_HD void write_vertices(const Team auto& team, const Batch& batch, const EventView& event) {
    const VertexArrays& arrays = event.vertices;
    const Tally& tally = *event.tally;
    team.for_each(tally.vertices, [&](int i) PIXELTRACK_LAMBDA {
      const FittedVertex own = arrays.found[i];
      int rank = 0;
      for (int j = 0; j < tally.vertices; ++j)
        rank += comes_before(arrays.found[j], own, arrays.by_cluster.data) ? 1 : 0;
      batch.vertices[tally.first_vertex + rank] = own.vertex;
      for (int t = 0; t <= own.vertex.ndof; ++t) {
        batch.tracks[tally.first_track + arrays.by_cluster[own.first_track + t].track].vertex = rank;
      }
    });
  }
};

}  // namespace pixeltrack::kernels
