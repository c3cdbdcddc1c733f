// Hands the fitted n-tuplets to the kernels' graded cleaning.
#include "backends/cpu/tracking/kernel_steps.h"
#include "backends/cpu/tracking/tracks.h"
#include "engine/kernels/tracking/grader.h"
#include "engine/runtime/limits.h"

namespace pixeltrack::cpu {
namespace {

/// The n-tuplets, as `Grader` reads them.
struct FittedTracks {
  const Hits& store;
  const Ntuplets& all;
  const Fits& fits;
  const FitSettings& settings;
  int ntuplets;
  int doublets;
  int hits;

  Path path(int i) const { return all.path(i); }
  int fitted_hits(int i) const { return all.fitted_hits(i, settings); }
  const TrackFit<float>& fit(int i) const { return fits.fit[i]; }
  int layer_of(int hit) const { return store.stored[hit].point().layer; }
  int number_of(int hit) const { return store.number[hit]; }
};

}  // namespace

Array<int> clean_by_grade(const Context& context, const Hits& hits, const Graph& graph, const Ntuplets& ntuplets,
                          Fits& fits) {
  const Tables& tables = context.tables;
  Arena& scratch = context.scratch;
  const Arena::Scope scope(scratch);
  const int count = ntuplets.to_fit;
  int steps = 0;
  for (int i = 0; i < count; ++i) steps += ntuplets.ranges[i].hit_count;
  fits.grade = context.arena.array<Grade>(count);
  const FittedTracks tracks = {hits, ntuplets, fits, tables.settings.fit, count, graph.dead.size, hits.stored.size};
  const kernels::GradingArrays arrays = {new_span<Contender>(scratch, count), as_span(fits.grade),
                                         new_span<std::int32_t>(scratch, max(tracks.doublets, tracks.hits)),
                                         new_span<std::int32_t>(scratch, steps)};
  std::int64_t pairs = 0;
  kernels::Grader(tracks, arrays, tables.settings.selection, pairs, tables.limits.track_pairs)
      .run(LoneTeam(context.checkpoints));
  check_limit(Limit::kTrackPairs, pairs, tables.limits);

  Array<int> winners = {context.arena.array<int>(count).data};
  for (int i = 0; i < count; ++i) {
    if (fits.grade[i] == Grade::kHighPurity) winners[winners.size++] = i;
  }
  return winners;
}

}  // namespace pixeltrack::cpu
