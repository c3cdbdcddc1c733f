// Each stage from clusters to vertices, against the plain reference.
#include <algorithm>
#include <cmath>
#include <numbers>
#include <random>

#include "tests/conformance/every_backend.h"
#include "tests/conformance/expectations.h"
#include "tests/reference/reference.h"
#include "tests/support/toy_detector.h"

namespace pixeltrack::test {
namespace {

TEST_P(EveryBackend, HitsAreThoseOfAFloodFill) {
  const Engine reconstruct = engine();
  expect_hits_from_flood_fill(reconstruct(quiet_event(1)));

  // Around 40 % the clusters are at their most tangled. The patches cover corners and big pixels.
  std::mt19937 random(1);
  std::vector<sim::Digi> digis;
  for (const int percent : {3, 15, 30, 40, 50, 90}) {
    for (const auto& [module, row, column] : {std::array{0, 0, 0}, {300, 60, 30}, {1500, 120, 366}}) {
      for (int i = 0; i < 40 * 50; ++i) {
        if (static_cast<int>(random() % 100) >= percent) continue;
        digis.push_back({module + percent, row + i % 40, column + i / 40, static_cast<int>(random() % 100)});
      }
    }
  }
  // Whole columns, where one module ends and the next in the stream begins.
  for (int module = 600; module < 616; ++module) {
    for (int i = 0; i < 6 * kModuleRows; ++i) {
      if (static_cast<int>(random() % 16) > module - 600) continue;
      digis.push_back({module, i % kModuleRows, (i / kModuleRows + kModuleColumns - 3) % kModuleColumns, 99});
    }
  }
  std::shuffle(digis.begin(), digis.end(), random);
  const Result tangled = reconstruct(nominal_encoder().make_event(digis));
  ASSERT_EQ(tangled.pixels.size(), digis.size());
  expect_hits_from_flood_fill(tangled);

  // The order of CMS's software has a shortcut.
  std::ranges::sort(digis, {}, [](const sim::Digi& digi) {
    return std::tuple(nominal().readout->modules[digi.module].detector_id, digi.column, digi.row);
  });
  EXPECT_TRUE(identical(reconstruct(nominal_encoder().make_event(digis)), tangled));
  for (int swap = 0; swap < 40; ++swap) {
    const std::size_t first = random() % (digis.size() - 1);
    std::swap(digis[first], digis[first + 1]);
  }
  EXPECT_TRUE(identical(reconstruct(nominal_encoder().make_event(digis)), tangled));
}

TEST_P(EveryBackend, TallClustersAndHugeChargesAreThoseOfAFloodFill) {
  // Two stripes of whole columns, in an otherwise empty FED. In the first, the previous column is up to 160 pixels
  // back. In the second, only the gap between two pixels of the previous column says whether they are in one cluster.
  std::mt19937 random(3);
  std::vector<sim::Digi> digis;
  for (int i = 0; i < 8 * kModuleRows; ++i) {
    if (random() % 8 != 0) digis.push_back({700, i % kModuleRows, i / kModuleRows, 99});
    if (random() % 3 == 0) digis.push_back({700, i % kModuleRows, i / kModuleRows + 48, 99});
  }
  std::shuffle(digis.begin(), digis.end(), random);
  for (const int least_charge : {100, 65535}) {
    settings.reconstruction.calibration.min_charge = least_charge;
    const Result result = engine()(nominal_encoder().make_event(digis));
    ASSERT_EQ(result.pixels.size(), digis.size());
    expect_hits_from_flood_fill(result);
  }
}

TEST_P(EveryBackend, AFullyLitModuleIsOneClusterWhoseChargeDoesNotOverflow) {
  settings.reconstruction.calibration.min_charge = 65535;
  std::vector<sim::Digi> digis;
  digis.reserve(kModuleRows * kModuleColumns);
  for (int i = 0; i < kModuleRows * kModuleColumns; ++i) digis.push_back({500, i % 160, i / 160, 255});
  const Result result = engine()(nominal_encoder().make_event(digis), {.hits = true});
  ASSERT_EQ(result.hits.size(), 1);
  EXPECT_EQ(result.hits[0].charge, 65535ULL * 160 * 416);
  EXPECT_EQ(result.hits[0].size_y, -1023);
}

/// Every cut moved by up to a factor of four either way, and every switch at random.
ReconstructionSettings random_settings(std::mt19937& random) {
  const auto vary = [&](auto&... values) { ((values *= std::exp2(static_cast<int>(random() % 401) / 100. - 2)), ...); };
  const auto one_in = [&](unsigned n) { return random() % n == 0; };
  ReconstructionSettings settings;
  settings.quadruplets = one_in(4);
  settings.ideal_conditions = one_in(2);
  ShapeCuts& shape = settings.doublets.shape;
  vary(settings.doublets.max_z0, settings.doublets.min_radius, shape.layer0_max_difference, shape.max_difference,
       shape.layer0_min_size, shape.layer1_min_size, shape.max_residual);
  for (LayerPair& pair : settings.pairs) {
    vary(pair.max_delta_iphi, pair.min_z, pair.max_z, pair.max_delta_r);
    if (pair.min_z > pair.max_z) std::swap(pair.min_z, pair.max_z);
    if (one_in(20)) pair.max_delta_iphi = one_in(2) ? 0 : 16384;
    pair.enabled = !one_in(10);
    pair.starts_triplets = !one_in(4);
  }
  LinkSettings& links = settings.links;
  vary(links.min_pt, links.barrel_theta, links.disk_theta, links.max_curvature, links.layer0_max_dca, links.max_dca);
  links.two_sided_curvature = one_in(2);
  links.fishbone_cos2 = one_in(2) ? 0.9995F : links.fishbone_cos2;
  return settings;
}

TEST_P(EveryBackend, NtupletsAreThoseFromAllPairsOfHitsWithAnySettings) {
  EXPECT_GT(expect_ntuplets_of_all_pairs(engine()(simulate({.pileup = 15})), settings.reconstruction), 500);
  std::size_t total = 0;
  for (unsigned seed = 1; seed <= 20; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    settings.reconstruction = random_settings(random);
    total += expect_ntuplets_of_all_pairs(engine()(simulate({.seed = seed, .pileup = 12})), settings.reconstruction);
  }
  EXPECT_GT(total, 2000);
}

TEST_P(EveryBackend, FiltersLoseNoLinkWhereRoundingDecides) {
  settings.reconstruction.links.barrel_theta = settings.reconstruction.links.disk_theta = 2e-6F;
  const RawEvent muons =
      simulate({.pileup = 0, .hard_collision = false, .gun = {.muons = 1000, .min_pt = 50, .max_pt = 99}});
  EXPECT_GT(expect_ntuplets_of_all_pairs(engine()(muons), settings.reconstruction), 5);
}

void expect_fits_of_reference(const Result& result, const ReconstructionSettings& settings) {
  const int max_hits = settings.fit.max_hits;
  std::array<int, 6> tracks_with = {};
  for (const Track& track : result.tracks) {
    if (track.quality != Quality::kGood) continue;
    std::vector<Hit> hits;
    for (int i = 0; i < std::min<int>(track.hit_count, max_hits); ++i) hits.push_back(result.hits[track.hits[i]]);
    SCOPED_TRACE(testing::Message() << hits.size() << " hits, pT " << track.pt());
    expect_fit_near(track, reference::fit_track(hits, nominal(), settings));
    ++tracks_with[hits.size()];
  }
  for (int count = 3; count <= max_hits; ++count) EXPECT_GT(tracks_with[count], 0);
}

TEST_P(EveryBackend, FitsAgreeWithOneInDoublePrecision) {
  const RawEvent event = simulate({.pileup = 10, .gun = {.muons = 200, .min_pt = 1, .max_pt = 200}});
  for (const int max_hits : {4, 5}) {
    settings.reconstruction.fit.max_hits = max_hits;
    settings.reconstruction.fit.true_tangent = max_hits == 5;
    settings.reconstruction.field *= max_hits == 4 ? 1.F : 0.9F;
    for (const FitMethod method : {FitMethod::kBrokenLine, FitMethod::kRiemann}) {
      SCOPED_TRACE(static_cast<int>(method));
      settings.reconstruction.fit.method = method;
      expect_fits_of_reference(engine()(event), settings.reconstruction);
    }
  }
}

TEST_P(EveryBackend, TheRiemannFitKeepsItsPrecisionFromTheSoftestTracksToStraightOnes) {
  ReconstructionSettings& wide = settings.reconstruction;
  wide.fit = {.method = FitMethod::kRiemann, .max_hits = 5};
  wide.doublets.min_radius = 20;
  for (LayerPair& pair : wide.pairs) pair.max_delta_iphi = 2000;
  wide.links = {.min_pt = 0.2F, .max_curvature = 0.05F};
  wide.selection.triplets.min_pt = wide.selection.longer.min_pt = 0;
  const Engine reconstruct = engine();
  for (const double pt : {0.3, 10'000.}) {
    const Result result = reconstruct(
        simulate({.pileup = 0, .hard_collision = false, .gun = {.muons = 200, .min_pt = pt, .max_pt = pt}}));
    EXPECT_GT(result.counts.tracks, 150);
    expect_fits_of_reference(result, wide);
  }
}

TEST_P(EveryBackend, SelectionFollowsItsRules) {
  const RawEvent event = simulate({.pileup = 30});
  for (const FitMethod method : {FitMethod::kBrokenLine, FitMethod::kRiemann}) {
    settings.reconstruction.fit.method = method;
    const Result result = engine()(event);
    std::vector<Quality> quality;
    for (const Track& track : result.tracks) quality.push_back(track.quality);
    EXPECT_TRUE(quality == reference::select_tracks(result, nominal().detector, settings.reconstruction));
    EXPECT_EQ(result.counts.tracks, std::count(quality.begin(), quality.end(), Quality::kGood));
    EXPECT_GT(result.counts.tracks, 200);
    EXPECT_GT(std::count(quality.begin(), quality.end(), Quality::kBad), 20);
  }
}

TEST_P(EveryBackend, EachFitHasItsOwnLimitOnChi2) {
  const RawEvent event = quiet_event(1);
  settings.reconstruction.selection.riemann_chi2_scale = 0;
  EXPECT_GT(engine()(event).counts.tracks, 50);
  settings.reconstruction.fit.method = FitMethod::kRiemann;
  EXPECT_EQ(engine()(event).counts.tracks, 0);
}

TEST_P(EveryBackend, VerticesAreClusteredFittedAndSplit) {
  const RawEvent event = simulate({.seed = 4, .pileup = 40});
  VertexSettings& vertices = settings.reconstruction.vertices;
  const Result by_default = engine()(event);
  expect_vertices_of_reference(by_default, vertices);
  EXPECT_GT(by_default.counts.vertices, 10);

  vertices.split_chi2_per_ndof = 0.5;
  vertices.first_fit_chi2 = 6;
  vertices.final_fit_chi2 = 4;
  vertices.min_hits = 3;
  const Result eager = engine()(event);
  expect_vertices_of_reference(eager, vertices);
  EXPECT_GT(eager.counts.vertices, by_default.counts.vertices + 5);
}

TEST_P(EveryBackend, CoresThatAreNeighboursShareAVertex) {
  const RawEvent event = simulate({.seed = 4, .pileup = 40});
  VertexSettings& vertices = settings.reconstruction.vertices;
  // In the second, many tracks are no cores, and many in reach are not close.
  for (const VertexSettings& start : {VertexSettings(), {.min_hits = 3, .max_distance_chi2 = 1, .min_density = 5}}) {
    vertices = start;
    std::vector<Result> earlier = {engine()(event)};
    for (const VertexMethod method : {VertexMethod::kDbscan, VertexMethod::kIterative}) {
      SCOPED_TRACE(static_cast<int>(method));
      vertices.method = method;
      const Result result = engine()(event);
      expect_vertices_of_reference(result, vertices);
      EXPECT_GT(result.counts.vertices, 10);
      for (const Result& other : earlier) EXPECT_FALSE(identical(result, other));
      earlier.push_back(result);
    }
  }
}

TEST_P(EveryBackend, EveryStageAgreesWithTheReferenceOnRandomDetectors) {
  std::array<int, Track::kMaxHits + 1> good_with = {};
  for (unsigned seed = 1; seed <= 24; ++seed) {
    SCOPED_TRACE(seed);
    ToyDetector toy(seed, seed % 8 == 0 ? kMaxLayers : 3 + static_cast<int>(seed));
    const HitColumns hits = toy.simulate(150);
    settings.reconstruction = toy.preset;
    const Result result = engine(toy.conditions)(hits.input());
    expect_ntuplets_of_all_pairs(result, toy.preset, toy.conditions.detector);
    std::vector<Quality> quality;
    for (const Track& track : result.tracks) {
      quality.push_back(track.quality);
      if (track.quality != Quality::kGood) continue;
      ++good_with[track.hit_count];
      expect_fit_of_toy_track(track, result, toy.conditions, toy.preset);
    }
    EXPECT_TRUE(quality == reference::select_tracks(result, toy.conditions.detector, toy.preset));
    expect_vertices_of_reference(result, toy.preset.vertices);

    Settings on_cpu = cpu_settings();
    on_cpu.reconstruction = toy.preset;
    EXPECT_TRUE(identical(result, Engine(toy.conditions, on_cpu)(hits.input())));
  }
  for (int hits = 3; hits <= Track::kMaxHits; ++hits) EXPECT_GT(good_with[hits], 100) << hits << " hits";
}

TEST_P(EveryBackend, ALayerCanHaveTheMostNeighboursOnBothSides) {
  // Layer 31 lies between 31 cylinders and 32 more, each with one hit of a straight track.
  Conditions conditions = {{"many", {}, {}}, std::nullopt, {}};
  ReconstructionSettings& preset = settings.reconstruction;
  preset.detector = "many";
  preset.pairs.clear();
  HitColumns hits;
  constexpr int kMiddle = kMaxLayers - kMaxNeighbours - 1;
  for (int layer = 0; layer < kMaxLayers; ++layer) {
    const float r = 2 + static_cast<float>(layer);
    conditions.detector.layers.push_back({true, layer});
    conditions.detector.modules.push_back({{r, 0, 0}, {0, 1, 0}, {0, 0, 1}});
    hits.add({.module = static_cast<std::uint16_t>(layer), .var_x = 1e-6F, .var_y = 1e-6F, .x = r, .z = r / 2});
    if (layer != kMiddle) preset.pairs.push_back({std::min(layer, kMiddle), std::max(layer, kMiddle), 100});
  }
  preset.links.fishbone_cos2 = 2;  // all doublets are parallel, and none is to die of that
  EXPECT_EQ(engine(conditions)(hits.input()).counts.ntuplets, kMiddle * kMaxNeighbours);
}

TEST_P(EveryBackend, TheStepsOnRandomDetectorsAreCountedAlike) {
  for (unsigned seed = 31; seed <= 34; ++seed) {
    ToyDetector toy(seed, 12);
    const HitColumns hits = toy.simulate(150);
    settings.reconstruction = toy.preset;
    settings.limits = {};
    const std::int64_t steps =
        reference::count_link_steps(engine(toy.conditions)(hits.input()).hits, toy.conditions.detector, toy.preset);
    for (const std::int64_t limit : {steps, steps - 1}) {
      settings.limits.link_steps = limit;
      EXPECT_EQ(engine(toy.conditions)(hits.input()).status, limit == steps ? Status::kOk : Status::kTooBusy) << seed;
    }
  }
}

}  // namespace
}  // namespace pixeltrack::test
