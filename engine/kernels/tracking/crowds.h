// The fishbone at hits where very many doublets end, as around a noisy patch. It takes those doublets, and marks the
// ones that die. The `cpu` back end uses it too.
//
// Comparing all pairs would take quadratic time. So the doublets of each such hit are sorted into cells by their polar
// angle. The cells are wide enough that parallel doublets lie in the same cell or in neighbouring cells, and only those
// are compared.
#pragma once

#include <cstdint>

#include "engine/kernels/arrays.h"
#include "engine/physics/link_cuts.h"

namespace pixeltrack::kernels {

/// A cheap stand-in for the polar angle, from 0 along the beam to 1 across it. It is the same for opposite directions,
/// and changes no faster than the angle.
PIXELTRACK_HD float pseudo_angle(const Bone<float>& bone) {
  const float across = sqrt(square(bone.x) + square(bone.y));
  const float sum = across + abs(bone.z);
  return sum > 0 ? across / sum : 0;
}

/// The most cells that `pseudo_angle` can be cut into, if none is to be narrower than the angle of parallel doublets.
PIXELTRACK_HD int most_fishbone_cells(const LinkSettings& settings) {
  constexpr float kRounding = 2e-6F;  // of the squared cosine in `are_parallel`
  const float sine = sqrt(max(1 - settings.fishbone_cos2, 0.F) + kRounding);
  const float angle = sine * (1 + square(sine));  // at least the arcsine
  return max(truncate(0.99F / angle), 1);
}

/// Sets `dead` for the first `count` of `arrays.doublets`, which are all those that end at crowded hits. If the
/// fishbone merges hits, it sets their `extra_hit` too.
///
/// `graph` has `outer_hit` and `rib`, which take a doublet. The comparisons to be made are first added to `pairs`.
/// If that then exceeds `most_pairs`, every one of these doublets dies without them.
template <class Graph>
PIXELTRACK_HD void kill_in_crowds(const Team auto& team, const Graph& graph, const CrowdArrays& arrays, int count,
                                  int hits, const LinkSettings& settings, std::int64_t most_pairs, std::int64_t& pairs,
                                  const Span<bool>& dead, const Span<std::int32_t>& extra_hit) {
  const Span<std::int32_t> first_cell = arrays.first_cell;
  const Span<std::int32_t> cell_start = arrays.cell_start;
  // A hit gets no more cells than it has doublets, which bounds the memory.
  const int most_cells = most_fishbone_cells(settings);
  team.for_each(hits + 1, [&](int hit) PIXELTRACK_LAMBDA { first_cell[hit] = 0; });
  team.for_each(count,
                [&](int i) PIXELTRACK_LAMBDA { team.atomics.add(first_cell[graph.outer_hit(arrays.doublets[i])], 1); });
  team.for_each(hits, [&](int hit) PIXELTRACK_LAMBDA { first_cell[hit] = min(first_cell[hit], most_cells); });
  const int cells = team.scan(first_cell.data, hits + 1);

  team.for_each(cells + 1, [&](int cell) PIXELTRACK_LAMBDA { cell_start[cell] = 0; });
  team.for_each(count, [&](int i) PIXELTRACK_LAMBDA {
    const int doublet = arrays.doublets[i];
    const int hit = graph.outer_hit(doublet);
    const int own_cells = first_cell[hit + 1] - first_cell[hit];
    const float along = pseudo_angle(graph.rib(doublet).bone) * to_real(own_cells);
    const int cell = first_cell[hit] + truncate(min(along, to_real(own_cells - 1)));
    arrays.places[i] = {cell, team.atomics.add(cell_start[cell], 1)};
  });
  team.scan(cell_start.data, cells + 1);

  struct Rivals {
    int begin;
    int end;
  };
  const auto rivals_of = [&](int i) PIXELTRACK_LAMBDA {
    const int hit = graph.outer_hit(arrays.doublets[i]);
    const int cell = arrays.places[i].cell;
    return Rivals{cell_start[max(cell - 1, first_cell[hit])], cell_start[min(cell + 2, first_cell[hit + 1])]};
  };
  const auto place_of = [&](int i)
                            PIXELTRACK_LAMBDA { return cell_start[arrays.places[i].cell] + arrays.places[i].rank; };
  team.for_each(count, [&](int i) PIXELTRACK_LAMBDA {
    arrays.by_cell[place_of(i)] = graph.rib(arrays.doublets[i]);
    const Rivals rivals = rivals_of(i);
    team.atomics.add(pairs, std::int64_t{rivals.end - rivals.begin});
  });

  const bool too_many = pairs > most_pairs;
  team.for_each(count, [&](int i) PIXELTRACK_LAMBDA {
    const Rib own = arrays.by_cell[place_of(i)];
    const Rivals rivals = rivals_of(i);
    bool dies = too_many;
    for (int j = rivals.begin; j < rivals.end && !dies; ++j) dies = own.is_killed_by(arrays.by_cell[j], settings);
    dead[arrays.doublets[i]] = dies;
    if (!settings.fishbone_merges) return;
    ExtraHit extra;
    for (int j = rivals.begin; j < rivals.end && !dies; ++j) extra.consider(own, arrays.by_cell[j], settings);
    extra_hit[arrays.doublets[i]] = extra.hit;
  });
}

}  // namespace pixeltrack::kernels
