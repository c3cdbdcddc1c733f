// Whole events: the same bits everywhere, products, beam spots and limits.
#include <cmath>

#include "engine/formats/conditions_files.h"
#include "engine/formats/event_files.h"
#include "tests/conformance/every_backend.h"
#include "tests/reference/reference.h"
#include "tests/support/files.h"

namespace pixeltrack::test {
namespace {

using testing::HasSubstr;

Event everything_of(const RawEvent& raw) {
  return {.fragments = raw.fragments(), .products = kEverything};
}

/// Against the cpu back end without SIMD, one event at a time.
void expect_the_same_bits(const Conditions& conditions, const Settings& settings, std::span<const RawEvent> raw) {
  Settings plain = settings;
  plain.runtime = {.backend = "cpu", .instruction_set = "scalar"};
  const Engine baseline(conditions, plain);
  std::vector<Event> events;
  for (const RawEvent& event : raw) events.push_back(everything_of(event));
  const std::vector<Result> results = Engine(conditions, settings).batch(events);
  for (std::size_t i = 0; i < raw.size(); ++i) {
    EXPECT_EQ(results[i].status, Status::kOk);
    EXPECT_TRUE(identical(results[i], baseline(raw[i]))) << "event " << i + 1;
  }
}

TEST_P(EveryBackend, SimulatedEventsGiveTheSameBits) {
  const std::array events = {simulate({.pileup = 50}), RawEvent(), quiet_event(1), quiet_event(2)};
  expect_the_same_bits(nominal(), settings, events);
  settings.reconstruction.quadruplets = true;
  settings.reconstruction.ideal_conditions = false;
  settings.reconstruction.fit.max_hits = 5;
  settings.reconstruction.fit.true_tangent = true;
  expect_the_same_bits(nominal(), settings, events);
}

TEST_P(EveryBackend, TheOtherMethodsGiveTheSameBits) {
  const std::array events = {simulate({.pileup = 25}), RawEvent(), quiet_event(1)};
  settings.reconstruction.fit = {.method = FitMethod::kRiemann, .max_hits = 5};
  for (const VertexMethod method : {VertexMethod::kDbscan, VertexMethod::kIterative}) {
    settings.reconstruction.vertices.method = method;
    expect_the_same_bits(nominal(), settings, events);
  }
}

TEST_P(EveryBackend, ReferenceEventsGiveTheSameBits) {
  PIXELTRACK_SKIP_WITHOUT_REFERENCE_DATA();
  for (const char* name : {"cms", "faults", "masked"}) {
    SCOPED_TRACE(name);
    expect_the_same_bits(read_conditions(reference_data() / name), settings, read_events(reference_data() / name));
  }
}

TEST_P(EveryBackend, NoAllocatorTeamSizeOrCapacityChangesABit) {
  const std::array events = {quiet_event(1), RawEvent(), quiet_event(2)};
  using Case = std::tuple<const char*, int, float>;
  for (const auto& [allocator, team_size, capacity] :
       {Case{"plain", 1, 0}, {"managed", 33, 0.05F}, {"async", 256, 1}}) {
    SCOPED_TRACE(allocator);
    settings.runtime.allocator = allocator;
    settings.runtime.team_size = team_size;
    settings.checks.capacity_scale = capacity;
    ++settings.checks.seed;
    try {
      expect_the_same_bits(nominal(), settings, events);
    } catch (const Error& error) {
      EXPECT_THAT(error.what(), HasSubstr("has no stream-ordered memory"));
    }
  }
}

TEST_P(EveryBackend, EmptyEventsAndAnEnormousOneShareABatch) {
  expect_the_same_bits(nominal(), settings, std::vector<RawEvent>(3));
  expect_the_same_bits(nominal(), settings,
                       std::array{RawEvent(), simulate({.pileup = 150}), quiet_event(1), RawEvent()});
  EXPECT_THAT(engine().batch({}), testing::IsEmpty());
}

TEST_P(EveryBackend, ProductsChangeNothingElse) {
  const RawEvent raw = quiet_event(1);
  const Engine reconstruct = engine();
  Result expected = reconstruct(raw);
  ASSERT_EQ(expected.tracks.size(), expected.counts.ntuplets);
  ASSERT_EQ(expected.hits.size(), expected.counts.hits);
  expected.pixels.clear();
  EXPECT_TRUE(identical(reconstruct(raw, {.hits = true, .rejected_tracks = true}), expected));
  expected.hits.clear();
  std::erase_if(expected.tracks, [](const Track& track) { return track.quality != Quality::kGood; });
  EXPECT_TRUE(identical(reconstruct(raw, {}), expected));
}

TEST_P(EveryBackend, AnEventsOwnBeamSpotWinsIfItIsUsable) {
  const RawEvent raw = quiet_event(1);
  Conditions moved = nominal();
  moved.beam_spot = {0.01F, -0.02F, 1.5F};
  std::vector<Event> events(5, everything_of(raw));
  events[0].beam_spot = moved.beam_spot;
  events[1].beam_spot = {0, NAN, 0};
  events[3].beam_spot = {0, 0, 1e30F};
  events[4].beam_spot = {100, -100, 100};

  const std::vector<Result> results = engine().batch(events);

  EXPECT_TRUE(identical(results[0], engine(moved)(raw)));
  EXPECT_TRUE(identical(results[2], engine()(raw)));
  EXPECT_FALSE(identical(results[0], results[2]));
  for (const int bad : {1, 3}) {
    EXPECT_EQ(results[bad].status, Status::kInvalid);
    EXPECT_THAT(results[bad].message, HasSubstr("beam spot"));
  }
  EXPECT_TRUE(identical(results[4], Engine().batch(std::array{events[4]})[0]));
}

TEST_P(EveryBackend, AnEventOverALimitLeavesItsNeighboursIntact) {
  const RawEvent quiet = simulate({.pileup = 0, .hard_collision = false, .gun = {.muons = 5}});
  const RawEvent busy = quiet_event(2);
  const Result alone = engine()(quiet);
  const Result full = engine()(busy);
  ASSERT_GT(alone.counts.tracks, 2);
  const std::int64_t links = reference::find_ntuplets(full.hits, nominal().detector, settings.reconstruction).links;

  using Case = std::tuple<const char*, std::int64_t Limits::*, std::int64_t>;
  for (const auto& [name, limit, count] :
       {Case{"words", &Limits::words, full.counts.words}, Case{"hits", &Limits::hits, full.counts.hits},
        Case{"links", &Limits::links, links}, Case{"ntuplets", &Limits::ntuplets, full.counts.ntuplets},
        Case{"hit_triples", &Limits::hit_triples, 5000}}) {
    SCOPED_TRACE(name);
    settings.limits = {};
    settings.limits.*limit = count;
    if (limit != &Limits::hit_triples) {
      EXPECT_TRUE(identical(engine()(busy), full));
    }
    settings.limits.*limit = count - 1;
    const auto results = engine().batch(std::array{everything_of(quiet), everything_of(busy), everything_of(quiet)});
    EXPECT_TRUE(identical(results[0], alone));
    EXPECT_TRUE(identical(results[2], alone));
    Result refusal;
    refusal.status = Status::kTooBusy;
    refusal.message =
        "the event is over the setting `limits." + std::string(name) + "`, which is " + std::to_string(count - 1);
    EXPECT_TRUE(identical(results[1], refusal));
  }
}

TEST_P(EveryBackend, ACheckerboardIsTooBusyByDefault) {
  std::vector<sim::Digi> digis;
  for (const int module : {3, 4, 99, 100, 323, 324}) {
    for (int i = 0; i < 80 * 208; ++i) digis.push_back({module, 2 * (i % 80), 2 * (i / 80), 200});
  }
  const Result result = engine()(nominal_encoder().make_event(digis), {});
  EXPECT_EQ(result.status, Status::kTooBusy);
  EXPECT_THAT(result.message, HasSubstr("limits.hit_triples"));
}

}  // namespace
}  // namespace pixeltrack::test
