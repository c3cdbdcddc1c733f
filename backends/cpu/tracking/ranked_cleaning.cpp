// Ranked cleaning: it takes the fitted n-tuplets that pass the cuts, and gives each hit to at most one of them.
//
// The tracks are taken from the best to the worst. A track is kept if its own hits are all free. It then takes those,
// and the free hits that it can pick up.
#include <algorithm>
#include <utility>

#include "backends/cpu/tracking/tracks.h"
#include "engine/physics/pick_up.h"
#include "engine/runtime/limits.h"

namespace pixeltrack::cpu {
namespace {

/// The hits, as `pick_up.h` reads them.
struct PickUpStore {
  const Hits& hits;
  const std::int32_t* bin_start;

  static int hit_at(int place) { return place; }
  SpacePoint<float> point(int hit) const { return hits.stored[hit].point(); }
  int number(int hit) const { return hits.number[hit]; }
};

void check_pick_up_limit(const Context& context, const PickUpStore& store, const Ntuplets& ntuplets,
                         Array<int> tracks) {
  const Tables& tables = context.tables;
  const PickUpSettings& settings = tables.settings.selection.pick_up;
  // Nearly every event is far below the limit, which the fullest bin shows without a look at any track. All
  // n-tuplets together have `spare_steps` hits.
  const Array<int> bin_start = store.hits.bin_start;
  int fullest = 0;
  for (int key = 0; key + 1 < bin_start.size; ++key) fullest = std::max(fullest, bin_start[key + 1] - bin_start[key]);
  const int bins = (2 * settings.max_delta_iphi >> AzimuthBins::kShift) + 2;
  if (double{1} * fullest * bins * ntuplets.spare_steps <= static_cast<double>(tables.limits.pick_up_candidates))
    return;
  std::int64_t candidates = 0;
  for (const int track : tracks) {
    context.checkpoints.pass(ntuplets.path(track).hit_count);
    candidates += count_pick_up_candidates(ntuplets.path(track), store, settings);
  }
  check_limit(Limit::kPickUpCandidates, candidates, tables.limits);
}

/// Hits are stored by azimuth, so those that a track may pick up lie on both sides of its own.
void prefetch_surroundings(Path path, const Hits& hits) {
  for (int i = 0; i < path.hit_count; ++i) {
    const int end = min(path.hit(i) + 8, hits.stored.size);
    for (int hit = max(path.hit(i) - 8, 0); hit < end; hit += 2) __builtin_prefetch(&hits.stored[hit]);
  }
}

struct RankedTrack {
  std::int32_t rank;
  std::int32_t track;
  Ntuplet range;  ///< a copy, which saves a look-up at a random place
};

/// Copies of a few hits can make millions of tracks of one rank, so most comparisons are left to a key.
void sort_by_hits(const Context& context, const Hits& hits, const Ntuplets& ntuplets, Array<RankedTrack> tracks) {
  struct Entry {
    std::int64_t key;
    std::int32_t track;
  };
  const Arena::Scope scope(context.scratch);
  const NumberOf number_of = {hits.number.data};
  const Array<Entry> entries = context.scratch.array<Entry>(tracks.size);
  for (int i = 0; i < tracks.size; ++i)
    entries[i] = {sort_key(ntuplets.path(tracks[i].track), number_of), tracks[i].track};
  std::sort(entries.begin(), entries.end(), [&](const Entry& a, const Entry& b) {
    context.checkpoints.pass(1);
    return a.key != b.key ? a.key < b.key : comes_before(ntuplets.path(a.track), ntuplets.path(b.track), number_of);
  });
  for (int i = 0; i < tracks.size; ++i)
    tracks[i] = {tracks[i].rank, entries[i].track, ntuplets.ranges[entries[i].track]};
}

/// By a radix sort, after which only tracks of equal rank are left to compare.
Array<RankedTrack> sort_by_rank(const Context& context, const Hits& hits, const Ntuplets& ntuplets, const Fits& fits) {
  constexpr int kDigitBits = 11;
  Array<RankedTrack> sorted = context.scratch.array<RankedTrack>(fits.good.size);
  Array<RankedTrack> spare = context.scratch.array<RankedTrack>(fits.good.size);
  std::transform(fits.good.begin(), fits.good.end(), sorted.begin(), [&](int track) {
    return RankedTrack{fits.rank[track], track, ntuplets.ranges[track]};
  });
  for (int shift = 0; shift < 31; shift += kDigitBits) {
    const auto digit = [shift](const RankedTrack& entry) { return entry.rank >> shift & ((1 << kDigitBits) - 1); };
    const Array<int> next = context.scratch.zeros<int>(1 << kDigitBits);
    for (const RankedTrack& entry : sorted) ++next[digit(entry)];
    running_sums(next);
    for (const RankedTrack& entry : sorted) spare[next[digit(entry)]++] = entry;
    std::swap(sorted, spare);
    context.checkpoints.pass(sorted.size);
  }
  for (int begin = 0, end = 0; begin < sorted.size; begin = end) {
    while (end < sorted.size && sorted[end].rank == sorted[begin].rank) ++end;
    if (end - begin > 1) sort_by_hits(context, hits, ntuplets, {&sorted[begin], end - begin});
  }
  return sorted;
}

}  // namespace

Array<int> clean_by_rank(const Context& context, const Hits& hits, const Ntuplets& ntuplets, const Fits& fits) {
  const MethodSettings& settings = context.tables.settings;
  const Arena::Scope scope(context.scratch);
  const PickUpStore store = {hits, hits.bin_start.data};
  if (settings.picks_up_hits()) check_pick_up_limit(context, store, ntuplets, fits.good);

  const Array<bool> is_taken = context.scratch.zeros<bool>(hits.stored.size);
  Array<int> kept = {context.arena.array<int>(fits.good.size).data};
  int next_step = ntuplets.spare_steps;
  const Array<RankedTrack> ranked = sort_by_rank(context, hits, ntuplets, fits);
  for (int place = 0; place < ranked.size; ++place) {
    constexpr int kAhead = 8;
    __builtin_prefetch(ntuplets.steps + ranked[min(place + kAhead, ranked.size - 1)].range.first);
    const RankedTrack& entry = ranked[place];
    const Path path = {ntuplets.steps + entry.range.first, entry.range.hit_count};
    context.checkpoints.pass(path.hit_count);
    bool is_free = true;
    for (int i = 0; i < path.hit_count; ++i) is_free &= !is_taken[path.hit(i)];
    if (!is_free) continue;

    prefetch_surroundings(path, hits);
    __builtin_prefetch(&fits.fit[entry.track]);
    context.checkpoints.pass(count_pick_up_candidates(path, store, settings.selection.pick_up));
    const int first = next_step;
    for (int i = 0; i < path.hit_count; ++i) {
      const ReachedHits reached = reach_hits(path, i, fits.fit[entry.track].xy.q_over_pt, store, settings);
      for (int h = 0; h < reached.count; ++h) {
        if (!std::exchange(is_taken[reached.hits[h]], true))
          ntuplets.steps[next_step++] = {reached.hits[h], Step::kNoDoublet};
      }
    }
    ntuplets.ranges[entry.track] = {first, next_step - first};
    kept[kept.size++] = entry.track;
  }
  return kept;
}

}  // namespace pixeltrack::cpu
