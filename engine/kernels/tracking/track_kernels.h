// From n-tuplets to the tracks of the result. The kernels fit each n-tuplet, apply the cuts, reject duplicates in two
// rounds, and write the remaining tracks in order. `engine/physics/selection.h` has the rules.
#pragma once

#include "engine/kernels/kinds.h"
#include "engine/kernels/sort.h"
#include "engine/physics/fit_methods.h"
#include "engine/physics/ranking.h"

namespace pixeltrack::kernels {

/// Lists the n-tuplets that share no doublet with a longer one, so that every thread of a fit has work. It also gives
/// each n-tuplet its extra hits.
struct ChooseFits : ForEachNtuplet {
  static constexpr const char* kName = "choose_fits";

  static PIXELTRACK_HD void run(const Atomics auto& atomics, const Batch& batch, const EventView& event, int i) {
    const TrackArrays& tracks = event.tracks;
    const MethodSettings& settings = batch.constants->settings;
    const Path path = tracks.path(i);
    const bool contained = is_contained(path, event.graph.most_hits);
    const int hit_count = settings.links.fishbone_merges ? add_extra_hits(atomics, event, i) : path.hit_count;
    const int fitted_hits = min(hit_count, settings.fit.max_hits);
    tracks.fitted_hits[i] = contained ? 0 : fitted_hits;
    tracks.quality[i] = Quality::kDuplicate;
    if (contained) return;
    const int list = fitted_hits - kFewestFitHits;
    tracks.to_fit[list][atomics.add(event.tally->fits[list], 1)] = i;
  }

  /// Writes the n-tuplet to the pool again if it has extra hits. Returns how many hits it then has.
  static PIXELTRACK_HD int add_extra_hits(const Atomics auto& atomics, const EventView& event, int i) {
    const Path path = event.tracks.path(i);
    const auto extra_hit_of = [&](int doublet) PIXELTRACK_LAMBDA { return event.graph.extra_hit[doublet]; };
    int count = 0;
    for_each_step_with_extra_hits(path, extra_hit_of, [&](Step /*step*/) PIXELTRACK_LAMBDA { ++count; });
    if (count == path.hit_count) return count;
    auto next = static_cast<int>(atomics.add(event.tally->steps, std::int64_t{count}));
    event.tracks.ntuplets[i] = {next, count};
    for_each_step_with_extra_hits(path, extra_hit_of,
                                  [&](Step step) PIXELTRACK_LAMBDA { event.tracks.steps.put(next++, step); });
    return count;
  }
};

/// One kernel for each method and number of fitted hits, so that the common small fits need few registers.
template <FitMethod Method, int N>
struct FitTracks {
  static constexpr const char* kName = N == 3   ? "fit_3_hits"
                                       : N == 4 ? "fit_4_hits"
                                       : N == 5 ? "fit_5_hits"
                                                : "fit_6_hits";
  static constexpr Items kItems = Items::kNtuplets;
  static PIXELTRACK_HD int count(const EventView& event) { return event.tally->fits[N - kFewestFitHits]; }

  static PIXELTRACK_HD bool is_needed(const MethodSettings& settings) {
    return settings.fit.method == Method && N <= settings.fit.max_hits;
  }

