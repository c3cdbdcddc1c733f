// Tracks of any length, the further cuts, material by layer, a varying field, ranked cleaning and picking up hits.
#include <cmath>
#include <map>

#include "tests/conformance/every_backend.h"
#include "tests/conformance/expectations.h"
#include "tests/support/toy_detector.h"

namespace pixeltrack::test {
namespace {

using reference::HitNumbers;

/// The preset with nothing picked up, so that each track of a result is an n-tuplet.
ReconstructionSettings without_pick_up(ReconstructionSettings preset) {
  preset.selection.pick_up.max_distance = 0;
  return preset;
}

/// `ntuplets` is the result of the same event without picking up. Returns how many hits were picked up.
std::size_t expect_ranked_cleaning(const Result& result, const Result& ntuplets, const ToyDetector& toy) {
  const Detector& detector = toy.conditions.detector;
  const auto kept = reference::clean_by_rank(ntuplets, detector, toy.preset).kept;
  std::map<HitNumbers, std::pair<Quality, float>> expected;
  for (const Track& track : ntuplets.tracks) {
    const bool passes = track.fitted && reference::passes_cuts(track, ntuplets, detector, toy.preset);
    expected[reference::hits_of(track, ntuplets)] = {passes ? Quality::kDuplicate : Quality::kBad, track.chi2};
  }
  std::size_t picked_up = 0;
  for (const auto& [hits, row] : kept) {
    const HitNumbers own = reference::hits_of(ntuplets.tracks[row], ntuplets);
    expected.erase(own);
    expected[hits] = {Quality::kGood, ntuplets.tracks[row].chi2};
    picked_up += hits.size() - own.size();
  }
  std::vector<std::pair<HitNumbers, std::pair<Quality, float>>> found;
  for (const Track& track : result.tracks)
    found.push_back({reference::hits_of(track, result), {track.quality, track.chi2}});
  EXPECT_TRUE(found == decltype(found)(expected.begin(), expected.end()));
  EXPECT_EQ(result.counts.tracks, kept.size());
  return picked_up;
}

TEST_P(EveryBackend, TheWholeMethodAgreesWithTheReferenceOnRandomDetectors) {
  std::size_t long_tracks = 0;
  std::size_t picked_up = 0;
  for (unsigned seed = 1; seed <= 20; ++seed) {
    SCOPED_TRACE(seed);
    ToyDetector toy(100 + seed, 6 + static_cast<int>(seed) % 16);
    toy.vary_method();
    const HitColumns hits = toy.simulate(80);
    settings.reconstruction = without_pick_up(toy.preset);
    const Result ntuplets = engine(toy.conditions)(hits.input());
    expect_ntuplets_of_all_pairs(ntuplets, toy.preset, toy.conditions.detector);
    std::vector<Quality> quality;
    for (const Track& track : ntuplets.tracks) {
      quality.push_back(track.quality);
      if (track.quality != Quality::kGood) continue;
      long_tracks += ntuplets.hits_of(track).size() > 6 ? 1 : 0;
      expect_fit_of_toy_track(track, ntuplets, toy.conditions, toy.preset);
    }

    settings.reconstruction = toy.preset;
    const Result result = engine(toy.conditions)(hits.input());
    if (toy.preset.ranks_tracks()) {
      picked_up += expect_ranked_cleaning(result, ntuplets, toy);
    } else {
      EXPECT_TRUE(quality == reference::select_tracks(result, toy.conditions.detector, toy.preset));
    }
    expect_vertices_of_reference(result, toy.preset.vertices);

    Settings on_cpu = cpu_settings();
    on_cpu.reconstruction = toy.preset;
    const Engine cpu(toy.conditions, on_cpu);
    EXPECT_TRUE(identical(result, cpu(hits.input())));
    const Event good_only = {.fragments = {}, .products = {.long_tracks = true}, .hits = hits.input()};
    const std::vector<Result> both = engine(toy.conditions).batch(std::array{good_only, good_only});
    for (const Result& one : both) EXPECT_TRUE(identical(one, cpu.batch({&good_only, 1}).front()));
  }
  EXPECT_GT(long_tracks, 20);
  EXPECT_GT(picked_up, 200);
}

/// Cylinders 1 cm apart, each paired with the next. A layer has eight modules.
struct Cylinders {
  explicit Cylinders(int layers) {
    preset.detector = conditions.detector.name = "cylinders";
    preset.pairs.clear();
    preset.max_hits = kLongestNtuplet;
    preset.links.fishbone_cos2 = 2;
    for (int layer = 0; layer < layers; ++layer) {
      conditions.detector.layers.push_back({true, 8 * layer});
      conditions.detector.modules.resize(8 * (layer + 1), {{radius(layer), 0, 0}, {0, 1, 0}, {0, 0, 1}});
      if (layer > 0)
        preset.pairs.push_back(
            {.inner = layer - 1, .outer = layer, .max_delta_iphi = 100, .starts_triplets = layer == 1});
    }
  }

  static float radius(int layer) { return 3 + static_cast<float>(layer); }
  void add_hit(int layer, int module, float x, float y, float z) {
    hits.add({.module = static_cast<std::uint16_t>(8 * layer + module),
              .var_x = 1e-6F,
              .var_y = 1e-6F,
              .x = x,
              .y = y,
              .z = z});
  }
  /// A straight track along x, which leaves `copies` hits in one place on each layer.
  void add_track(int copies) {
    for (int layer = 0; layer < conditions.detector.layer_count(); ++layer) {
      for (int copy = 0; copy < copies; ++copy) add_hit(layer, copy, radius(layer), 0, radius(layer) / 2);
    }
  }

