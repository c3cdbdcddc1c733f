// Hits as an event's input.
#include <cmath>
#include <functional>

#include "tests/conformance/every_backend.h"
#include "tests/reference/reference.h"
#include "tests/support/toy_detector.h"

namespace pixeltrack::test {
namespace {

TEST_P(EveryBackend, ARawEventsHitsGiveItsTracksAndVertices) {
  const RawEvent raw = simulate({.pileup = 20});
  for (const bool ideal_conditions : {true, false}) {
    settings.reconstruction.ideal_conditions = ideal_conditions;
    const Result first = engine()(raw);
    const HitColumns hits(first.hits);
    // The description alone, without the readout, is enough.
    for (const Conditions& conditions :
         {nominal(), Conditions{nominal().detector, std::nullopt, nominal().beam_spot}}) {
      const Result again = engine(conditions)(hits.input());
      EXPECT_GT(again.counts.vertices, 5);
      Result with_new_tracks = first;
      with_new_tracks.tracks = again.tracks;
      with_new_tracks.vertices = again.vertices;
      EXPECT_TRUE(identical(with_new_tracks, first));
      EXPECT_EQ(again.counts.words, 0);
      ASSERT_EQ(again.counts.hits, first.counts.hits);
      for (std::size_t i = 0; i < first.hits.size(); ++i) {
        ASSERT_EQ(again.hits[i].iphi, first.hits[i].iphi);
        ASSERT_NEAR(again.hits[i].x_local, first.hits[i].x_local, 1e-4);
        ASSERT_NEAR(again.hits[i].y_local, first.hits[i].y_local, 1e-4);
      }
    }
  }
}

TEST_P(EveryBackend, PositionsInTheDetectorsFrameAreMeasuredFromTheBeamSpot) {
  HitColumns hits;
  hits.add({.module = 7, .var_x = 1e-6F, .var_y = 1e-6F, .x = 3, .y = 1, .z = 2});
  HitInput input = hits.input();
  input.from_beam_spot = false;
  input.size_y = {};
  const Event event = {.fragments = {}, .beam_spot = BeamSpot{0.5F, 1, -2}, .products = kEverything, .hits = input};
  const Result result = engine().batch({&event, 1}).front();
  ASSERT_EQ(result.hits.size(), 1) << result.message;
  EXPECT_EQ((std::array{result.hits[0].x, result.hits[0].y, result.hits[0].z}), (std::array<float, 3>{2.5F, 0, 4}));
  EXPECT_EQ(result.counts.modules, 1);
}

TEST_P(EveryBackend, HitsRawDataAndRefusalsShareABatch) {
  const RawEvent raw = quiet_event(2);
  const Engine reconstruct = engine();
  const Result of_raw = reconstruct(raw);
  const HitColumns hits(of_raw.hits);
  const std::vector<Result> results =
      reconstruct.batch(std::array<Event, 4>{{{.fragments = {}, .products = kEverything, .hits = hits.input()},
                                              {.fragments = raw.fragments(), .hits = hits.input()},
                                              {.fragments = raw.fragments(), .products = kEverything},
                                              {.fragments = {}, .hits = HitInput()}}});
  EXPECT_TRUE(identical(results[0], Engine()(hits.input())));
  EXPECT_EQ(results[1].status, Status::kInvalid);
  EXPECT_THAT(results[1].message, testing::HasSubstr("both raw fragments and hits"));
  EXPECT_TRUE(identical(results[2], of_raw));
  EXPECT_TRUE(identical(results[3], empty_result()));
}

TEST_P(EveryBackend, BadHitsAreInvalidWithTheirCause) {
  const Engine reconstruct = engine();
  const HitColumns good(reconstruct(quiet_event(1)).hits);
  using Damage = std::function<void(HitColumns&)>;
  for (const auto& [damage, cause] : std::vector<std::pair<Damage, const char*>>{
           {[](HitColumns& hits) { hits.module[3] = kModules; }, "hit 3 is on the unknown module 1856"},
           {[](HitColumns& hits) { hits.module[3] = 1 << 16; }, "unknown module 65536"},
           {[](HitColumns& hits) { hits.y.pop_back(); }, "columns differ in length"},
           {[](HitColumns& hits) { hits.size_y.push_back(1); }, "`size_y` has"},
           {[](HitColumns& hits) { hits.module.clear(); }, "`module` has 0 rows"},
           {[](HitColumns& hits) { hits.x[5] = NAN; }, "`x` of hit 5 is not finite"},
           {[](HitColumns& hits) { hits.var_y[0] = INFINITY; }, "`var_y` of hit 0 is not finite"},
           {[](HitColumns& hits) { hits.z[1] = -1e30F; }, "`z` of hit 1 is -1e+30, but must be from"},
           {[](HitColumns& hits) { hits.var_x[2] = 0; }, "`var_x` of hit 2 is 0, but must be from"},
           {[](HitColumns& hits) { hits.size_y[2] = 40'000; }, "`size_y` of hit 2 is 40000"}}) {
    HitColumns hits = good;
    damage(hits);
    const Result result = reconstruct(hits.input());
    EXPECT_EQ(result.status, Status::kInvalid) << cause;
    EXPECT_THAT(result.message, testing::HasSubstr(cause));
  }
  settings.limits.hits = std::ssize(good.module) - 1;
  EXPECT_THAT(engine()(good.input()).message, testing::HasSubstr("`limits.hits`"));
}

TEST_P(EveryBackend, ADetectorWithoutAReadoutRefusesRawData) {
  const Conditions without_readout = {nominal().detector, std::nullopt, {}};
  const Engine reconstruct = engine(without_readout);
  const Result result = reconstruct(quiet_event(1));
  EXPECT_EQ(result.status, Status::kInvalid);
  EXPECT_THAT(result.message, testing::HasSubstr("have no readout"));
  EXPECT_TRUE(identical(reconstruct(RawEvent()), empty_result(without_readout)));
}

TEST_P(EveryBackend, HitsOnTheAxisInOnePlaceAndFarAwayGiveTheSameBits) {
  HitColumns hits;
  std::mt19937 random(1);
  constexpr std::array<float, 8> kValues = {0, -0.F, 1e-30F, 1e-3F, 3, -7, 1e4F, -1e4F};
  const auto any = [&] { return kValues[random() % kValues.size()]; };
  for (int i = 0; i < 600; ++i) {
    const auto module = static_cast<std::uint16_t>(random() % kModules);
    hits.add(
        {.module = module, .var_x = i % 2 == 0 ? 1e-14F : 1e8F, .var_y = 1e-6F, .x = any(), .y = any(), .z = any()});
  }
  const Result result = engine()(hits.input());
  ASSERT_EQ(result.status, Status::kOk) << result.message;
  EXPECT_TRUE(identical(result, Engine()(hits.input())));
  EXPECT_EQ(result.counts.ntuplets, reference::find_ntuplets(result.hits, nominal().detector, {}).is_contained.size());
}

}  // namespace
}  // namespace pixeltrack::test