  static PIXELTRACK_HD void run(const Atomics auto& /*atomics*/, const Batch& batch, const EventView& event,
                                int listed) {
    const Constants& constants = *batch.constants;
    const TrackArrays& tracks = event.tracks;
    const int i = tracks.to_fit[N - kFewestFitHits][listed];
    const Path path = tracks.path(i);
    std::array<FitHit<float>, N> hits;
    PIXELTRACK_UNROLL
    for (int h = 0; h < N; ++h) {
      const int hit = path.hit(fitted_place<N>(h, path.hit_count, constants.settings.fit));
      const Point point = event.hits.points[hit];
      const XY<float> variances = event.hits.variances[hit];
      const Aligned<ModuleRow<float>> module = constants.modules[point.module];
      hits[h] = make_fit_hit<float>(point.at, variances.x, variances.y, module);
    }
    if (constants.settings.fit.layer_material > 0) {
      const auto layer_of = [&](int hit) PIXELTRACK_LAMBDA { return event.hits.points[hit].layer; };
      PIXELTRACK_UNROLL
      for (int h = 0; h < N; ++h)
        hits[h].material = material_at<N>(h, path, layer_of, constants.cuts, constants.settings.fit);
    }
    if (constants.settings.field_varies()) correct_for_field(hits, constants.settings);
    const Aligned<TrackFit<float>> fit = {fit_track<Method, N>(hits, constants.settings)};
    tracks.fits.put(i, fit);
    tracks.quality[i] = is_good<Method>(fit, N, constants.settings.selection) ? Quality::kGood : Quality::kBad;
  }
};

template <int N>
using BrokenLineFit = FitTracks<FitMethod::kBrokenLine, N>;
template <int N>
using RiemannFit = FitTracks<FitMethod::kRiemann, N>;

PIXELTRACK_HD Judgement<float> judge_ntuplet(const Constants& constants, const EventView& event, int i) {
  const Path path = event.tracks.path(i);
  const Aligned<TrackFit<float>> fit = event.tracks.fits[i];
  const auto point_of = [&](int hit) PIXELTRACK_LAMBDA { return event.hits.points[hit]; };
  return judge<float>(fit, event.tracks.fitted_hits[i], to_real(path.hit_count),
                      size_cost(path, fit.sz.cot_theta, point_of, constants.settings, constants.cuts),
                      constants.settings, constants.cuts);
}

struct CutByLength : ForEachNtuplet {
  static constexpr const char* kName = "cut_by_length";
  static PIXELTRACK_HD bool is_needed(const MethodSettings& settings) { return settings.selection.has_length_cuts(); }

  static PIXELTRACK_HD void run(const Atomics auto& /*atomics*/, const Batch& batch, const EventView& event, int i) {
    Quality& quality = event.tracks.quality[i];
    if (quality == Quality::kGood && !judge_ntuplet(*batch.constants, event, i).passes) quality = Quality::kBad;
  }
};

/// Makes `track` the holder of a doublet or hit, unless a better track holds it.
PIXELTRACK_HD void claim(const Atomics auto& atomics, const TrackArrays& tracks, std::int32_t& holder, int track) {
  contest(atomics, holder, track + 1, [&](std::int32_t held) PIXELTRACK_LAMBDA {
    return held > 0 && is_better(tracks.fits[held - 1].xy.tip, tracks.path(held - 1), tracks.fits[track].xy.tip,
                                 tracks.path(track), OwnNumber());
  });
}

/// The first round against duplicates: each doublet goes to the best of the good tracks that have it.
struct ClaimDoublets : ForEachNtuplet {
  static constexpr const char* kName = "claim_doublets";
  static PIXELTRACK_HD bool is_needed(const MethodSettings& settings) { return settings.cleans_pairwise(); }

  static PIXELTRACK_HD void run(const Atomics auto& atomics, const Batch& /*batch*/, const EventView& event, int i) {
    const TrackArrays& tracks = event.tracks;
    if (tracks.quality[i] != Quality::kGood) return;
    const Path path = tracks.path(i);
    for (int d = 0; d < path.doublet_count(); ++d) claim(atomics, tracks, tracks.best_of_doublet[path.doublet(d)], i);
  }
};

/// The second round, among the tracks that have won all their doublets.
struct ClaimHits : ForEachNtuplet {
  static constexpr const char* kName = "claim_hits";
  static PIXELTRACK_HD bool is_needed(const MethodSettings& settings) { return settings.cleans_pairwise(); }

  static PIXELTRACK_HD void run(const Atomics auto& atomics, const Batch& /*batch*/, const EventView& event, int i) {
    const TrackArrays& tracks = event.tracks;
    if (tracks.quality[i] != Quality::kGood) return;
    const Path path = tracks.path(i);
    bool loses = false;
    for (int d = 0; d < path.doublet_count() && !loses; ++d) loses = tracks.best_of_doublet[path.doublet(d)] != i + 1;
    if (loses) {
      tracks.quality[i] = Quality::kDuplicate;
      return;
    }
    for (int h = 0; h < path.hit_count; ++h) {
      const int hit = path.hit(h);
      atomics.max(tracks.most_hits_of_hit[hit], path.hit_count);
      if (path.hit_count == 3) claim(atomics, tracks, tracks.best_of_hit[hit], i);
    }
  }
};

/// Lists the tracks that lose at none of their hits.
struct KeepTracks : ForEachNtuplet {
  static constexpr const char* kName = "keep_tracks";
  static PIXELTRACK_HD bool is_needed(const MethodSettings& settings) { return settings.cleans_pairwise(); }

