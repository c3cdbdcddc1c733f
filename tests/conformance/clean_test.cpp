// What the preset clean adds: the classifier, the least errors of hits, and the ranking of vertices.
#include <algorithm>

#include "tests/conformance/every_backend.h"
#include "tests/conformance/expectations.h"

namespace pixeltrack::test {
namespace {

TEST_P(EveryBackend, ScoresAreThoseOfTheReferenceAndDecideWhichTracksAreGood) {
  const ReconstructionSettings preset = settings.reconstruction = shipped_preset("clean");
  const Engine reconstruct = engine();
  const RawEvent event = simulate({.pileup = 40});
  const Result result = reconstruct(event);
  const std::vector<Quality> after_cleaning = reference::select_tracks(result, nominal().detector, preset);
  std::vector<Track> good;
  int failed = 0;
  for (std::size_t i = 0; i < result.tracks.size(); ++i) {
    const Track& track = result.tracks[i];
    if (after_cleaning[i] != Quality::kGood) {
      EXPECT_EQ(std::pair(track.quality, track.score), std::pair(after_cleaning[i], -1.F));
      continue;
    }
    EXPECT_NEAR(track.score, reference::score_of(track, result, nominal().detector, preset.network), 2e-4);
    const bool passes = track.score >= preset.classifier.min_score;
    EXPECT_EQ(track.grade, passes ? Grade::kHighPurity : Grade::kTight);
    EXPECT_EQ(track.quality, passes ? Quality::kGood : Quality::kBad);
    if (passes) good.push_back(track);
    failed += passes ? 0 : 1;
  }
  EXPECT_GT(failed, 50);
  EXPECT_EQ(result.counts.tracks, good.size());
  expect_vertices_of_reference(result, preset.vertices);

  // Without rejected tracks, the cpu back end takes a shorter way through the fit.
  const Result plain = reconstruct(event, {});
  EXPECT_TRUE(plain.tracks == good);
  EXPECT_TRUE(plain.counts == result.counts);
  Settings on_cpu = cpu_settings();
  on_cpu.reconstruction = preset;
  EXPECT_TRUE(identical(result, Engine(nominal(), on_cpu)(event)));
}

TEST_P(EveryBackend, ATripletIsScoredInAnEventWithoutVertices) {
  settings.reconstruction = shipped_preset("clean");
  settings.reconstruction.vertices.min_tracks = 1000;
  const Result result = engine()(quiet_event(1));
  ASSERT_TRUE(result.vertices.empty());
  int triplets = 0;
  for (const Track& track : result.tracks) {
    if (track.score < 0 || track.hit_count > 3) continue;
    EXPECT_NEAR(track.score, reference::score_of(track, result, nominal().detector, settings.reconstruction.network),
                2e-4);
    ++triplets;
  }
  EXPECT_GT(triplets, 5);
}

TEST_P(EveryBackend, TheErrorsOfHitsAreRaisedByTheirPlaceAndWidth) {
  ClusterSettings& clusters = settings.reconstruction.clusters;
  clusters.raises_errors = true;
  clusters.layer0_sigmas = {30e-4F, 31e-4F, 32e-4F, 38e-4F};
  clusters.barrel_sigmas = {1e-4F, 41e-4F, 42e-4F, 43e-4F};
  clusters.disk_sigmas = {51e-4F, 52e-4F, 53e-4F, 54e-4F};
  expect_hits_from_flood_fill(engine()(quiet_event(1)), clusters);
}

TEST_P(EveryBackend, OneStiffTrackDoesNotTakeTheFirstVertexFromTheHardCollision) {
  // Each muon has a vertex of its own, which the default ranks by the muon's pT.
  const RawEvent event = simulate(
      {.pileup = 5, .gun = {.muons = 1, .min_pt = 300, .max_pt = 300, .min_eta = -1, .max_eta = 1, .bunch = 3}});
  const Result by_default = engine()(event);
  EXPECT_LT(by_default.vertices.at(0).ndof, 5);
  settings.reconstruction.vertices = shipped_preset("clean").vertices;
  settings.reconstruction.vertices.rank_max_pt = 5;
  const Result capped = engine()(event);
  EXPECT_GT(capped.vertices.at(0).ndof, 20);
  expect_vertices_of_reference(capped, settings.reconstruction.vertices);
}

}  // namespace
}  // namespace pixeltrack::test
