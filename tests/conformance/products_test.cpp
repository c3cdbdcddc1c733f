// What trigger paths ask for: regions, tracks by grade, their details and hits, vertices in space, and counts alone.
#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <set>

#include "engine/runtime/regions.h"
#include "tests/conformance/every_backend.h"
#include "tests/conformance/expectations.h"
#include "tests/support/toy_detector.h"

namespace pixeltrack::test {
namespace {

bool lies_in(const Track& track, std::span<const Region> regions) {
  return std::ranges::any_of(regions, [&](const Region& region) {
    return std::abs(track.eta() - region.eta) <= region.delta_eta && track.zip >= region.min_z &&
           track.zip <= region.max_z &&
           std::abs(std::remainder(track.phi - region.phi, 2 * std::numbers::pi)) <= region.delta_phi;
  });
}

/// The second lies across the seam in phi.
constexpr std::array<Region, 3> kRegions = {
    {{0.3F, 1, 0.5F, 0.4F}, {-1.8F, 3, 0.6F, 0.5F}, {1.5F, -1, 1, 0.6F, -2, 9}}};

TEST_P(EveryBackend, RegionsGiveTheTracksOfTheWholeEventThatLieInThem) {
  const Engine reconstruct = engine();
  const RawEvent raw = simulate({.pileup = 25});
  const Result whole = reconstruct(raw, {.hits = true});
  HitColumns hits;
  for (const Hit& hit : whole.hits) hits.add(hit);
  HitInput input = hits.input();
  input.from_beam_spot = true;

  for (const Event& event : {Event{.fragments = raw.fragments(), .regions = kRegions},
                             Event{.fragments = {}, .hits = input, .regions = kRegions}}) {
    const Result part = reconstruct(event);
    EXPECT_EQ(part.counts.tracks, part.tracks.size());
    EXPECT_TRUE(std::ranges::all_of(part.tracks, [](const Track& track) { return lies_in(track, kRegions); }));
    EXPECT_LT(part.counts.words + part.counts.ntuplets, (whole.counts.words + whole.counts.ntuplets) * 0.7);
    EXPECT_EQ(std::reduce(part.layer_hits.begin(), part.layer_hits.end()), part.counts.hits);
    int inside = 0;
    for (const Track& track : whole.tracks) {
      if (track.hit_count < 4 || !lies_in(track, kRegions)) continue;
      ++inside;
      const auto found = std::ranges::find(part.tracks, track.covariance, &Track::covariance);
      ASSERT_NE(found, part.tracks.end());
      EXPECT_EQ(std::tie(found->phi, found->tip, found->q_over_pt, found->zip),
                std::tie(track.phi, track.tip, track.q_over_pt, track.zip));
      EXPECT_TRUE(!event.hits || found->hits == track.hits);
    }
    EXPECT_GT(inside, 30);
    EXPECT_TRUE(identical(part, Engine()(event)));
  }
}

TEST_P(EveryBackend, TheFedsThatARegionNeedsAreAllThatItReads) {
  const Engine reconstruct = engine();
  const RawEvent raw = quiet_event(1);
  const std::span region = std::span(kRegions).first(1);
  const std::vector<std::uint32_t> feds = RegionMap(nominal(), settings.reconstruction).feds_for(region, std::nullopt);
  EXPECT_LT(feds.size(), nominal().readout->feds.size() * 3 / 4);
  std::vector<Fragment> needed;
  for (const Fragment& fragment : raw.fragments()) {
    if (std::ranges::binary_search(feds, fragment.fed)) needed.push_back(fragment);
  }
  const Result result = reconstruct(Event{.fragments = raw.fragments(), .products = kEverything, .regions = region});
  EXPECT_GT(result.counts.tracks, 0);
  EXPECT_TRUE(identical(result, reconstruct(Event{.fragments = needed, .products = kEverything, .regions = region})));
}

TEST_P(EveryBackend, ARegionThatMakesNoSenseIsRefusedWithItsCause) {
  const Engine reconstruct = engine();
  const std::vector<std::pair<std::vector<Region>, const char*>> cases = {
      {{{NAN, 0, 1, 1}}, "in region 0, eta"},
      {{{0, 0, 1, 1}, {0, 90, 1, 1}}, "in region 1, phi must be in radians"},
      {{{0, 0, -1, 1}}, "half-widths"},
      {{{0, 0, 1, 1, 2, -2}}, "the lower one first"},
      {std::vector<Region>(257, {0, 0, 1, 1}), "at most 256"}};
  for (const auto& [regions, cause] : cases) {
    const Result result = reconstruct(Event{.fragments = {}, .regions = regions});
    EXPECT_EQ(result.status, Status::kInvalid);
    EXPECT_THAT(result.message, testing::HasSubstr(cause));
  }
}

TEST_P(EveryBackend, ALeastGradeGivesJustTheTracksFromThatGradeUp) {
  settings.reconstruction = shipped_preset("run3");
  const Engine reconstruct = engine();
  const RawEvent event = simulate({.pileup = 15});
  const Result all = reconstruct(event);
  for (const Grade least : {Grade::kLoose, Grade::kHighPurity}) {
    Result expected = all;
    expected.tracks = {};
    expected.long_hits = {};
    expected.hits = {};
    expected.pixels = {};
    for (const Track& track : all.tracks) {
      if (track.grade >= least) set_hits(expected.tracks.emplace_back(track), all.hits_of(track), expected);
    }
    EXPECT_EQ(expected.tracks.size() > all.counts.tracks, least == Grade::kLoose);
    EXPECT_FALSE(expected.long_hits.empty());
    EXPECT_TRUE(identical(reconstruct(event, {.long_tracks = true, .least_grade = least}), expected));
  }
}

TEST_P(EveryBackend, TracksHaveTheirLayersTheirNearestVertexAndTheirHitsOnRequest) {
  const Engine reconstruct = engine();
  const RawEvent event = quiet_event(2);
  const std::vector<Hit> hits = reconstruct(event).hits;
  const Result result = reconstruct(event, {.track_details = true, .track_hits = true});
  EXPECT_TRUE(result.hits.empty());
  std::set<std::uint32_t> on_tracks;
  int adopted = 0;
  for (const Track& track : result.tracks) {
    std::uint64_t layers = 0;
    for (const std::uint32_t hit : result.hits_of(track)) {
      layers |= std::uint64_t{1} << layer_of_module(hits[hit].module);
      on_tracks.insert(hit);
    }
    EXPECT_EQ(track.layers, layers);
    const auto distance = [&](const Vertex& vertex) { return std::abs(vertex.z - track.zip); };
    const auto nearest = std::ranges::min_element(result.vertices, {}, distance);
    const bool suits = distance(*nearest) <= 4 * std::sqrt(track.variance(4) + 1 / nearest->weight);
    if (track.vertex < 0 && suits) ++adopted;
    if (track.vertex >= 0 || suits) {
      EXPECT_EQ(track.nearest_vertex, track.vertex >= 0 ? track.vertex : nearest - result.vertices.begin());
    } else if (distance(*nearest) > 1) {
      EXPECT_EQ(track.nearest_vertex, -1);
    }
  }
  EXPECT_GT(adopted, 5);

  std::vector<TrackHit> expected;
  for (const std::uint32_t number : on_tracks) {
    const Hit& hit = hits[number];
    expected.push_back({number, nominal().readout->modules[hit.module].detector_id, hit.module,
                        static_cast<std::uint16_t>(layer_of_module(hit.module)), hit.x_local, hit.y_local, hit.var_x,
                        hit.var_y, hit.x, hit.y, hit.z});
  }
  EXPECT_TRUE(result.track_hits == expected);
}

TEST_P(EveryBackend, TheColumnsThatADeviceLendsHoldTheTracksOfItsRows) {
  if (GetParam().backend == "cpu") GTEST_SKIP() << "`cpu` has no device, and writes its rows into the result";
  const Engine reconstruct = engine();
  const std::array raw = {quiet_event(1), RawEvent(), quiet_event(2)};
  std::array<Event, raw.size()> events;
  std::array<Result, raw.size()> results;
  std::array<TrackColumns, raw.size()> lent;
  std::vector<Work> batch;
  for (std::size_t i = 0; i < raw.size(); ++i) {
    events[i] = {.fragments = raw[i].fragments()};
    batch.push_back({.event = &events[i], .result = &results[i], .lent_tracks = &lent[i]});
  }
  const std::vector<Result> expected = reconstruct.batch(events);
  ASSERT_GT(expected.back().tracks.size(), 20);

  reconstruct.worker().reconstruct(batch);
  for (std::size_t i = 0; i < raw.size(); ++i) {
    EXPECT_TRUE(results[i].tracks.empty());
    results[i].tracks = lent[i].rows();
    EXPECT_TRUE(identical(results[i], expected[i]));
    int hits = 0;
    for (const Track& track : expected[i].tracks) hits += track.hit_count;
    EXPECT_EQ(lent[i].hits, hits);
  }
  reconstruct.worker().end_loans();
}

TEST_P(EveryBackend, AnEventCanStopAfterItsHitsAndGivesTheirCountsAndItsFrame) {
  RawEvent event;
  for (const RawEvent plain = quiet_event(1); const Fragment& fragment : plain.fragments()) {
    std::vector<std::byte> bytes(fragment.bytes.begin(), fragment.bytes.end());
    bytes[3] = std::byte{0xAB};  // the bunch crossing is bits 31 to 20 of the header
    bytes[2] |= std::byte{0xC0};
    event.add(fragment.fed, bytes);
  }
  const std::vector<Hit> hits = engine()(event).hits;
  std::vector<std::uint32_t> by_layer(kLayers);
  for (const Hit& hit : hits) ++by_layer[layer_of_module(hit.module)];

  settings.limits.hit_triples = settings.limits.link_steps = 0;  // no limit on tracking applies
  const BeamSpot beam_spot = {0.01F, 0.02F, 0.3F, 0.001F, 0.002F, 4, 1e-4F, -1e-4F};
  const Result result =
      engine()(Event{.fragments = event.fragments(), .beam_spot = beam_spot, .products = {.stop_after_hits = true}});
  EXPECT_EQ(result.status, Status::kOk);
  EXPECT_EQ(result.layer_hits, by_layer);
  EXPECT_EQ(result.counts.bunch_crossing, 0xABC);
  EXPECT_EQ(result.counts.ntuplets + result.tracks.size() + result.vertices.size(), 0);
  EXPECT_EQ(result.beam_spot, beam_spot);
  EXPECT_EQ(result.field, settings.reconstruction.field);
}

}  // namespace
}  // namespace pixeltrack::test
