// The fit, the selection, and the tracks of the result.
#pragma once

#include "engine/kernels/hit_kernels.h"
#include "engine/physics/fit_methods.h"

namespace pixeltrack::kernels {

struct ForEachNtuplet {
  static constexpr Items kItems = Items::kNtuplets;
  static PIXELTRACK_HD int count(const EventView& event) { return event.ntuplet_count(); }
};

/// One kernel for each method and number of fitted hits, so that the common small fits need few registers.
template <FitMethod Method, int N>
struct FitTracks : ForEachNtuplet {
  static constexpr const char* kName = N == 3 ? "fit_3_hits" : N == 4 ? "fit_4_hits" : "fit_5_hits";

  static PIXELTRACK_HD bool is_needed(const ReconstructionSettings& settings) {
    return settings.fit.method == Method && N <= settings.fit.max_hits;
  }

  static PIXELTRACK_HD void run(const Atomics auto& /*atomics*/, const Batch& batch, const EventView& event, int i) {
    const Constants& constants = *batch.constants;
    const TrackArrays& tracks = event.tracks;
    const Ntuplet& ntuplet = tracks.ntuplets[i];
    if (min(ntuplet.hit_count, constants.settings.fit.max_hits) != N) return;
    bool contained = false;
    for (int d = 0; d < ntuplet.hit_count - 1; ++d) {
      contained = contained || event.graph.most_hits[ntuplet.doublets[d]] > ntuplet.hit_count;
    }
    tracks.fitted[i] = !contained;
    tracks.quality[i] = Quality::kDuplicate;
    if (contained) return;

    std::array<FitHit<float>, N> hits;
    PIXELTRACK_UNROLL
    for (int h = 0; h < N; ++h) {
      const SpacePoint<float>& point = event.hits.points[ntuplet.hits[h]];
      hits[h] = make_fit_hit(point.at, event.hits.variances[ntuplet.hits[h]], constants.sensors[point.module]);
    }
    const TrackFit<float> fit = tracks.fits[i] = fit_track<Method, N>(hits, constants.settings);
    tracks.quality[i] = is_good<Method>(fit, N, constants.settings.selection) ? Quality::kGood : Quality::kBad;
  }
};

template <int N>
using BrokenLineFit = FitTracks<FitMethod::kBrokenLine, N>;
template <int N>
using RiemannFit = FitTracks<FitMethod::kRiemann, N>;

/// Makes `track` the holder, unless a better one is.
PIXELTRACK_HD void claim(const Atomics auto& atomics, const TrackArrays& tracks, std::int32_t& holder, int track) {
  contest(atomics, holder, track + 1, [&](std::int32_t held) PIXELTRACK_LAMBDA {
    return held > 0 && is_better(tracks.fits[held - 1].xy.tip, tracks.ntuplets[held - 1].hits,
                                 tracks.fits[track].xy.tip, tracks.ntuplets[track].hits);
  });
}

struct ClaimDoublets : ForEachNtuplet {
  static constexpr const char* kName = "claim_doublets";

  static PIXELTRACK_HD void run(const Atomics auto& atomics, const Batch& /*batch*/, const EventView& event, int i) {
    const TrackArrays& tracks = event.tracks;
    if (tracks.quality[i] != Quality::kGood) return;
    const Ntuplet& ntuplet = tracks.ntuplets[i];
    for (int d = 0; d < ntuplet.hit_count - 1; ++d)
      claim(atomics, tracks, tracks.best_of_doublet[ntuplet.doublets[d]], i);
  }
};

/// For the tracks that have won all their doublets.
struct ClaimHits : ForEachNtuplet {
  static constexpr const char* kName = "claim_hits";

  static PIXELTRACK_HD void run(const Atomics auto& atomics, const Batch& /*batch*/, const EventView& event, int i) {
    const TrackArrays& tracks = event.tracks;
    if (tracks.quality[i] != Quality::kGood) return;
    const Ntuplet& ntuplet = tracks.ntuplets[i];
    for (int d = 0; d < ntuplet.hit_count - 1; ++d) {
      if (tracks.best_of_doublet[ntuplet.doublets[d]] == i + 1) continue;
      tracks.quality[i] = Quality::kDuplicate;
      return;
    }
    for (int h = 0; h < ntuplet.hit_count; ++h) {
      atomics.max(tracks.most_hits_of_hit[ntuplet.hits[h]], ntuplet.hit_count);
      if (ntuplet.hit_count == 3) claim(atomics, tracks, tracks.best_of_hit[ntuplet.hits[h]], i);
    }
  }
};

struct KeepTracks : ForEachNtuplet {
  static constexpr const char* kName = "keep_tracks";

  static PIXELTRACK_HD void run(const Atomics auto& atomics, const Batch& /*batch*/, const EventView& event, int i) {
    const TrackArrays& tracks = event.tracks;
    if (tracks.quality[i] != Quality::kGood) return;
    const Ntuplet& ntuplet = tracks.ntuplets[i];
    for (int h = 0; h < ntuplet.hit_count; ++h) {
      const int hit = ntuplet.hits[h];
      if (!loses_at_hit(ntuplet.hit_count, tracks.most_hits_of_hit[hit], tracks.best_of_hit[hit] == i + 1)) continue;
      tracks.quality[i] = Quality::kDuplicate;
      return;
    }
    tracks.good_by_first_hit.add(atomics, ntuplet.hits[0], i);
    atomics.add(tracks.first_hit_start[ntuplet.hits[0]], 1);
  }
};

/// Also takes the event's share of the output.
struct NumberTracks : ForEachEvent {
  static constexpr const char* kName = "number_tracks";

  static PIXELTRACK_HD void run_team(const Team auto& team, const Batch& batch, const EventView& event) {
    const int good = team.scan(event.tracks.first_hit_start.data, event.hit_count());
    team.for_each(1, [&](int) PIXELTRACK_LAMBDA {
      event.tally->good_tracks = good;
      event.tally->first_track =
          team.atomics.add(batch.output_sizes->tracks, event.wants_rejected ? event.ntuplet_count() : good);
    });
  }
};

struct WriteTracks : ForEachNtuplet {
  static constexpr const char* kName = "write_tracks";

  static PIXELTRACK_HD void run(const Atomics auto& atomics, const Batch& batch, const EventView& event, int i) {
    const ReconstructionSettings& settings = batch.constants->settings;
    const TrackArrays& tracks = event.tracks;
    const bool good = tracks.quality[i] == Quality::kGood;
    if (!good && !event.wants_rejected) return;
    Tally& tally = *event.tally;
    const int place = good ? place_among_good(tracks, i) : tally.good_tracks + atomics.add(tally.rejected_tracks, 1);
    const Track track =
        make_track(tracks.ntuplets[i], tracks.quality[i], tracks.fitted[i] ? &tracks.fits[i] : nullptr, settings.fit);
    batch.tracks[tally.first_track + place] = track;
    if (can_join_vertex(track, settings.vertices)) {
      event.vertices.unsorted[atomics.add(tally.vertex_tracks, 1)] = make_vertex_track(track, place);
    }
  }

  static PIXELTRACK_HD int place_among_good(const TrackArrays& tracks, int track) {
    const HitList& hits = tracks.ntuplets[track].hits;
    const Chains& others = tracks.good_by_first_hit;
    int place = tracks.first_hit_start[hits[0]];
    for (int other = others.begin(hits[0]); other != Chains::kEnd; other = others.next[other]) {
      place += comes_before(tracks.ntuplets[other].hits, hits) ? 1 : 0;
    }
    return place;
  }
};

}  // namespace pixeltrack::kernels
