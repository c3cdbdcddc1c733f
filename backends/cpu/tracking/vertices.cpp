// Takes the result's tracks, and adds its vertices. `engine/physics/vertex_clusters.h` has the method that groups the
// tracks, and `vertex_fit.h` the fit.
#include "backends/cpu/tracking/vertices.h"

#include <algorithm>
#include <cstdint>
#include <utility>

#include "backends/cpu/tracking/kernel_steps.h"
#include "engine/kernels/forest.h"
#include "engine/kernels/tracking/densities.h"
#include "engine/physics/vertex_fit.h"
#include "engine/runtime/limits.h"

namespace pixeltrack::cpu {
namespace {

/// An integer that sorts as `z` does. -0 and 0 get the same key.
std::uint32_t sort_key(float z) {
  const std::int32_t word = to_bits(z + 0.F);
  return static_cast<std::uint32_t>(word ^ (word >> 31 | INT32_MIN));
}

/// The tracks that may join a vertex, in the order of `comes_before`. It uses a stable radix sort, since each
/// comparison of z in another sort would be a branch that cannot be predicted.
Array<VertexTrack> sort_by_z(Arena& arena, const std::vector<Track>& tracks, const MethodSettings& settings) {
  struct Entry {
    std::uint32_t key;
    int place;
  };
  constexpr int kDigits = 4;
  constexpr int kValues = 256;
  const auto digit = [](std::uint32_t key, int place) { return place * kValues + (key >> 8 * place & 0xFF); };
  Chosen joining(arena, static_cast<int>(tracks.size()));
  for (int i = 0; i < std::ssize(tracks); ++i) joining.add_if(can_join_vertex(tracks[i], settings), i);
  const int count = joining.array().size;
  const Array<VertexTrack> unsorted = arena.array<VertexTrack>(count);
  Array<Entry> entries = arena.array<Entry>(count);
  const Array<int> next = arena.zeros<int>(kDigits * kValues);
  for (int i = 0; i < count; ++i) {
    const int track = joining.array()[i];
    unsorted[i] = make_vertex_track(tracks[track], track, settings.vertices);
    entries[i] = {sort_key(unsorted[i].z), i};
    PIXELTRACK_UNROLL
    for (int place = 0; place < kDigits; ++place) ++next[digit(entries[i].key, place)];
  }
  Array<Entry> spare = arena.array<Entry>(count);
  PIXELTRACK_UNROLL
  for (int place = 0; place < kDigits; ++place) {
    running_sums({&next[digit(0, place)], kValues});
    for (const Entry entry : entries) spare[next[digit(entry.key, place)]++] = entry;
    std::swap(entries, spare);
  }
  const Array<VertexTrack> sorted = arena.array<VertexTrack>(count);
  for (int i = 0; i < count; ++i) sorted[i] = unsorted[entries[i].place];
  return sorted;
}

/// The sum of `count_tracks_in_reach`, in one sweep.
std::int64_t count_pairs_in_reach(Array<VertexTrack> tracks, const Closeness& closeness) {
  std::int64_t pairs = tracks.size;
  for (int i = 0, begin = 0; i < tracks.size; ++i) {
    while (begin < i && !closeness.reaches(tracks[i].z - tracks[begin].z)) ++begin;
    pairs += std::int64_t{2} * (i - begin);
  }
  return pairs;
}

/// Throws `TooBusy`.
Array<std::int32_t> find_densities(const Context& context, const VertexLoops& loops, Array<VertexTrack> tracks) {
  Arena& arena = context.scratch;
  Checkpoints& checkpoints = context.checkpoints;
  const VertexSettings& settings = context.tables.settings.vertices;
  const Closeness closeness = neighbourhood(settings);
  const Array<std::int32_t> density = arena.zeros<std::int32_t>(tracks.size);
  const std::int64_t pairs = count_pairs_in_reach(tracks, closeness);
  check_limit(Limit::kVertexPairs, pairs, context.tables.limits);
  if (kernels::are_crowded(pairs, tracks.size)) {
    const auto words = [&] { return new_span<std::int32_t>(arena, tracks.size); };
    kernels::find_crowded_densities(LoneTeam(checkpoints), as_span(tracks), tracks.size, settings,
                                    {new_span<VertexTrack>(arena, tracks.size), words(), words(), words(), words()},
                                    as_span(density));
  } else {
    loops.count_neighbours(context, tracks, density.data);
  }
  return density;
}

/// For each track, the track at the root of its tree; -1 if that tree is no vertex.
Array<int> find_roots(const Context& context, const VertexLoops& loops, Array<VertexTrack> tracks) {
  Arena& arena = context.scratch;
  Checkpoints& checkpoints = context.checkpoints;
  const VertexSettings& settings = context.tables.settings.vertices;
  const Array<std::int32_t> density = find_densities(context, loops, tracks);
  const Array<int> root = arena.array<int>(tracks.size);
  if (!joins_cores(settings)) {
    loops.find_denser_tracks(context, tracks, density.data, root.data);
  } else {
    for (int i = 0; i < tracks.size; ++i) {
      checkpoints.pass(tracks.size);
      root[i] = find_parent(tracks.data, density.data, tracks.size, i, settings);
    }
    for (int i = 0; i < tracks.size; ++i) {
      checkpoints.pass(tracks.size);
      for_each_core_above(tracks.data, density.data, tracks.size, i, settings,
                          [&](int j) { kernels::join_trees(kernels::HostAtomics(), as_span(root), i, j); });
    }
  }
  for (int& ancestor : root) {
    while (root[ancestor] != ancestor) ancestor = root[ancestor] = root[root[ancestor]];
  }
  for (int& top : root) top = is_core(density[top], settings) ? top : -1;
  return root;
}

}  // namespace

void find_vertices(const Context& context, const VertexLoops& loops, Result& result) {
  Arena& scratch = context.scratch;
  const Arena::Scope scope(scratch);
  const VertexSettings& settings = context.tables.settings.vertices;
  const Array<VertexTrack> tracks = sort_by_z(scratch, result.tracks, context.tables.settings);
  const Array<int> root = find_roots(context, loops, tracks);

  Array<int> next = scratch.zeros<int>(tracks.size);
  for (const int top : root) {
    if (top >= 0) ++next[top];
  }
  const Array<VertexTrack> by_cluster = scratch.array<VertexTrack>(running_sums(next));
  for (int i = 0; i < tracks.size; ++i) {
    if (root[i] >= 0) by_cluster[next[root[i]]++] = tracks[i];
  }

  Array<FittedVertex> found = scratch.array<FittedVertex>(tracks.size);
  found.size = 0;
  int begin = 0;
  for (const int end : next) {
    if (end == begin) continue;
    context.checkpoints.pass(std::int64_t{end - begin} * (settings.split_rounds + 1));
    fit_cluster(by_cluster.data, begin, end, settings,
                [&](const FittedVertex& vertex) { found[found.size++] = vertex; });
    begin = end;
  }
  std::sort(found.begin(), found.end(),
            [&](const FittedVertex& a, const FittedVertex& b) { return comes_before(a, b, by_cluster.data); });

  for (int v = 0; v < found.size; ++v) {
    result.vertices.push_back(found[v].vertex);
    for (int i = 0; i <= found[v].vertex.ndof; ++i)
      result.tracks[by_cluster[found[v].first_track + i].track].vertex = v;
  }
  result.counts.vertices = found.size;
}

}  // namespace pixeltrack::cpu
