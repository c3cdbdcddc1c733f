#include "backends/cpu/tracks.h"

#include <algorithm>
#include <bit>
#include <numeric>

namespace pixeltrack::cpu {
namespace {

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
  Contest(Arena& arena, int prizes, Array<Ntuplet> ntuplets, const Fits& fits)
      : holders_(arena.filled<Holder>(prizes, 0xFF)), ntuplets_(ntuplets), fits_(fits.fit) {}

  void claim(int prize, int track) const {
    const float tip = fits_[track].xy.tip;
    const Holder own = Holder{std::bit_cast<std::uint32_t>(abs(tip))} << 32 | static_cast<std::uint32_t>(track);
    const Holder held = holders_[prize];
    if (own >> 32 != held >> 32) {
      holders_[prize] = std::min(own, held);
    } else if (is_better(tip, ntuplets_[track].hits, tip, ntuplets_[track_of(held)].hits)) {
      holders_[prize] = own;
    }
  }
  bool is_won_by(int prize, int track) const { return track_of(holders_[prize]) == track; }

 private:
  /// The bits of |tip| over the track, so that an unequal contest is settled without a branch.
  using Holder = std::uint64_t;
  static int track_of(Holder holder) { return static_cast<std::int32_t>(holder); }

  Array<Holder> holders_;
  Array<Ntuplet> ntuplets_;
  Array<TrackFit<float>> fits_;
};

void settle_shared_doublets(Arena& scratch, int doublets, Array<Ntuplet> ntuplets, const Fits& fits) {
  const Arena::Scope scope(scratch);
  const Array<int> good = list_good(scratch, fits);
  const Contest contest(scratch, doublets, ntuplets, fits);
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

void settle_shared_hits(Arena& scratch, int hits, Array<Ntuplet> ntuplets, const Fits& fits) {
  const Arena::Scope scope(scratch);
  const Array<int> good = list_good(scratch, fits);
  const Contest contest(scratch, hits, ntuplets, fits);
  const Array<std::uint8_t> most_hits = scratch.zeros<std::uint8_t>(hits);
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
  settle_shared_doublets(context.scratch, graph.dead.size, ntuplets, fits);
  settle_shared_hits(context.scratch, hits.points.size, ntuplets, fits);
}

void report_tracks(const Context& context, const Ntuplets& ntuplets, const Fits& fits, bool with_rejected,
                   Result& result) {
  const Arena::Scope scope(context.scratch);
  const Ntuplet* const all = ntuplets.to_fit.data;
  Array<int> order = list_good(context.scratch, fits);
  result.counts.tracks = order.size;
  if (with_rejected) {
    order = context.scratch.array<int>(ntuplets.count);
    std::iota(order.begin(), order.end(), 0);
  }
  std::sort(order.begin(), order.end(), [&](int a, int b) { return comes_before(all[a].hits, all[b].hits); });

  result.tracks.reserve(std::bit_ceil(static_cast<unsigned>(order.size)));
  for (const int i : order) {
    const bool fitted = i < ntuplets.to_fit.size;
    result.tracks.push_back(make_track(all[i], fitted ? fits.quality[i] : Quality::kDuplicate,
                                       fitted ? &fits.fit[i] : nullptr, context.tables.settings.fit));
  }
}

}  // namespace pixeltrack::cpu
