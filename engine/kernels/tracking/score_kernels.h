// The classifier's kernels. They score the good tracks where `WriteTracks` has put them: the longer tracks before the
// vertices are found, and the triplets after. `engine/physics/classifier.h` has the formula.
#pragma once

#include "engine/kernels/tracking/track_kernels.h"
#include "engine/physics/classifier.h"

namespace pixeltrack::kernels {

template <bool Triplets>
struct ScoreTracks {
  static constexpr const char* kName = Triplets ? "score_triplets" : "score_longer";
  static PIXELTRACK_HD bool is_needed(const MethodSettings& settings) { return settings.classifier.has_weights; }
  static constexpr Items kItems = Items::kNtuplets;
  static PIXELTRACK_HD int count(const EventView& event) { return event.tally->good_tracks; }

  static PIXELTRACK_HD void run(const Atomics auto& atomics, const Batch& batch, const EventView& event, int place) {
    const Constants& constants = *batch.constants;
    const Tally& tally = *event.tally;
    const Path path = event.tracks.path(event.tracks.in_order[place]);
    if ((path.hit_count == 3) != Triplets) return;
    Track& track = batch.tracks[tally.first_track + place];
    const auto point_of = [&](int hit) PIXELTRACK_LAMBDA { return Point(event.hits.points[hit]); };
    const auto features =
        make_features(facts_of(track, path, point_of, event.hits.bin_start.data),
                      batch.vertices.data + tally.first_vertex, Triplets ? tally.vertices : 0, Triplets);
    give_score(score_of(features, constants.network), constants.settings.classifier, track);
    if (!Triplets) list_for_vertices(atomics, event, track, place, constants.settings);
  }
};

}  // namespace pixeltrack::kernels
