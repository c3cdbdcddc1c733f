#include "backends/cpu/tracks.h"

#include <algorithm>
#include <bit>
#include <numeric>

namespace pixeltrack::cpu {
namespace {

/// With the hits' numbers in the result.
Ntuplet numbered(Ntuplet ntuplet, const Hits& hits) {
  for (int i = 0; i < ntuplet.hit_count; ++i) ntuplet.hits[i] = hits.number[ntuplet.hits[i]];
  return ntuplet;
}

Array<int> list_good(Arena& arena, const Fits& fits) {
  Array<int> good = arena.array<int>(fits.quality.size);
  good.size = 0;
  for (int i = 0; i < fits.quality.size; ++i) {
    good[good.size] = i;
    good.size += static_cast<int>(fits.quality[i] == Quality::kGood);
  }
  return good;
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

void settle_shared_doublets(Arena& scratch, int doublets, const Hits& hits, Array<Ntuplet> ntuplets, const Fits& fits) {
  const Arena::Scope scope(scratch);
  const Array<int> good = list_good(scratch, fits);
  const Contest contest(scratch, doublets, hits, ntuplets, fits);
  for (const int track : good) {
    for (int i = 0; i < ntuplets[track].hit_count - 1; ++i) contest.claim(ntuplets[track].doublets[i], track);
  }
  for (const int track : good) {
    bool wins = true;
    for (int i = 0; i < ntuplets[track].hit_count - 1; ++i)
      wins &= contest.is_won_by(ntuplets[track].doublets[i], track);
    fits.quality[track] = wins ? Quality::kGood : Quality::kDuplicate;
  }
}

void settle_shared_hits(Arena& scratch, const Hits& hits, Array<Ntuplet> ntuplets, const Fits& fits) {
  const Arena::Scope scope(scratch);
  const Array<int> good = list_good(scratch, fits);
  const Contest contest(scratch, hits.points.size, hits, ntuplets, fits);
  const Array<std::uint8_t> most_hits = scratch.zeros<std::uint8_t>(hits.points.size);
  for (const int track : good) {
    const Ntuplet& ntuplet = ntuplets[track];
    for (int i = 0; i < ntuplet.hit_count; ++i) {
      most_hits[ntuplet.hits[i]] = std::max<int>(most_hits[ntuplet.hits[i]], ntuplet.hit_count);
      if (ntuplet.hit_count == 3) contest.claim(ntuplet.hits[i], track);
    }
  }
  for (const int track : good) {
    const Ntuplet& ntuplet = ntuplets[track];
    bool loses = false;
    for (int i = 0; i < ntuplet.hit_count; ++i) {
      loses |= loses_at_hit(ntuplet.hit_count, most_hits[ntuplet.hits[i]], contest.is_won_by(ntuplet.hits[i], track));
    }
    fits.quality[track] = loses ? Quality::kDuplicate : Quality::kGood;
  }
}

}  // namespace

void reject_duplicates(const Context& context, const Hits& hits, const Graph& graph, Array<Ntuplet> ntuplets,
                       const Fits& fits) {
  settle_shared_doublets(context.scratch, graph.dead.size, hits, ntuplets, fits);
  settle_shared_hits(context.scratch, hits, ntuplets, fits);
}

void report_tracks(const Context& context, const Hits& hits, const Ntuplets& ntuplets, const Fits& fits,
                   bool with_rejected, Result& result) {
  Arena& scratch = context.scratch;
  const Arena::Scope scope(scratch);
  Array<int> chosen = list_good(scratch, fits);
  result.counts.tracks = chosen.size;
  if (with_rejected) {
    chosen = scratch.array<int>(ntuplets.count);
    std::iota(chosen.begin(), chosen.end(), 0);
  }

  // A counting sort by the first hit, into about two ranges per track, leaves little to compare.
  struct Entry {
    Ntuplet ntuplet;
    int index;
  };
  const Ntuplet* const all = ntuplets.to_fit.data;
  const int shift = std::bit_width(static_cast<unsigned>(hits.points.size / (4 * chosen.size + 1)));
  const Array<int> next = scratch.zeros<int>((hits.points.size >> shift) + 1);
  for (const int i : chosen) ++next[hits.number[all[i].hits[0]] >> shift];
  const Array<Entry> sorted = scratch.array<Entry>(running_sums(next));
  for (const int i : chosen) sorted[next[hits.number[all[i].hits[0]] >> shift]++] = {numbered(all[i], hits), i};
  const auto by_hits = [](const Entry& a, const Entry& b) { return comes_before(a.ntuplet.hits, b.ntuplet.hits); };
  int begin = 0;
  for (const int end : next) {
    if (end - begin > 1) std::sort(&sorted[begin], &sorted[end], by_hits);
    begin = end;
  }

  result.tracks.reserve(std::bit_ceil(static_cast<unsigned>(sorted.size)));
  for (const auto& [ntuplet, i] : sorted) {
    const bool fitted = i < ntuplets.to_fit.size;
    result.tracks.push_back(make_track(ntuplet, fitted ? fits.quality[i] : Quality::kDuplicate,
                                       fitted ? &fits.fit[i] : nullptr, context.tables.settings.fit));
  }
}

}  // namespace pixeltrack::cpu
