// The kernel of graded cleaning. It grades an event's n-tuplets, and lists those that are good.
#pragma once

#include "engine/kernels/kinds.h"
#include "engine/kernels/tracking/grader.h"

namespace pixeltrack::kernels {

struct GradeTracks : ForEachEvent {
  static constexpr const char* kName = "grade_tracks";
  static PIXELTRACK_HD bool is_needed(const MethodSettings& settings) { return settings.grades_tracks(); }

  /// The n-tuplets, as `Grader` reads them.
  struct Tracks {
    const EventView& event;
    int ntuplets;
    int doublets;
    int hits;

    PIXELTRACK_HD Path path(int i) const { return event.tracks.path(i); }
    PIXELTRACK_HD int fitted_hits(int i) const { return event.tracks.fitted_hits[i]; }
    PIXELTRACK_HD const TrackFit<float>& fit(int i) const { return event.tracks.fits[i]; }
    PIXELTRACK_HD int layer_of(int hit) const { return event.hits.points[hit].layer; }
    static PIXELTRACK_HD int number_of(int hit) { return hit; }
  };

  static PIXELTRACK_HD void run_team(const Team auto& team, const Batch& batch, const EventView& event) {
    const Constants& constants = *batch.constants;
    const Tracks tracks = {event, event.ntuplet_count(), 2 * event.link_count(), event.hit_count()};
    const bool is_whole = Grader<Tracks>(tracks, event.grading, constants.settings.selection, event.tally->track_pairs,
                                         constants.limits.track_pairs)
                              .run(team);
    team.for_each(tracks.ntuplets, [&](int i) PIXELTRACK_LAMBDA {
      if (!is_whole) event.grading.grades[i] = Grade::kBad;  // the host refuses the event
      const Quality quality = event.tracks.quality[i] = quality_of(event.grading.grades[i]);
      if (quality != Quality::kGood) return;
      event.tracks.good[team.atomics.add(event.tally->good_tracks, 1)] = {sort_key(tracks.path(i), OwnNumber()), i};
    });
  }
};

}  // namespace pixeltrack::kernels
