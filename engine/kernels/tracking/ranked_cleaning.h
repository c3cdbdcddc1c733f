// Ranked cleaning: it takes the fitted n-tuplets that pass the cuts, and gives each hit to at most one of them.
//
// A track *reaches* its n-tuplet's hits and those that it can pick up. It is kept unless a better track that is kept
// reaches one of its n-tuplet's hits. Each hit then goes to the best kept track that reaches it.
//
// That is the outcome of taking the tracks one by one, from the best to the worst. Here a team takes them a block at a
// time, in rounds. Each round keeps the tracks that no better undecided track competes with, which include the best
// one. Kept tracks share no hits, so an event has fewer rounds than hits and blocks together; a block usually needs
// three.
#pragma once

#include "engine/kernels/tracking/track_kernels.h"

namespace pixeltrack::kernels {

/// The hits, as `pick_up.h` reads them.
struct PickUpStore {
  const HitArrays& hits;
  const std::int32_t* bin_start;

  PIXELTRACK_HD int hit_at(int place) const { return hits.sorted[place].hit; }
  PIXELTRACK_HD SpacePoint<float> point(int hit) const { return Point(hits.points[hit]); }
  static PIXELTRACK_HD int number(int hit) { return hit; }
};

/// Lists the tracks that pass the cuts with their ranks, and calls them duplicates until they are kept.
struct RankTracks : ForEachNtuplet {
  static constexpr const char* kName = "rank_tracks";
  static PIXELTRACK_HD bool is_needed(const MethodSettings& settings) { return settings.ranks_tracks(); }

  static PIXELTRACK_HD void run(const Atomics auto& atomics, const Batch& batch, const EventView& event, int i) {
    const MethodSettings& settings = batch.constants->settings;
    const TrackArrays& tracks = event.tracks;
    if (tracks.quality[i] != Quality::kGood) return;
    tracks.quality[i] = Quality::kDuplicate;
    tracks.good[atomics.add(event.tally->ranked_tracks, 1)] = {judge_ntuplet(*batch.constants, event, i).rank, i};
    if (!settings.picks_up_hits()) return;
    const PickUpStore store = {event.hits, event.hits.bin_start.data};
    atomics.add(event.tally->pick_up_candidates,
                count_pick_up_candidates(tracks.path(i), store, settings.selection.pick_up));
  }
};

/// Decides one block of tracks, once all better tracks have been decided.
class BlockCleaner {
 public:
  enum State : std::uint8_t { kUndecided, kKept, kRejected };

  /// By track of the block.
  struct Shared {
    std::array<State, CleaningArrays::kBlock> state;
    std::array<std::int32_t, CleaningArrays::kBlock> claims;  ///< 1 if the track has made claims in this round
  };

  /// The block is `count` of `TrackArrays::in_order`, from `first` on.
  PIXELTRACK_HD BlockCleaner(const MethodSettings& settings, const EventView& event, Shared& shared, int first,
                             int count)
      : settings_(settings), event_(event), arrays_(event.cleaning), shared_(shared), first_(first), count_(count) {}

  PIXELTRACK_HD void run(const Team auto& team) const {
    team.for_each(count_,
                  [&](int t) PIXELTRACK_LAMBDA { shared_.state[t] = has_lost_a_hit(t) ? kRejected : kUndecided; });
    team.for_each(count_ * settings_.max_hits, [&](int item) PIXELTRACK_LAMBDA {
      const int t = item % count_;
      const int i = item / count_;
      if (shared_.state[t] == kRejected || i >= path(t).hit_count) return;
      reached(t, i) = reach_hits(path(t), i, event_.tracks.fits[ntuplet(t)].xy.q_over_pt,
                                 PickUpStore{event_.hits, event_.hits.bin_start.data}, settings_);
    });
    while (play_round(team)) continue;
    team.for_each(count_, [&](int t) PIXELTRACK_LAMBDA {
      if (shared_.state[t] == kKept) write_track(team.atomics, t);
    });
  }

 private:
  PIXELTRACK_HD int ntuplet(int t) const { return event_.tracks.in_order[first_ + t]; }
  PIXELTRACK_HD Path path(int t) const { return event_.tracks.path(ntuplet(t)); }
  PIXELTRACK_HD int priority(int t) const { return INT32_MAX - (first_ + t); }
  PIXELTRACK_HD ReachedHits& reached(int t, int i) const { return arrays_.reached[t * settings_.max_hits + i]; }

