// Gives the result's good tracks their scores. Each SIMD lane runs the classifier on one track.
#include "backends/cpu/tracking/simd/stages.h"

#include "engine/physics/classifier.h"

namespace pixeltrack::cpu::PIXELTRACK_ISA {

[[gnu::noinline]] void score_tracks(const Context& context, const Hits& hits, const Ntuplets& ntuplets,
                                    Array<int> in_order, bool triplets, Result& result) {
  constexpr int kStepsPerTrack = 100;  // for `Checkpoints`
  Arena& scratch = context.scratch;
  const Arena::Scope scope(scratch);
  const Array<int> rows = scratch.array<int>(in_order.size);
  int count = 0;
  for (int row = 0; row < in_order.size; ++row) {
    const Track& track = result.tracks[row];
    rows[count] = row;
    count += static_cast<int>((track.quality == Quality::kGood) & ((track.hit_count == 3) == triplets));
  }
  const auto point_of = [&](int hit) PIXELTRACK_LAMBDA { return hits.stored[hit].point(); };
  const int vertices = triplets ? static_cast<int>(result.vertices.size()) : 0;
  for (int first = 0; first < count; first += kLanes) {
    context.checkpoints.pass(kStepsPerTrack * kLanes);
    std::array<TrackFacts<float>, kLanes> facts;
    for (int lane = 0; lane < kLanes; ++lane) {
      const int row = rows[min(first + lane, count - 1)];  // spare lanes repeat the last track
      facts[lane] = facts_of(result.tracks[row], ntuplets.path(in_order[row]), point_of, hits.bin_start.data);
    }
    const auto features =
        make_features(load_records<TrackFacts<Floats>>(facts.data()), result.vertices.data(), vertices, triplets);
    std::array<float, kLanes> scores;
    store(score_of(features, context.tables.network), scores.data());
    for (int lane = 0; lane < min(kLanes, count - first); ++lane)
      give_score(scores[lane], context.tables.settings.classifier, result.tracks[rows[first + lane]]);
  }
}

}  // namespace pixeltrack::cpu::PIXELTRACK_ISA
