#include "backends/cpu/tracking/tracks.h"

#include <algorithm>
#include <bit>
#include <numeric>

namespace pixeltrack::cpu {
namespace {

/// With the hits' numbers in the result.
Ntuplet numbered(Ntuplet ntuplet, const Hits& hits) {
  for (int i = 0; i < ntuplet.hit_count; ++i) ntuplet.hits[i] = hits.number(hits.stored[ntuplet.hits[i]]);
  return ntuplet;
}

/// Calls `visit(track, ntuplet, hit_count)`. Nearly all are triplets, and for those the count is a constant.
template <class Visit>
void for_each_track(Array<int> tracks, const Ntuplets& ntuplets, Visit visit) {
  const Ntuplet* const all = ntuplets.to_fit.data;
  const int* const longer = std::lower_bound(tracks.begin(), tracks.end(), ntuplets.triplets);
  const int* track = tracks.begin();
  for (; track != longer; ++track) visit(*track, all[*track], 3);
  for (; track != tracks.end(); ++track) visit(*track, all[*track], all[*track].hit_count);
}

/// Keeps the best of the tracks that claim each doublet, or each hit.
class Contest {
 public:
  Contest(Arena& arena, int prizes, const Hits& hits, Array<Ntuplet> ntuplets, const Fits& fits)
      : holders_(arena.filled<Holder>(prizes, 0xFF)), hits_(hits), ntuplets_(ntuplets), tips_(fits.tip) {}

  void claim(int prize, int track) const {
    const float tip = tips_[track];
    const Holder own = Holder{std::bit_cast<std::uint32_t>(abs(tip))} << 32 | static_cast<std::uint32_t>(track);
    const Holder held = holders_[prize];
    if (own >> 32 != held >> 32) {
      holders_[prize] = std::min(own, held);
    } else if (wins_tie(track, track_of(held))) {
      holders_[prize] = own;
    }
  }
  bool is_won_by(int prize, int track) const { return track_of(holders_[prize]) == track; }

 private:
  /// The bits of |tip| over the track, so that an unequal contest is settled without a branch.
  using Holder = std::uint64_t;
  static int track_of(Holder holder) { return static_cast<std::int32_t>(holder); }

  [[gnu::noinline]] bool wins_tie(int track, int other) const {
    return is_better(tips_[track], numbered(ntuplets_[track], hits_).hits, tips_[other],
                     numbered(ntuplets_[other], hits_).hits);
  }

  Array<Holder> holders_;
  const Hits& hits_;
  Array<Ntuplet> ntuplets_;
  Array<float> tips_;
};

Array<int> settle_shared_doublets(const Contest& contest, const Ntuplets& ntuplets, Array<int> tracks, int* winners) {
  for_each_track(tracks, ntuplets, [&](int track, const Ntuplet& ntuplet, int hit_count) PIXELTRACK_LAMBDA {
#pragma GCC unroll 3
    for (int i = 0; i < hit_count - 1; ++i) contest.claim(ntuplet.doublets[i], track);
  });
  int count = 0;
  for_each_track(tracks, ntuplets, [&](int track, const Ntuplet& ntuplet, int hit_count) PIXELTRACK_LAMBDA {
    bool wins = true;
#pragma GCC unroll 3
    for (int i = 0; i < hit_count - 1; ++i) wins &= contest.is_won_by(ntuplet.doublets[i], track);
    winners[count] = track;
    count += static_cast<int>(wins);
  });
  return {winners, count};
}

/// Moves the winners to the front. `most_hits` is by hit, and starts at 3.
Array<int> settle_shared_hits(const Contest& contest, const Ntuplets& ntuplets, Array<int> tracks,
                              std::uint8_t* most_hits) {
  for_each_track(tracks, ntuplets, [&](int track, const Ntuplet& ntuplet, int hit_count) PIXELTRACK_LAMBDA {
#pragma GCC unroll 3
    for (int i = 0; i < hit_count; ++i) {
      const int hit = ntuplet.hits[i];
      if (hit_count == 3) {
        contest.claim(hit, track);
      } else {
        most_hits[hit] = std::max<int>(most_hits[hit], hit_count);
      }
    }
  });
  int count = 0;
  for_each_track(tracks, ntuplets, [&](int track, const Ntuplet& ntuplet, int hit_count) PIXELTRACK_LAMBDA {
    bool loses = false;
#pragma GCC unroll 3
    for (int i = 0; i < hit_count; ++i) {
      loses |= loses_at_hit(hit_count, most_hits[ntuplet.hits[i]], contest.is_won_by(ntuplet.hits[i], track));
    }
    tracks[count] = track;
    count += static_cast<int>(!loses);
  });
  return {tracks.data, count};
}

}  // namespace

Array<int> reject_duplicates(const Context& context, const Hits& hits, const Graph& graph, const Ntuplets& ntuplets,
                             const Fits& fits) {
  Arena& scratch = context.scratch;
  Array<int> winners = context.arena.array<int>(fits.good.size);
  {
    const Arena::Scope scope(scratch);
    winners = settle_shared_doublets({scratch, graph.dead.size, hits, ntuplets.to_fit, fits}, ntuplets, fits.good,
                                     winners.data);
  }
  const Arena::Scope scope(scratch);
  return settle_shared_hits({scratch, hits.stored.size, hits, ntuplets.to_fit, fits}, ntuplets, winners,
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
    std::fill_n(quality.data, ntuplets.to_fit.size, Quality::kBad);
    for (const int i : fits.good) quality[i] = Quality::kDuplicate;
    for (const int i : winners) quality[i] = Quality::kGood;
  }

  // A counting sort by the first hit, into about two ranges per track, leaves little to compare.
  struct Entry {
    Ntuplet ntuplet;
    int index;
  };
  const Ntuplet* const all = ntuplets.to_fit.data;
  const int shift = std::bit_width(static_cast<unsigned>(hits.stored.size / (4 * chosen.size + 1)));
  const Array<int> next = scratch.zeros<int>((hits.stored.size >> shift) + 1);
  const Array<Entry> unsorted = scratch.array<Entry>(chosen.size);
  for (int i = 0; i < chosen.size; ++i) {
    if (chosen[i] < fits.fit.size) __builtin_prefetch(&fits.fit[chosen[i]], 0, 2);
    unsorted[i] = {numbered(all[chosen[i]], hits), chosen[i]};
  }
  for (const Entry& entry : unsorted) ++next[entry.ntuplet.hits[0] >> shift];
  const Array<Entry> sorted = scratch.array<Entry>(running_sums(next));
  for (const Entry& entry : unsorted) sorted[next[entry.ntuplet.hits[0] >> shift]++] = entry;
  const auto by_hits = [&](const Entry& a, const Entry& b) {
    context.checkpoints.pass(1);  // a few noisy hits can begin millions of tracks
    return comes_before(a.ntuplet.hits, b.ntuplet.hits);
  };
  int begin = 0;
  for (const int end : next) {
    if (end - begin > 1) std::sort(&sorted[begin], &sorted[end], by_hits);
    begin = end;
  }

  result.tracks.reserve(std::bit_ceil(static_cast<unsigned>(sorted.size)));
  for (const auto& [ntuplet, i] : sorted) {
    context.checkpoints.pass(1);
    const bool fitted = i < ntuplets.to_fit.size;
    result.tracks.push_back(make_track(ntuplet, with_rejected ? quality[i] : Quality::kGood,
                                       fitted ? &fits.fit[i] : nullptr, context.tables.settings.fit));
  }
}

}  // namespace pixeltrack::cpu
