// The second check: teams of real threads under TSan, which makes this program fail at the first data race.
#include "tests/device/toy_kernels.h"

#include "data/raw_encoder.h"
#include "tests/support/engine.h"

// NOLINTNEXTLINE(readability-identifier-naming): TSan looks for this name
extern "C" __attribute__((visibility("default"))) const char* __tsan_default_options() {
  return "halt_on_error=1";
}

namespace pixeltrack::test {
namespace {

template <class Kernel>
Toy run_threaded(Kernel kernel) {
  Toy toy;
  checked::run_teams_threaded<Toy>(Toy::kTeams, [&](const auto& team) { kernel(toy, team); });
  return toy;
}

/// TSan forgets old accesses, and takes the barriers' own locks for order, so one run can miss a race.
template <class Kernel>
void run_often(Kernel kernel) {
  for (int i = 0; i < 100; ++i) run_threaded(kernel);
}

TEST(Threaded, PassesASoundKernel) {
  const Toy toy = run_threaded([](Toy& data, const auto& team) { data.sound(team); });
  EXPECT_EQ(toy.total, 66 * Toy::kSize);
  EXPECT_EQ(toy.results[Toy::kPerTeam], 55);
}

TEST(ThreadedDeathTest, CatchesEachRace) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_DEATH(run_often([](Toy& toy, const auto& team) { toy.lacks_a_barrier(team); }), "data race");
  EXPECT_DEATH(run_often([](Toy& toy, const auto& team) { toy.lacks_an_atomic_within_a_team(team); }), "data race");
  EXPECT_DEATH(run_often([](Toy& toy, const auto& team) { toy.lacks_an_atomic_between_teams(team); }), "data race");
}

TEST(Threaded, ThePipelineHasNoRaces) {
  std::vector<sim::Digi> tangle;
  for (int i = 0; i < 900; ++i) {
    if (i % 7 < 4) tangle.push_back({200, i * 11 % 30, i / 30, 100});
  }
  tangle.insert(tangle.end(), 9, tangle[100]);
  const std::array raw = {simulate({.pileup = 6}), RawEvent(), sim::RawEncoder(nominal()).make_event(tangle),
                          simulate({.seed = 2, .pileup = 2})};
  std::vector<Event> events;
  events.reserve(raw.size());
  for (const RawEvent& event : raw) events.push_back({.fragments = event.fragments(), .products = kEverything});
  Settings settings = cpu_settings();
  settings.reconstruction.fit.max_hits = 5;
  // This one joins trees from several threads, beyond all that the default does.
  settings.reconstruction.vertices.method = VertexMethod::kIterative;
  const std::vector<Result> expected = Engine(nominal(), settings).batch(events);
  ASSERT_GT(expected[0].counts.vertices, 2);

  settings.runtime = {.backend = "checked", .devices = "0", .team_size = 24};
  settings.checks.threads = true;
  const std::vector<Result> results = Engine(nominal(), settings).batch(events);
  for (std::size_t i = 0; i < raw.size(); ++i) EXPECT_TRUE(identical(results[i], expected[i]));
}

}  // namespace
}  // namespace pixeltrack::test
