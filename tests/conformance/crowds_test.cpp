// Events that crowd their work into a few places: the results are still right, and the work is counted alike.
#include <algorithm>
#include <string>

#include "tests/conformance/every_backend.h"
#include "tests/reference/reference.h"
#include "tests/support/noisy_tower.h"

namespace pixeltrack::test {
namespace {

/// Checks that the event passes with the limit at `count`, with the same result, and is refused just below that.
void expect_counted(Settings settings, const char* name, std::int64_t Limits::*limit, std::int64_t count,
                    const RawEvent& event, const Result& expected) {
  settings.limits.*limit = count;
  EXPECT_TRUE(identical(Engine(nominal(), settings)(event), expected));
  settings.limits.*limit = count - 1;
  const Result refusal = Engine(nominal(), settings)(event);
  EXPECT_EQ(refusal.status, Status::kTooBusy);
  EXPECT_THAT(refusal.message, testing::HasSubstr("`limits." + std::string(name) + "`"));
}

/// The least value of `limits.fishbone_pairs` with which `cpu` takes the event.
std::int64_t fishbone_pairs_of(const RawEvent& event) {
  Settings settings = cpu_settings();
  std::int64_t too_low = -1;
  std::int64_t enough = settings.limits.fishbone_pairs;
  while (enough - too_low > 1) {
    settings.limits.fishbone_pairs = (too_low + enough) / 2;
    const bool passes = Engine(nominal(), settings)(event, {}).status == Status::kOk;
    (passes ? enough : too_low) = settings.limits.fishbone_pairs;
  }
  return enough;
}

void expect_ntuplets(const Result& result, const reference::Ntuplets& expected) {
  ASSERT_EQ(result.status, Status::kOk) << result.message;
  const auto is_same = [&](const Track& track, const auto& ntuplet) {
    return reference::hits_of(track, result) == ntuplet.first;
  };
  EXPECT_TRUE(std::ranges::equal(result.tracks, expected.is_contained, is_same));
}

TEST_P(EveryBackend, NoisyTowersGiveTheNtupletsOfAllPairsAndTheSameCountOfSteps) {
  std::size_t ntuplets = 0;
  for (unsigned seed = 1; seed <= 8; ++seed) {
    SCOPED_TRACE(seed);
    const RawEvent event = noisy_tower(seed, 400);
    const Result result = engine()(event);
    expect_ntuplets(result, reference::find_ntuplets(result.hits, nominal().detector, settings.reconstruction));
    ntuplets += result.tracks.size();
    expect_counted(settings, "link_steps", &Limits::link_steps,
                   reference::count_link_steps(result.hits, nominal().detector, settings.reconstruction), event,
                   result);
  }
  EXPECT_GT(ntuplets, 1000);
}

TEST_P(EveryBackend, TheStepsOfACollisionAreCountedAlike) {
  const RawEvent event = quiet_event(3);
  const Result result = engine()(event);
  const std::int64_t steps = reference::count_link_steps(result.hits, nominal().detector, settings.reconstruction);
  expect_counted(settings, "link_steps", &Limits::link_steps, steps, event, result);

  // The search meets this limit first, but the count of steps is the one that comes first in order.
  settings.limits.links = 1;
  settings.limits.link_steps = steps - 1;
  EXPECT_THAT(engine()(event).message, testing::HasSubstr("limits.link_steps"));
}

TEST_P(EveryBackend, TheFishboneAtCrowdedHitsKillsWhatAllPairsWouldWithFewComparisons) {
  const RawEvent event = noisy_tower(3, 400);
  const Result result = engine()(event);
  const reference::Ntuplets expected =
      reference::find_ntuplets(result.hits, nominal().detector, settings.reconstruction);
  expect_ntuplets(result, expected);
  EXPECT_GT(expected.killed_in_crowds, 20);

  const std::int64_t pairs = fishbone_pairs_of(event);
  EXPECT_LT(pairs, expected.pairs_in_crowds / 3);
  expect_counted(settings, "fishbone_pairs", &Limits::fishbone_pairs, pairs, event, result);
}

TEST_P(EveryBackend, AVertexOfAThousandTracksIsOneVertex) {
  const RawEvent event = simulate({.pileup = 0, .hard_collision = false, .gun = {.muons = 1, .bunch = 1200}});
  const Result result = engine()(event);
  EXPECT_TRUE(identical(result, Engine()(event)));
  ASSERT_FALSE(result.vertices.empty());
  EXPECT_GT(std::ranges::max(result.vertices, {}, &Vertex::ndof).ndof, 600);

  const VertexSettings& cuts = settings.reconstruction.vertices;
  std::vector<float> z;
  for (const Track& track : result.tracks) {
    const bool joins = track.quality == Quality::kGood && track.hit_count >= cuts.min_hits && track.pt() >= cuts.min_pt;
    if (joins) z.push_back(track.zip);
  }
  std::int64_t pairs = 0;
  for (const float own : z)
    pairs += std::ranges::count_if(z, [&](float other) { return std::abs(other - own) <= cuts.max_distance; });
  EXPECT_GT(pairs, 600 * std::ssize(z));
  expect_counted(settings, "vertex_pairs", &Limits::vertex_pairs, pairs, event, result);
}

}  // namespace
}  // namespace pixeltrack::test
