// Batching, sharing work among devices, and faults.
#include "engine/runtime/scheduler.h"

#include <sched.h>

#include <atomic>
#include <deque>
#include <mutex>
#include <thread>

#include "backends/registry.h"
#include "engine/kernels/pipeline.h"
#include "engine/runtime/pinning.h"
#include "tests/support/engine.h"

namespace pixeltrack::test {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;

struct CountedJob : Job {
  void finish() override { ++finished; }
  bool is_cancelled() const override { return cancelled; }
  std::atomic<int> finished = 0;
  std::atomic<bool> cancelled = false;
};

/// Holds its events until it is opened, or else has no memory for any.
class StandIn final : public Backend {
 public:
  explicit StandIn(int workers) : workers_(workers) {}
  std::string name() const override { return "stand-in"; }
  std::string device() const override { return ""; }
  int workers(int /*threads*/) const override { return workers_; }
  std::unique_ptr<Worker> make_worker() const override { return std::make_unique<Holder>(*this); }

  std::atomic<bool> open = false;
  bool out_of_memory = false;
  std::size_t room = 1;
  mutable std::vector<std::vector<const Event*>> seen;  ///< if `room` is above 1, and there is one worker
  mutable std::atomic<int> taken = 0;

 private:
  struct Holder final : Worker {
    explicit Holder(const StandIn& backend) : owner(backend) {}
    std::size_t batch_size() const override { return owner.room; }
    void run(std::span<const Work> batch) override {
      if (owner.out_of_memory) throw std::bad_alloc();
      if (owner.room > 1) {
        owner.seen.emplace_back();
        for (const Work& work : batch) owner.seen.back().push_back(work.event);
      }
      ++owner.taken;
      while (!owner.open) std::this_thread::yield();
    }
    const StandIn& owner;
  };

  int workers_;
};

class Scheduling : public testing::Test {
 protected:
  Scheduling() {
    settings.runtime = {.backend = "checked", .streams = 1, .batch_size = 4};
    options.threads = 1;
    options.on_batch = [this](std::size_t backend, std::size_t events) {
      const std::lock_guard lock(mutex);
      batches.at(backend).push_back(events);
    };
    options.on_fault = [this](const std::string& cause) {
      const std::lock_guard lock(mutex);
      faults.push_back(cause);
    };
  }

  void submit(Scheduler& scheduler, int count) {
    for (int i = 0; i < count; ++i) {
      CountedJob& job = jobs.emplace_back();
      job.event = {.fragments = raw.fragments(), .products = kEverything};
      scheduler.submit(job);
    }
  }

  void run(int count) {
    const Backends backends = make_backends(nominal(), settings);
    Scheduler scheduler(backends, options);
    submit(scheduler, count);
  }

  void expect_every_result_once() const {
    const Result expected = Engine()(raw);
    for (const CountedJob& job : jobs) {
      EXPECT_EQ(job.finished, 1);
      EXPECT_TRUE(identical(job.result, expected));
    }
  }