  template <class Visit>
  PIXELTRACK_HD void for_each_reached(int t, Visit visit) const {
    const int hit_count = path(t).hit_count;
    for (int i = 0; i < hit_count; ++i) {
      const ReachedHits& on_layer = reached(t, i);
      for (int h = 0; h < on_layer.count; ++h) visit(on_layer.hits[h]);
    }
  }

  /// True if `holder` has a better track than `t` at one of the hits of its n-tuplet.
  PIXELTRACK_HD bool is_outranked(int t, const Span<std::int32_t>& holder) const {
    const Path own = path(t);
    int best = 0;
    for (int i = 0; i < own.hit_count; ++i) best = max(best, holder[own.hit(i)]);
    return best > priority(t);
  }
  PIXELTRACK_HD bool has_lost_a_hit(int t) const { return is_outranked(t, arrays_.owner); }

  /// Returns false once no track is undecided.
  PIXELTRACK_HD bool play_round(const Team auto& team) const {
    team.for_each(count_, [&](int t) PIXELTRACK_LAMBDA {
      if (shared_.state[t] == kUndecided && has_lost_a_hit(t)) shared_.state[t] = kRejected;
      shared_.claims[t] = shared_.state[t] == kUndecided ? 1 : 0;
      if (shared_.claims[t] == 0) return;
      for_each_reached(t, [&](int hit) PIXELTRACK_LAMBDA { team.atomics.max(arrays_.claimant[hit], priority(t)); });
    });
    team.for_each(count_, [&](int t) PIXELTRACK_LAMBDA {
      if (shared_.claims[t] == 0 || is_outranked(t, arrays_.claimant)) return;
      shared_.state[t] = kKept;
      for_each_reached(t, [&](int hit) PIXELTRACK_LAMBDA { team.atomics.max(arrays_.owner[hit], priority(t)); });
    });
    team.for_each(count_, [&](int t) PIXELTRACK_LAMBDA {
      if (shared_.claims[t] == 0) return;
      for_each_reached(t, [&](int hit) PIXELTRACK_LAMBDA { team.atomics.store(arrays_.claimant[hit], 0); });
    });
    return team.scan(shared_.claims.data(), count_) > 0;
  }

  /// Replaces a kept track's n-tuplet by all the hits that it owns, and lists it as good.
  PIXELTRACK_HD void write_track(const Atomics auto& atomics, int t) const {
    const TrackArrays& tracks = event_.tracks;
    int count = 0;
    for_each_reached(t, [&](int hit) PIXELTRACK_LAMBDA { count += arrays_.owner[hit] == priority(t) ? 1 : 0; });
    const auto first = static_cast<int>(atomics.add(event_.tally->steps, std::int64_t{count}));
    int next = first;
    for_each_reached(t, [&](int hit) PIXELTRACK_LAMBDA {
      if (arrays_.owner[hit] == priority(t)) tracks.steps.put(next++, {hit, Step::kNoDoublet});
    });
    tracks.ntuplets[ntuplet(t)] = {first, count};
    tracks.quality[ntuplet(t)] = Quality::kGood;
    tracks.good[atomics.add(event_.tally->good_tracks, 1)] = {sort_key(path(t), OwnNumber()), ntuplet(t)};
  }

  const MethodSettings& settings_;
  const EventView& event_;
  CleaningArrays arrays_;
  Shared& shared_;
  int first_;
  int count_;
};

struct CleanByRank : ForEachEvent {
  static constexpr const char* kName = "clean_by_rank";
  static PIXELTRACK_HD bool is_needed(const MethodSettings& settings) { return settings.ranks_tracks(); }

  using Shared = BlockCleaner::Shared;

  static PIXELTRACK_HD void run_team(const Team auto& team, const Batch& batch, const EventView& event) {
    const Constants& constants = *batch.constants;
    if (event.tally->pick_up_candidates > constants.limits.pick_up_candidates) return;
    const TrackArrays& tracks = event.tracks;
    const int count = event.tally->ranked_tracks;
    const Span<GoodTrack> sorted = sort(
        team, tracks.good, tracks.spare_good, count, [&](const GoodTrack& a, const GoodTrack& b) PIXELTRACK_LAMBDA {
          return a.key != b.key ? a.key < b.key
                                : comes_before(tracks.path(a.ntuplet), tracks.path(b.ntuplet), OwnNumber());
        });
    team.for_each(count, [&](int place) PIXELTRACK_LAMBDA { tracks.in_order[place] = sorted[place].ntuplet; });
    for (int first = 0; first < count; first += CleaningArrays::kBlock) {
      BlockCleaner(constants.settings, event, team.template shared<Shared>(), first,
                   min(count - first, CleaningArrays::kBlock))
          .run(team);
    }
  }
};

}  // namespace pixeltrack::kernels