  static PIXELTRACK_HD void run(const Atomics auto& atomics, const Batch& /*batch*/, const EventView& event, int i) {
    const TrackArrays& tracks = event.tracks;
    if (tracks.quality[i] != Quality::kGood) return;
    const Path path = tracks.path(i);
    bool loses = false;
    for (int h = 0; h < path.hit_count && !loses; ++h) {
      const int hit = path.hit(h);
      loses = loses_at_hit(path.hit_count, tracks.most_hits_of_hit[hit], tracks.best_of_hit[hit] == i + 1);
    }
    if (loses) {
      tracks.quality[i] = Quality::kDuplicate;
    } else {
      tracks.good[atomics.add(event.tally->good_tracks, 1)] = {sort_key(path, OwnNumber()), i};
    }
  }
};

/// Sorts the good tracks, and takes the event's share of the batch's output.
struct NumberTracks : ForEachEvent {
  static constexpr const char* kName = "number_tracks";

  static PIXELTRACK_HD void run_team(const Team auto& team, const Batch& batch, const EventView& event) {
    const TrackArrays& tracks = event.tracks;
    const int count = event.tally->good_tracks;
    const Span<GoodTrack> sorted =
        sort(team, tracks.good, tracks.spare_good, count,
             [](const GoodTrack& a, const GoodTrack& b) PIXELTRACK_LAMBDA { return a.key < b.key; });
    team.for_each(count, [&](int place) PIXELTRACK_LAMBDA { tracks.in_order[place] = sorted[place].ntuplet; });
    team.for_each(1, [&](int) PIXELTRACK_LAMBDA {
      event.tally->first_track =
          team.atomics.add(batch.output_sizes->tracks, event.wants_rejected ? event.ntuplet_count() : count);
    });
  }
};

/// `place` is the track's in the event's output.
PIXELTRACK_HD void list_for_vertices(const Atomics auto& atomics, const EventView& event, const Track& track, int place,
                                     const MethodSettings& settings) {
  if (!can_join_vertex(track, settings)) return;
  event.vertices.tracks[atomics.add(event.tally->vertex_tracks, 1)] =
      make_vertex_track(track, place, settings.vertices);
}

/// Its items are the good tracks in order, and then, if rejected ones are wanted, all n-tuplets.
struct WriteTracks {
  static constexpr const char* kName = "write_tracks";
  static constexpr Items kItems = Items::kNtuplets;
  static PIXELTRACK_HD int count(const EventView& event) {
    return event.tally->good_tracks + (event.wants_rejected ? event.ntuplet_count() : 0);
  }

  static PIXELTRACK_HD void run(const Atomics auto& atomics, const Batch& batch, const EventView& event, int item) {
    const MethodSettings& settings = batch.constants->settings;
    const TrackArrays& tracks = event.tracks;
    Tally& tally = *event.tally;
    const bool good = item < tally.good_tracks;
    const int i = good ? tracks.in_order[item] : item - tally.good_tracks;
    if (!good && tracks.quality[i] == Quality::kGood) return;
    const int place = good ? item : tally.good_tracks + atomics.add(tally.rejected_tracks, 1);
    const Path path = tracks.path(i);
    const int fitted_hits = tracks.fitted_hits[i];
    Grade grade = Grade::kHighPurity;
    if (!good)
      grade = settings.grades_tracks() ? event.grading.grades[i] : grade_of(tracks.quality[i], fitted_hits > 0);
    Track track = make_track(path, OwnNumber(), grade, fitted_hits > 0 ? &tracks.fits[i] : nullptr, fitted_hits);
    if (event.wants_layers)
      track.layers = layer_mask(path, [&](int hit) PIXELTRACK_LAMBDA { return event.hits.points[hit].layer; });
    if (path.hit_count > Track::kMaxHits) {
      const int first = atomics.add(batch.output_sizes->long_hits, path.hit_count);
      for (int h = 0; h < path.hit_count; ++h) batch.long_hits[first + h] = path.hit(h);
      track.long_hits_begin = first;
      track.long_hits_end = first + path.hit_count;
    }
    batch.tracks.put(tally.first_track + place, track);
    if (!settings.classifier.has_weights) list_for_vertices(atomics, event, track, place, settings);
  }
};

}  // namespace pixeltrack::kernels
