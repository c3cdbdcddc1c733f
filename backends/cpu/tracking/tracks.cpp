// Takes the fitted n-tuplets that pass the cuts, rejects duplicates in two rounds, and writes the result's tracks in
// order. `engine/physics/selection.h` has the rules.
#include "backends/cpu/tracking/tracks.h"

#include <algorithm>
#include <bit>
#include <numeric>

#include "engine/model/results.h"
#include "engine/physics/pick_up.h"

namespace pixeltrack::cpu {
namespace {

/// Calls `visit(track, path)`. Nearly all tracks are triplets, which get a loop of their own with a constant length.
template <class Visit>
void for_each_track(Array<int> tracks, const Ntuplets ntuplets, Visit visit) {
  PIXELTRACK_ASSERT(std::is_sorted(tracks.begin(), tracks.end()));
  const int* const longer = std::lower_bound(tracks.begin(), tracks.end(), ntuplets.triplets);
  const int* track = tracks.begin();
  for (; track != longer; ++track) visit(*track, ntuplets.triplet(*track));
  for (; track != tracks.end(); ++track) visit(*track, ntuplets.path(*track));
}

/// Keeps the best of the tracks that claim each doublet, or each hit.
class BestTrackTable {
 public:
  BestTrackTable(Arena& arena, int size, const Hits& hits, const Ntuplets& ntuplets, const Fits& fits)
      : claims_(arena.filled<Claim>(size, 0xFF)), number_of_{hits.number.data}, ntuplets_(ntuplets), tips_(fits.tip) {}

  void claim(int entry, int track) const {
    const Claim own = static_cast<Claim>(rank_by_tip(tips_[track])) << 32 | static_cast<std::uint32_t>(track);
    const Claim held = claims_[entry];
    if (own >> 32 != held >> 32) {
      claims_[entry] = std::min(own, held);
    } else if (wins_tie(track, track_of(held))) {
      claims_[entry] = own;
    }
  }
  bool is_won_by(int entry, int track) const { return track_of(claims_[entry]) == track; }

 private:
  /// `rank_by_tip` in the high half, and the track's index in the low half. So the smaller integer is the better track,
  /// and most claims are settled without a branch. Equal ranks are left to `is_better`.
  using Claim = std::uint64_t;
  static int track_of(Claim claim) { return static_cast<std::int32_t>(claim); }

  [[gnu::noinline]] bool wins_tie(int track, int other) const {
    return is_better(tips_[track], ntuplets_.path(track), tips_[other], ntuplets_.path(other), number_of_);
  }