  const RawEvent raw = simulate({.pileup = 1});
  Settings settings;
  Scheduler::Options options;
  std::deque<CountedJob> jobs;
  std::mutex mutex;
  std::array<std::vector<std::size_t>, 3> batches;
  std::vector<std::string> faults;
};

TEST_F(Scheduling, ABatchClosesOnSizeAndBothDevicesGetWork) {
  options.batch_wait_ms = 1e6;
  run(24);
  expect_every_result_once();
  EXPECT_EQ(batches[0].size() + batches[1].size(), 6);
  for (int device = 0; device < 2; ++device)
    EXPECT_THAT(batches[device], testing::AllOf(testing::Contains(4), Each(4)));
}

TEST_F(Scheduling, ABatchClosesOnAge) {
  options.batch_wait_ms = 20;
  run(1);
  expect_every_result_once();
  EXPECT_THAT(batches[0], ElementsAre(1));
}

TEST_F(Scheduling, WorkGoesToTheLeastLoaded) {
  Backends backends;
  auto& large = static_cast<StandIn&>(*backends.emplace_back(std::make_unique<StandIn>(6)));
  auto& small = static_cast<StandIn&>(*backends.emplace_back(std::make_unique<StandIn>(2)));
  Scheduler scheduler(backends, options);
  submit(scheduler, 4);
  while (large.taken + small.taken < 4) std::this_thread::yield();
  EXPECT_EQ(large.taken, 3);
  EXPECT_EQ(small.taken, 1);

  // While one is stuck, the other takes the rest.
  small.open = true;
  submit(scheduler, 30);
  while (large.taken + small.taken < 34) std::this_thread::yield();
  EXPECT_LE(large.taken, 6);
  large.open = true;
}

TEST_F(Scheduling, CancelledAndExpiredJobsCostNoWork) {
  Backends backends;
  auto& backend = static_cast<StandIn&>(*backends.emplace_back(std::make_unique<StandIn>(1)));
  Scheduler scheduler(backends, options);
  submit(scheduler, 1);
  while (backend.taken < 1) std::this_thread::yield();
  jobs.resize(4);
  jobs[1].deadline = Job::Clock::now() + std::chrono::milliseconds(1);
  jobs[3].deadline = Job::Clock::now() + std::chrono::hours(1);
  for (int i = 1; i < 4; ++i) {
    jobs[i].bytes = 100;
    scheduler.submit(jobs[i]);
  }
  const auto queued_at = Job::Clock::now();
  jobs[2].cancelled = true;
  EXPECT_EQ(scheduler.queued().events, 3);
  EXPECT_EQ(scheduler.queued().bytes, 300);
  std::this_thread::sleep_until(jobs[1].deadline);
  const auto held_for = Job::Clock::now() - queued_at;
  backend.open = true;
  scheduler.wait();

  EXPECT_EQ(backend.taken, 2);
  EXPECT_EQ(scheduler.queued().bytes, 0);
  EXPECT_EQ(jobs[1].result.status, Status::kExpired);
  EXPECT_THAT(jobs[1].result.message, HasSubstr("time budget"));
  EXPECT_THAT(jobs[2].result.message, HasSubstr("cancelled"));
  EXPECT_EQ(jobs[3].result.status, Status::kOk);
  EXPECT_GE(jobs[3].waited, held_for);
  for (const CountedJob& job : jobs) EXPECT_EQ(job.finished, 1);
}

TEST_F(Scheduling, NoJobExpiresWhileItsBatchFills) {
  options.batch_wait_ms = 1e7;
  const Backends backends = make_backends(nominal(), settings);
  Scheduler scheduler(backends, options);
  submit(scheduler, 1);
  CountedJob& urgent = jobs.emplace_back();
  urgent.event = jobs[0].event;
  urgent.deadline = Job::Clock::now() + std::chrono::minutes(10);
  scheduler.submit(urgent);
  scheduler.wait();
  expect_every_result_once();
}

TEST_F(Scheduling, ABatchStartsWithTheOldestJobAndHasOneSetup) {
  Backends backends;
  auto& backend = static_cast<StandIn&>(*backends.emplace_back(std::make_unique<StandIn>(1)));
  backend.room = 3;
  Scheduler scheduler(backends, options);
  submit(scheduler, 1);
  while (backend.taken < 1) std::this_thread::yield();
  const auto rare = std::make_shared<pixeltrack::Setup>(pixeltrack::Setup{PreparedList(1)});
  jobs.resize(8);
  jobs[2].setup = jobs[7].setup = rare;
  for (int i = 1; i < 8; ++i) scheduler.submit(jobs[i]);
  backend.open = true;
  scheduler.wait();
  const auto job = [&](int i) { return &jobs[i].event; };
  EXPECT_THAT(backend.seen, ElementsAre(ElementsAre(job(0)), ElementsAre(job(1), job(3), job(4)),
                                        ElementsAre(job(2), job(7)), ElementsAre(job(5), job(6))));
}

TEST_F(Scheduling, TheWarmUpReachesEveryWorkerAndReportsOneThatFails) {
  Backends backends;
  auto& backend = static_cast<StandIn&>(*backends.emplace_back(std::make_unique<StandIn>(3)));
  backend.open = true;
  Scheduler scheduler(backends, options);
  scheduler.warm_up();
  EXPECT_EQ(backend.taken, 3);
  backend.out_of_memory = true;
  EXPECT_THAT([&] { scheduler.warm_up(); }, fails_with("fails its warm-up: out of memory"));
}

/// A launch in each device's first batch after its warm-up, which runs every kernel once.
constexpr int kLaunchAfterWarmUp = kernels::Pipeline::kSize + 5;

TEST_F(Scheduling, AFaultMovesTheEventsToAnotherBackEnd) {
  settings.runtime.backend = "checked,cpu";
  settings.checks.fault_at_launch = kLaunchAfterWarmUp;
  run(20);
  expect_every_result_once();
  EXPECT_THAT(faults, ElementsAre(HasSubstr("a kernel has failed")));
  for (const CountedJob& job : jobs) EXPECT_EQ(job.backend, 2);
}

TEST_F(Scheduling, AFaultWithNoOtherBackEndFailsEachEventOnce) {
  settings.checks.fault_at_launch = kLaunchAfterWarmUp;
  run(20);
  EXPECT_EQ(faults.size(), 1);
  for (const CountedJob& job : jobs) {
    EXPECT_EQ(job.finished, 1);
    EXPECT_EQ(job.result.status, Status::kFailed);
    EXPECT_THAT(job.result.message, HasSubstr("a kernel has failed"));
  }
}

TEST_F(Scheduling, FailingEveryEventIsAFault) {
  Backends backends;
  static_cast<StandIn&>(*backends.emplace_back(std::make_unique<StandIn>(1))).out_of_memory = true;
  Scheduler scheduler(backends, options);
  submit(scheduler, Scheduler::kFailuresThatAreAFault - 1);
  scheduler.wait();
  EXPECT_THAT(faults, testing::IsEmpty());
  submit(scheduler, 1);
  scheduler.wait();
  EXPECT_THAT(faults, ElementsAre(HasSubstr("fails every event: out of memory")));
}

TEST_F(Scheduling, OutOfMemorySplitsTheBatchAndFailsOnlyWhatCannotFit) {
  settings.runtime.devices = "0";
  settings.checks.device_bytes = 10 << 20;
  const RawEvent large = simulate({.pileup = 80});
  std::vector<Event> events(9, {.fragments = raw.fragments(), .products = kEverything});
  events[3].fragments = large.fragments();
  std::vector<Result> results = Engine(nominal(), settings).batch(events);
  EXPECT_EQ(results[3].status, Status::kFailed);
  EXPECT_EQ(results[3].message, "out of memory");
  results.erase(results.begin() + 3);
  for (const Result& result : results) EXPECT_TRUE(identical(result, Engine()(raw)));
}

TEST_F(Scheduling, AWarmDeviceAsksItsRuntimeForNoMemory) {
  settings.runtime.devices = "1";
  const Backends backends = make_backends(nominal(), settings);
  ASSERT_EQ(backends.size(), 1);
  EXPECT_EQ(backends[0]->device_index(), 1);
  Scheduler scheduler(backends, options);
  const auto misses_after_an_event = [&] {
    submit(scheduler, 1);
    scheduler.wait();
    return backends[0]->memory_use()[0].misses + backends[0]->memory_use()[1].misses;
  };
  const std::int64_t cold = misses_after_an_event();
  EXPECT_EQ(misses_after_an_event(), cold);
}

TEST(Pinning, ConfinesLaterThreadsAndNamesWhatCannotBeHad) {
  // On a thread of its own, which leaves the other tests alone.
  std::thread([] {
    const int cpu = sched_getcpu();
    pin_threads(std::to_string(cpu) + "-" + std::to_string(cpu), -1);
    std::thread([cpu] {
      cpu_set_t mask = {};
      sched_getaffinity(0, sizeof(mask), &mask);
      EXPECT_EQ(CPU_COUNT(&mask), 1);
      EXPECT_TRUE(CPU_ISSET(cpu, &mask));
    }).join();
    for (const char* list : {"one", "0,", "3-1", "-1", "0-", "0 1", "99999"}) {
      EXPECT_THAT([&] { pin_threads(list, -1); }, fails_with("must be a list such as")) << list;
    }
    EXPECT_THAT([] { pin_threads("1023", -1); }, fails_with("cannot use these CPUs: 1023"));
    EXPECT_THAT([&] { pin_threads(std::to_string(cpu) + ",1023", -1); }, fails_with("cannot use these CPUs: 1023"));
    EXPECT_THAT([] { pin_threads("", 999); }, fails_with("no NUMA node 999"));
  }).join();
}

TEST(Registry, OneBackEndIsMadeWithoutOpeningTheOthers) {
  Settings settings;
  settings.runtime.backend = "cpu,checked";
  settings.checks.device_bytes = 0;
  EXPECT_EQ(make_backend(nominal(), settings)->name(), "cpu");
}

TEST(Registry, NamesWhatCannotBeHad) {
  const auto making = [](const char* backend, const char* devices = "all", const char* allocator = "caching") {
    return [=] {
      Settings settings;
      settings.runtime = {.backend = backend, .devices = devices, .allocator = allocator};
      make_backends(nominal(), settings);
    };
  };
  EXPECT_THAT(making("cpu,auto"), fails_with("Give `auto` alone"));
  EXPECT_THAT(making("cpu,cpu"), fails_with("empty or repeated"));
  EXPECT_THAT(making("cpu,"), fails_with("empty or repeated"));
  EXPECT_THAT(making("checked", "0,2"), fails_with("has no device 2"));
  EXPECT_THAT(making("checked", "first"), fails_with("must be `all` or numbers"));
  EXPECT_THAT(making("cpu", "all", "pool"), fails_with("`runtime.allocator` is `pool`"));

  Settings settings;
  settings.runtime.backend = "checked";
  settings.checks.device_bytes = 1000;
  EXPECT_THAT([&] { make_backends(nominal(), settings); },
              fails_with("device 0 of the checked back end cannot be used: out of memory"));
}

}  // namespace
}  // namespace pixeltrack::test