  Conditions conditions = {};
  ReconstructionSettings preset;
  HitColumns hits;
};

TEST_P(EveryBackend, TheLongestTrackHasFourHitsOnEachOf32Layers) {
  Cylinders toy(40);
  toy.add_track(5);
  toy.preset.links.fishbone_cos2 = 0.99999F;
  toy.preset.selection.cleaning = Cleaning::kRanked;
  toy.preset.selection.pick_up.max_distance = 0.01F;
  settings.reconstruction = toy.preset;
  const Result result = engine(toy.conditions)(toy.hits.input(), {.long_tracks = true});
  ASSERT_EQ(result.tracks.size(), 1) << result.message;
  HitNumbers expected;
  for (std::uint32_t hit = 0; hit < 5 * 32; ++hit) {
    if (hit % 5 < 4) expected.push_back(hit);
  }
  EXPECT_EQ(reference::hits_of(result.tracks[0], result), expected);
  EXPECT_EQ(result.tracks[0].hit_count, 5);
  EXPECT_THAT(result.tracks[0].hits, testing::ElementsAre(0, 1, 2, 3, 5));
}

TEST_P(EveryBackend, APresetWithLongTracksIsInvalidUnlessTheyAreAskedFor) {
  settings.reconstruction.max_hits = 6;
  const Result result = engine()(quiet_event(1), {});
  EXPECT_EQ(result.status, Status::kInvalid);
  EXPECT_THAT(result.message, testing::HasSubstr("`products.long_tracks`"));
  EXPECT_GT(engine()(quiet_event(1), {.long_tracks = true}).counts.tracks, 50);
}

TEST_P(EveryBackend, LongNtupletsCountTowardsTheLimitByTheirHits) {
  Cylinders toy(10);
  toy.add_track(2);
  settings.reconstruction = toy.preset;
  settings.checks.capacity_scale = 0.01F;
  settings.limits.ntuplets = 1024 * 10 / 5;
  EXPECT_EQ(engine(toy.conditions)(toy.hits.input()).counts.ntuplets, 1024);
  --settings.limits.ntuplets;
  EXPECT_THAT(engine(toy.conditions)(toy.hits.input()).message, testing::HasSubstr("`limits.ntuplets`"));

  // These have 8^32 paths.
  Cylinders endless(32);
  endless.add_track(8);
  settings.reconstruction = endless.preset;
  settings.limits.ntuplets = 20'000;
  EXPECT_THAT(engine(endless.conditions)(endless.hits.input()).message, testing::HasSubstr("`limits.ntuplets`"));
}

TEST_P(EveryBackend, TheCandidatesForPickingUpAreCountedAlike) {
  ToyDetector toy(7, 10);
  const HitColumns hits = toy.simulate(100);
  toy.preset.selection.cleaning = Cleaning::kRanked;
  toy.preset.selection.pick_up = {0.01F, 3000};
  settings.reconstruction = without_pick_up(toy.preset);
  const std::int64_t candidates =
      reference::clean_by_rank(engine(toy.conditions)(hits.input()), toy.conditions.detector, toy.preset)
          .pick_up_candidates;
  settings.reconstruction = toy.preset;
  settings.limits.pick_up_candidates = candidates;
  EXPECT_EQ(engine(toy.conditions)(hits.input()).status, Status::kOk);
  --settings.limits.pick_up_candidates;
  EXPECT_THAT(engine(toy.conditions)(hits.input()).message, testing::HasSubstr("`limits.pick_up_candidates`"));
}

TEST_P(EveryBackend, AFieldThatFallsAlongZLeavesTheMomentumRight) {
  // The particle is followed in small steps through a solenoid's field, whose radial part is -r B'(z) / 2.
  Cylinders toy(12);
  toy.preset.field_z2 = -1e-5F;
  toy.preset.fit.spread_hits = true;
  constexpr double kStep = 1e-4;  // of the arc in x-y, at first
  std::array<double, 3> at = {};
  std::array<double, 3> p = {1, 0, 9};
  for (int layer = 0; layer < 12;) {
    const double fall = -toy.preset.field * toy.preset.field_z2 * at[2];
    const std::array<double, 3> b = {at[0] * fall, at[1] * fall, toy.preset.field - fall * at[2]};
    p = {p[0] + kStep * (p[1] * b[2] - p[2] * b[1]), p[1] + kStep * (p[2] * b[0] - p[0] * b[2]),
         p[2] + kStep * (p[0] * b[1] - p[1] * b[0])};
    for (int i = 0; i < 3; ++i) at[i] += kStep * p[i];
    if (std::hypot(at[0], at[1]) < Cylinders::radius(layer)) continue;
    toy.add_hit(layer++, 0, static_cast<float>(at[0]), static_cast<float>(at[1]), static_cast<float>(at[2]));
  }
  const auto fitted_q_over_pt = [&] {
    settings.reconstruction = toy.preset;
    return engine(toy.conditions)(toy.hits.input()).tracks.at(0).q_over_pt;
  };
  EXPECT_NEAR(fitted_q_over_pt(), 1, 0.002);
  toy.preset.field_z2 = 0;
  EXPECT_LT(fitted_q_over_pt(), 0.9);
}

}  // namespace
}  // namespace pixeltrack::test
