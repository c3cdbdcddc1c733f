// The rules of the presets run3 and heavy-ion, against the plain reference.
#include <algorithm>
#include <bit>
#include <cmath>
#include <random>

#include "tests/conformance/every_backend.h"
#include "tests/conformance/expectations.h"
#include "tests/support/toy_detector.h"

namespace pixeltrack::test {
namespace {

void expect_grades_of_reference(const Result& result, const Detector& detector, const ReconstructionSettings& preset) {
  std::vector<Grade> grades;
  for (const Track& track : result.tracks) grades.push_back(track.grade);
  EXPECT_TRUE(grades == reference::grade_tracks(result, detector, preset).grades);
  EXPECT_EQ(result.counts.tracks, std::ranges::count(grades, Grade::kHighPurity));
}

constexpr Products kWithLayers = {
    .hits = true, .pixels = true, .rejected_tracks = true, .long_tracks = true, .track_details = true};

TEST_P(EveryBackend, MorphingJoinsTwoPixelsOnlyAcrossASmallGap) {
  settings.reconstruction = shipped_preset("run3");
  const Engine reconstruct = engine();
  struct Case {
    int module;
    int rows;
    int columns;
    std::size_t hits;
  };
  for (const auto [module, rows, columns, hits] : {Case{0, 0, 3, 1},
                                                   {7, 1, 3, 1},
                                                   {96, 2, 2, 1},
                                                   {0, 0, 4, 2},
                                                   {0, 2, 3, 2},
                                                   {2, 0, 3, 2},
                                                   {2, 1, 2, 1},
                                                   {2, 2, 2, 2},
                                                   {97, 0, 3, 2},
                                                   {320, 0, 3, 2}}) {
    const std::vector<sim::Digi> digis = {{module, 30, 70, 200}, {module, 30 + rows, 70 + columns, 200}};
    EXPECT_EQ(reconstruct(nominal_encoder().make_event(digis)).hits.size(), hits)
        << module << " " << rows << " " << columns;
  }
}

TEST_P(EveryBackend, MorphedClustersAreThoseOfAFloodFillOverBridges) {
  settings.reconstruction = shipped_preset("run3");
  const Engine reconstruct = engine();
  // The patches lie in all four corners of modules, where the rule for rows differs from that for columns.
  std::mt19937 random(1);
  std::vector<sim::Digi> digis;
  for (const int module : {0, 1, 2, 14, 15, 95, 96, 97, 103, 319, 320}) {
    const unsigned percent = 3 + random() % 10;
    for (int i = 0; i < 40 * 60; ++i) {
      if (random() % 100 >= percent) continue;
      digis.push_back(
          {module, (i % 40 + kModuleRows - 20) % kModuleRows, (i / 40 + kModuleColumns - 30) % kModuleColumns, 99});
    }
  }
  std::shuffle(digis.begin(), digis.end(), random);
  const Result result = reconstruct(nominal_encoder().make_event(digis));
  expect_hits_from_flood_fill(result, settings.reconstruction.clusters);
  EXPECT_LT(result.hits.size() + 200, reference::find_clusters(result.pixels).size());

  std::ranges::sort(digis, {}, [](const sim::Digi& digi) {
    return std::tuple(nominal().readout->modules[digi.module].detector_id, digi.column, digi.row);
  });
  EXPECT_TRUE(identical(reconstruct(nominal_encoder().make_event(digis)), result));
}

TEST_P(EveryBackend, ThePresetsOfRun3AgreeWithTheReferenceAtEveryStage) {
  const RawEvent event = simulate({.seed = 2, .pileup = 20, .broken_clusters = 0.3});
  for (const char* name : {"run3", "heavy-ion"}) {
    SCOPED_TRACE(name);
    const ReconstructionSettings preset = settings.reconstruction = shipped_preset(name);
    const Result result = engine()(event, kWithLayers);
    expect_hits_from_flood_fill(result, preset.clusters);
    expect_ntuplets_of_all_pairs(result, preset);
    expect_grades_of_reference(result, nominal().detector, preset);
    expect_vertices_of_reference(result, preset.vertices);
    int with_extra_hits = 0;
    for (const Track& track : result.tracks) {
      if (track.quality != Quality::kGood) continue;
      expect_fit_of_toy_track(track, result, nominal(), preset);
      with_extra_hits += std::cmp_greater(result.hits_of(track).size(), std::popcount(track.layers)) ? 1 : 0;
    }
    EXPECT_GT(with_extra_hits, 20);
    EXPECT_GT(result.counts.vertices, 5);

    Settings on_cpu = cpu_settings();
    on_cpu.reconstruction = preset;
    EXPECT_TRUE(identical(result, Engine(nominal(), on_cpu)(event, kWithLayers)));
  }
}

TEST_P(EveryBackend, MergedHitsAndGradesAgreeWithTheReferenceOnRandomDetectors) {
  std::array<int, kGradeNames.size()> with_grade = {};
  for (unsigned seed = 1; seed <= 8; ++seed) {
    SCOPED_TRACE(seed);
    ToyDetector toy(seed, 5 + static_cast<int>(seed));
    const HitColumns hits = toy.simulate(150);
    toy.preset.max_hits = 4 + static_cast<int>(seed % 4);
    toy.preset.links.fishbone_merges = seed != 1;
    toy.preset.selection.cleaning = Cleaning::kGraded;
    toy.preset.selection.grades.first_exclusive_layer = static_cast<int>(seed % 3);
    toy.preset.selection.grades.alike_chi2 = static_cast<float>(seed * seed);
    settings.reconstruction = toy.preset;
    settings.limits = {};
    const Result result = engine(toy.conditions)(hits.input());
    expect_ntuplets_of_all_pairs(result, toy.preset, toy.conditions.detector);
    expect_grades_of_reference(result, toy.conditions.detector, toy.preset);
    for (const Track& track : result.tracks) ++with_grade.at(static_cast<int>(track.grade));
  }
  for (std::size_t grade = 1; grade < with_grade.size(); ++grade) EXPECT_GT(with_grade[grade], 0) << kGradeNames[grade];
}

TEST_P(EveryBackend, AGradedEventOverTheLimitOnPairsOfTracksIsRefused) {
  const RawEvent event = quiet_event(1);
  settings.reconstruction = shipped_preset("run3");
  const std::int64_t pairs =
      reference::grade_tracks(engine()(event), nominal().detector, settings.reconstruction).track_pairs;
  settings.limits.track_pairs = pairs;
  EXPECT_EQ(engine()(event).status, Status::kOk);
  settings.limits.track_pairs = pairs - 1;
  EXPECT_THAT(engine()(event).message, testing::HasSubstr("limits.track_pairs"));
}

/// Six cylinders, each with two modules at almost the same place, and the hits of `tracks` tracks that fan out in z
/// from one point on the last. A track crosses both modules of each layer in `doubled`.
struct Overlaps {
  Overlaps(const std::vector<int>& doubled, int tracks, ReconstructionSettings& preset) {
    constexpr int kCylinders = 6;
    preset = shipped_preset("run3");
    preset.detector = "overlaps";
    preset.pairs.clear();
    const auto radius = [](int module) {
      const int cylinder = 1 + module / 2;
      return 3.F * static_cast<float>(cylinder) + 0.3F * static_cast<float>(module % 2);
    };
    for (int module = 0; module < 2 * kCylinders; ++module) {
      const int layer = module / 2;
      const float r = radius(module);
      conditions.detector.modules.push_back({{r, 0, 0}, {0, 1, 0}, {0, 0, 1}});
      if (module % 2 == 0) conditions.detector.layers.push_back({true, module});
      if (module % 2 == 0 && layer > 0) preset.pairs.push_back({layer - 1, layer, 1000, -99, 99, 99, layer == 1});
      if (module % 2 == 1 && std::ranges::count(doubled, layer) == 0) continue;
      for (int track = 0; track < (layer + 1 < kCylinders ? tracks : 1); ++track) {
        const float slope = 0.006F * static_cast<float>(track);
        hits.add({.module = static_cast<std::uint16_t>(module),
                  .var_x = 1e-6F,
                  .var_y = 1e-6F,
                  .x = r,
                  .y = r * r / 2000,
                  .z = slope * (r - radius(2 * kCylinders - 2))});
      }
    }
  }

