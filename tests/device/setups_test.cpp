// Conditions that are prepared while a back end runs, and the memory that goes with them.
#include <deque>

#include "backends/registry.h"
#include "engine/kernels/batch.h"
#include "engine/runtime/scheduler.h"
#include "engine/runtime/warm_up.h"
#include "tests/support/engine.h"

namespace pixeltrack::test {
namespace {

/// Lets go of its setup, as a server's does.
struct ReleasingJob : Job {
  void finish() override { setup = nullptr; }
};

class Setups : public testing::TestWithParam<const char*> {
 protected:
  Setups() {
    settings.runtime = {.backend = GetParam(), .streams = 1, .batch_size = 4};
    presets[1].quadruplets = true;
    moved.beam_spot.z += 1;
    moved.readout->gain_scale.min_gain += 0.5F;
  }

  static std::int64_t total(const Backends& backends, std::int64_t MemoryUse::*field) {
    std::int64_t sum = 0;
    for (const auto& backend : backends) {
      for (const MemoryUse& use : backend->memory_use()) sum += use.*field;
    }
    return sum;
  }

  Result run_alone(Scheduler& scheduler, const RawEvent& event) const {
    ReleasingJob job;
    job.event = {.fragments = event.fragments()};
    scheduler.submit(job);
    scheduler.wait();
    return job.result;
  }

  const RawEvent raw = simulate({.pileup = 1});
  Settings settings;
  std::array<ReconstructionSettings, 2> presets = {};
  Conditions moved = nominal();
};

TEST_P(Setups, EachJobGetsItsOwnAndTheLastOneFreesIt) {
  const Backends backends = make_backends(nominal(), settings);
  const std::int64_t at_first = total(backends, &MemoryUse::live_bytes);
  Scheduler scheduler(backends, {.threads = 2});
  std::vector<std::shared_ptr<const pixeltrack::Setup>> setups = {nullptr};
  std::vector<Result> expected = {Engine()(raw)};
  for (const pixeltrack::Setup& setup : prepare_setups(backends, moved, presets)) {
    Settings alone = cpu_settings();
    alone.reconstruction = presets[setups.size() - 1];
    expected.push_back(Engine(moved, alone)(raw));
    EXPECT_FALSE(identical(expected.back(), expected[expected.size() - 2]));
    setups.push_back(std::make_shared<pixeltrack::Setup>(setup));
  }
  // Presets share the tables of their conditions. Each device holds only the second preset's own cuts besides.
  const std::int64_t own_cuts = settings.runtime.backend == "cpu" ? 0 : sizeof(kernels::Constants);
  constexpr int kAlignment = 128;  // of the arrays in a `Slab`
  const std::int64_t extra = (total(backends, &MemoryUse::live_bytes) - 2 * at_first) / std::ssize(backends);
  EXPECT_LT(std::abs(extra - own_cuts), kAlignment);

  std::deque<ReleasingJob> jobs(12);
  for (std::size_t i = 0; i < jobs.size(); ++i) {
    jobs[i].event = {.fragments = raw.fragments(), .products = kEverything};
    jobs[i].setup = setups[i % 3];
  }
  setups.clear();
  for (ReleasingJob& job : jobs) scheduler.submit(job);
  prepare_setups(backends, nominal(), presets);
  scheduler.wait();
  for (std::size_t i = 0; i < jobs.size(); ++i) EXPECT_TRUE(identical(jobs[i].result, expected[i % 3])) << i;
  EXPECT_EQ(total(backends, &MemoryUse::live_bytes), at_first);
}

TEST_P(Setups, AnEventWithoutAnyIsRefused) {
  const Backends backends = open_backends(settings);
  Scheduler scheduler(backends, {.threads = 1});
  EXPECT_EQ(run_alone(scheduler, raw).status, Status::kNoConditions);
}

TEST_P(Setups, TheWarmUpEventReachesAVertexWhateverTheCuts) {
  settings.reconstruction.clusters.threshold = INT32_MAX;
  const Backends backends = open_backends(settings);
  const Result result = WarmUp(*backends[0]).run(*backends[0]->make_worker());
  EXPECT_EQ(result.counts.errors, 0);
  EXPECT_EQ(result.counts.hits, 16);
  EXPECT_EQ(result.counts.tracks, 4);
  EXPECT_EQ(result.counts.vertices, 1);
}

TEST_P(Setups, MemoryIsKeptAfterAnOrdinaryEventAndOnlyCpuLetsGoAfterARefusedOne) {
  settings.runtime.devices = "0";
  settings.limits.links = 2000;
  const Backends backends = make_backends(nominal(), settings);
  Scheduler scheduler(backends, {.threads = 1});
  ASSERT_EQ(run_alone(scheduler, raw).status, Status::kOk);
  const std::int64_t cached = total(backends, &MemoryUse::cached_bytes);
  const std::int64_t misses = total(backends, &MemoryUse::misses);
  const std::int64_t hits = total(backends, &MemoryUse::hits);
  EXPECT_GT(cached, 0);
  EXPECT_GT(misses, 0);
  run_alone(scheduler, raw);
  EXPECT_EQ(total(backends, &MemoryUse::misses), misses);
  EXPECT_GT(total(backends, &MemoryUse::hits), hits);

  ASSERT_EQ(run_alone(scheduler, simulate({.pileup = 25})).status, Status::kTooBusy);
  // Freeing a device's memory would stall its other streams.
  if (GetParam() == std::string("cpu")) {
    EXPECT_EQ(total(backends, &MemoryUse::cached_bytes), 0);
  } else {
    EXPECT_GE(total(backends, &MemoryUse::cached_bytes), cached);
  }
}

INSTANTIATE_TEST_SUITE_P(On, Setups, testing::Values("cpu", "checked"), [](const auto& test) { return test.param; });

TEST(DeviceMemory, ConditionsThatDoNotFitAreRefusedAndLeaveNothing) {
  Settings settings;
  settings.runtime = {.backend = "cpu,checked"};
  settings.checks.device_bytes = 6 << 20;
  const Backends backends = make_backends(nominal(), settings);
  const std::int64_t live = backends[0]->memory_use()[0].live_bytes;
  EXPECT_THAT(
      [&] {
        prepare_setups(backends, nominal(), {&settings.reconstruction, 1});
      },
      fails_with("checked 0 (the host, with checks) cannot take the conditions: out of memory"));
  EXPECT_EQ(backends[0]->memory_use()[0].live_bytes, live);
}

}  // namespace
}  // namespace pixeltrack::test