  Array<Claim> claims_;
  NumberOf number_of_;
  const Ntuplets& ntuplets_;
  Array<float> tips_;
};

/// Writes the tracks that win all their doublets to `winners`.
Array<int> settle_shared_doublets(const BestTrackTable& best, const Ntuplets& ntuplets, Array<int> tracks,
                                  int* winners) {
  for_each_track(tracks, ntuplets, [&](int track, Path path) PIXELTRACK_LAMBDA {
#pragma GCC unroll 3
    for (int i = 0; i < path.doublet_count(); ++i) best.claim(path.doublet(i), track);
  });
  int count = 0;
  for_each_track(tracks, ntuplets, [&](int track, Path path) PIXELTRACK_LAMBDA {
    bool wins = true;
#pragma GCC unroll 3
    for (int i = 0; i < path.doublet_count(); ++i) wins &= best.is_won_by(path.doublet(i), track);
    winners[count] = track;
    count += static_cast<int>(wins);
  });
  return {winners, count};
}

/// Moves the tracks that lose at none of their hits to the front. `most_hits` is by hit, and starts at 3.
Array<int> settle_shared_hits(const BestTrackTable& best, const Ntuplets& ntuplets, Array<int> tracks,
                              std::uint8_t* most_hits) {
  for_each_track(tracks, ntuplets, [&](int track, Path path) PIXELTRACK_LAMBDA {
#pragma GCC unroll 3
    for (int i = 0; i < path.hit_count; ++i) {
      const int hit = path.hit(i);
      if (path.hit_count == 3) {
        best.claim(hit, track);
      } else {
        most_hits[hit] = std::max<int>(most_hits[hit], path.hit_count);
      }
    }
  });
  int count = 0;
  for_each_track(tracks, ntuplets, [&](int track, Path path) PIXELTRACK_LAMBDA {
    bool loses = false;
#pragma GCC unroll 3
    for (int i = 0; i < path.hit_count; ++i)
      loses |= loses_at_hit(path.hit_count, most_hits[path.hit(i)], best.is_won_by(path.hit(i), track));
    tracks[count] = track;
    count += static_cast<int>(!loses);
  });
  return {tracks.data, count};
}

/// Gives the result's last track all its hits.
[[gnu::noinline]] void add_long_hits(Path path, NumberOf number_of, Result& result) {
  std::array<std::uint32_t, kLongestNtuplet*(kMostPickedUp + 1)> numbers;
  for (int i = 0; i < path.hit_count; ++i) numbers[i] = number_of(path.hit(i));
  set_hits(result.tracks.back(), std::span(numbers).first(path.hit_count), result);
}

}  // namespace

Array<int> reject_duplicates(const Context& context, const Hits& hits, const Graph& graph, const Ntuplets& ntuplets,
                             const Fits& fits) {
  if (context.tables.settings.ranks_tracks()) return clean_by_rank(context, hits, ntuplets, fits);
  Arena& scratch = context.scratch;
  Array<int> winners = context.arena.array<int>(fits.good.size);
  {
    const Arena::Scope scope(scratch);
    winners =
        settle_shared_doublets({scratch, graph.dead.size, hits, ntuplets, fits}, ntuplets, fits.good, winners.data);
  }
  const Arena::Scope scope(scratch);
  return settle_shared_hits({scratch, hits.stored.size, hits, ntuplets, fits}, ntuplets, winners,
                            scratch.filled<std::uint8_t>(hits.stored.size, 3).data);
}

void report_tracks(const Context& context, const Hits& hits, const Ntuplets& ntuplets, const Fits& fits,
                   Array<int> winners, bool with_rejected, Result& result) {
  Arena& scratch = context.scratch;
  const Arena::Scope scope(scratch);
  result.counts.tracks = winners.size;
  Array<int> chosen = winners;
  Array<Quality> quality;
  if (with_rejected) {
    chosen = scratch.array<int>(ntuplets.count);
    std::iota(chosen.begin(), chosen.end(), 0);
    quality = scratch.filled<Quality>(ntuplets.count, static_cast<int>(Quality::kDuplicate));
    std::fill_n(quality.data, ntuplets.to_fit, Quality::kBad);
    for (const int i : fits.good) quality[i] = Quality::kDuplicate;
    for (const int i : winners) quality[i] = Quality::kGood;
  }

  // A counting sort by the first hit, into about two ranges per track, leaves little to compare.
  struct Entry {
    std::int64_t key;
    int index;
  };
  const NumberOf number_of = {hits.number.data};
  const int shift = std::bit_width(static_cast<unsigned>(hits.stored.size / (4 * chosen.size + 1)));
  const Array<int> next = scratch.zeros<int>((hits.stored.size >> shift) + 1);
  const Array<Entry> unsorted = scratch.array<Entry>(chosen.size);
  for (int i = 0; i < chosen.size; ++i) {
    if (chosen[i] < fits.fit.size) __builtin_prefetch(&fits.fit[chosen[i]], 0, 2);
    unsorted[i] = {sort_key(ntuplets.path(chosen[i]), number_of), chosen[i]};
  }
  for (const Entry& entry : unsorted) ++next[entry.key >> (2 * kHitNumberBits + shift)];
  const Array<Entry> sorted = scratch.array<Entry>(running_sums(next));
  for (const Entry& entry : unsorted) sorted[next[entry.key >> (2 * kHitNumberBits + shift)]++] = entry;
  const auto by_hits = [&](const Entry& a, const Entry& b) {
    context.checkpoints.pass(1);  // a few noisy hits can begin millions of tracks
    return a.key != b.key ? a.key < b.key : comes_before(ntuplets.path(a.index), ntuplets.path(b.index), number_of);
  };
  int begin = 0;
  for (const int end : next) {
    if (end - begin > 1) std::sort(&sorted[begin], &sorted[end], by_hits);
    begin = end;
  }

  result.tracks.reserve(std::bit_ceil(static_cast<unsigned>(sorted.size)));
  for (const auto& [key, i] : sorted) {
    context.checkpoints.pass(1);
    const bool fitted = i < ntuplets.to_fit;
    const Path path = ntuplets.path(i);
    result.tracks.push_back(make_track(path, number_of, with_rejected ? quality[i] : Quality::kGood,
                                       fitted ? &fits.fit[i] : nullptr,
                                       ntuplets.fitted_hits(i, context.tables.settings.fit)));
    if (path.hit_count > Track::kMaxHits) add_long_hits(path, number_of, result);
  }
}

}  // namespace pixeltrack::cpu
