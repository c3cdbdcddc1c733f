// The vertex finder. It takes the tracks that `WriteTracks` has listed, writes the result's vertices, and gives each
// track the number of its vertex. One team does a whole event. `engine/physics/vertex_clusters.h` has the method.
#pragma once

#include "engine/kernels/forest.h"
#include "engine/kernels/kinds.h"
#include "engine/kernels/tracking/densities.h"

namespace pixeltrack::kernels {

/// The steps of `FindVertices`.
class VertexFinder {
 public:
  PIXELTRACK_HD VertexFinder(const Batch& batch, const EventView& event)
      : batch_(batch),
        settings_(batch.constants->settings.vertices),
        tally_(*event.tally),
        arrays_(event.vertices),
        count_(event.tally->vertex_tracks) {}

  PIXELTRACK_HD void run(const Team auto& team) {
    tracks_ = sort(team, arrays_.tracks, arrays_.spare_tracks, count_,
                   [](const VertexTrack& a, const VertexTrack& b) PIXELTRACK_LAMBDA { return comes_before(a, b); });
    spare_ = tracks_.data == arrays_.tracks.data ? arrays_.spare_tracks : arrays_.tracks;
    team.for_each(count_, [&](int i) PIXELTRACK_LAMBDA {
      team.atomics.add(tally_.vertex_pairs, std::int64_t{count_tracks_in_reach(tracks_, count_, i, settings_)});
    });
    if (tally_.vertex_pairs > batch_.constants->limits.vertex_pairs) return;
    find_densities(team);
    find_trees(team);
    fit_trees(team);
    write_vertices(team);
  }

 private:
  PIXELTRACK_HD void find_densities(const Team auto& team) const {
    if (are_crowded(tally_.vertex_pairs, count_)) {
      const DensityArrays memory = {spare_, arrays_.order, arrays_.spare_order, arrays_.parent, arrays_.root};
      return find_crowded_densities(team, tracks_, count_, settings_, memory, arrays_.density);
    }
    const Closeness closeness = neighbourhood(settings_);
    team.for_each(count_, [&](int i) PIXELTRACK_LAMBDA {
      const VertexTrack own = tracks_[i];
      int neighbours = 0;
      for (int step = -1; step <= 1; step += 2) {
        for (int j = i + step; j >= 0 && j < count_; j += step) {
          const VertexTrack other = tracks_[j];
          const float distance = abs(other.z - own.z);
          if (!closeness.reaches(distance)) break;
          neighbours += closeness.accepts(distance, own.variance, other.variance) ? 1 : 0;
        }
      }
      arrays_.density[i] = density_of(neighbours, own.variance, settings_);
    });
  }

  PIXELTRACK_HD void find_trees(const Team auto& team) const {
    const std::int32_t* const density = arrays_.density.data;
    team.for_each(count_, [&](int i) PIXELTRACK_LAMBDA {
      arrays_.parent[i] = find_parent(tracks_.data, density, count_, i, settings_);
    });
    if (joins_cores(settings_)) {
      team.for_each(count_, [&](int i) PIXELTRACK_LAMBDA {
        for_each_core_above(tracks_.data, density, count_, i, settings_,
                            [&](int j) PIXELTRACK_LAMBDA { join_trees(team.atomics, arrays_.parent, i, j); });
      });
    }
    team.for_each(count_, [&](int i) PIXELTRACK_LAMBDA {
      arrays_.root[i] = find_root(team.atomics, arrays_.parent, i);
      arrays_.order[i] = i;
    });
  }

  /// Copies the tracks to `spare_`, grouped by tree, and fits each tree whose root is a core.
  PIXELTRACK_HD void fit_trees(const Team auto& team) const {
    const Span<std::int32_t> root = arrays_.root;
    const Span<std::int32_t> order =
        sort(team, arrays_.order, arrays_.spare_order, count_,
             [&](int a, int b) PIXELTRACK_LAMBDA { return root[a] < root[b] || (root[a] == root[b] && a < b); });
    // The trees are listed, so that their fits run side by side in a few warps.
    const Span<std::int32_t> tree_start = arrays_.parent;
    team.for_each(count_, [&](int i) PIXELTRACK_LAMBDA {
      spare_[i] = tracks_[order[i]];
      const int tree = root[order[i]];
      const bool is_first = i == 0 || root[order[i - 1]] != tree;
      if (is_first && is_core(arrays_.density[tree], settings_)) tree_start[team.atomics.add(tally_.trees, 1)] = i;
    });
    team.for_each(tally_.trees, [&](int i) PIXELTRACK_LAMBDA {
      const int begin = tree_start[i];
      const int tree = root[order[begin]];
      const int end = bisect(begin, count_, [&](int j) PIXELTRACK_LAMBDA { return root[order[j]] == tree; });
      fit_cluster(spare_.data, begin, end, settings_, [&](const FittedVertex& vertex) PIXELTRACK_LAMBDA {
        arrays_.found[team.atomics.add(tally_.vertices, 1)] = vertex;
      });
    });
  }

  PIXELTRACK_HD void write_vertices(const Team auto& team) const {
    const int vertices = tally_.vertices;
    team.for_each(1, [&](int) PIXELTRACK_LAMBDA {
      tally_.first_vertex = team.atomics.add(batch_.output_sizes->vertices, vertices);
    });
    team.for_each(vertices, [&](int i) PIXELTRACK_LAMBDA { arrays_.order[i] = i; });
    const Span<std::int32_t> order = sort(
        team, arrays_.order, arrays_.spare_order, vertices,
        [&](int a, int b) PIXELTRACK_LAMBDA { return comes_before(arrays_.found[a], arrays_.found[b], spare_.data); });
    const Span<Track> output = batch_.tracks;
    const int first_track = tally_.first_track;
    team.for_each(vertices, [&](int rank) PIXELTRACK_LAMBDA {
      const FittedVertex own = arrays_.found[order[rank]];
      batch_.vertices[tally_.first_vertex + rank] = own.vertex;
      for (int t = 0; t <= own.vertex.ndof; ++t) output[first_track + spare_[own.first_track + t].track].vertex = rank;
    });
  }

  const Batch& batch_;
  VertexSettings settings_;
  Tally& tally_;
  VertexArrays arrays_;
  int count_;
  Span<VertexTrack> tracks_;  ///< in order of z
  Span<VertexTrack> spare_;
};

struct FindVertices : ForEachEvent {
  static constexpr const char* kName = "find_vertices";

  static PIXELTRACK_HD void run_team(const Team auto& team, const Batch& batch, const EventView& event) {
    VertexFinder(batch, event).run(team);
  }
};

}  // namespace pixeltrack::kernels