  Conditions conditions = {{"overlaps", {}, {}}, std::nullopt, {}};
  HitColumns hits;
};

TEST_P(EveryBackend, ATrackTakesItsTwoInnermostExtraHitsAndIsFittedBySixOfItsEight) {
  const Overlaps overlaps({1, 2, 4}, 1, settings.reconstruction);
  const Result result = engine(overlaps.conditions)(overlaps.hits.input(), {.hits = true, .long_tracks = true});
  ASSERT_EQ(result.tracks.size(), 1);
  const Track& track = result.tracks[0];
  EXPECT_EQ(track.grade, Grade::kHighPurity);
  EXPECT_THAT(result.hits_of(track), testing::ElementsAre(0, 1, 2, 3, 4, 5, 6, 8));
  std::vector<Hit> fitted;
  for (const int place : {0, 1, 3, 4, 5, 7}) fitted.push_back(result.hits[result.hits_of(track)[place]]);
  expect_fit_near(track, reference::fit_track(fitted, overlaps.conditions, settings.reconstruction));
}

TEST_P(EveryBackend, HitsAreMergedAtACrowdedHitToo) {
  const Overlaps overlaps({4}, 70, settings.reconstruction);
  const Result result = engine(overlaps.conditions)(overlaps.hits.input());
  EXPECT_GT(
      reference::find_ntuplets(result.hits, overlaps.conditions.detector, settings.reconstruction).killed_in_crowds,
      50);
  expect_ntuplets_of_all_pairs(result, settings.reconstruction, overlaps.conditions.detector);
  EXPECT_GT(std::ranges::count_if(result.tracks, [&](const Track& track) { return result.hits_of(track).size() == 7; }),
            50);
}

}  // namespace
}  // namespace pixeltrack::test
