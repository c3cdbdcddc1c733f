// What the streams of a device ask of its runtime, as seen by a spy in front of a `checked` device.
#include <algorithm>
#include <map>
#include <numeric>
#include <random>

#include "backends/checked/checked.h"
#include "engine/device/device_backend.h"
#include "engine/device/reservation.h"
#include "engine/runtime/warm_up.h"
#include "tests/support/engine.h"

namespace pixeltrack::test {
namespace {

struct Calls {
  int allocations = 0;  ///< these two stall a GPU's every stream
  int frees = 0;
  int ordered_allocations = 0;
  int waits = 0;
  int launches = 0;  ///< also the device's clock, in seconds
};

class SpyTime final : public TimedMarker {
 public:
  explicit SpyTime(int seconds) : seconds_(seconds) {}
  double seconds_since(const TimedMarker& earlier) override {
    return seconds_ - static_cast<const SpyTime&>(earlier).seconds_;
  }

 private:
  int seconds_;
};

class SpyQueue final : public Queue {
 public:
  SpyQueue(std::unique_ptr<Queue> real, Calls& calls) : real_(std::move(real)), calls_(calls) {}

  void copy_to_device(void* to, const void* from, std::size_t bytes) override {
    real_->copy_to_device(to, from, bytes);
  }
  void copy_to_host(void* to, const void* from, std::size_t bytes) override { real_->copy_to_host(to, from, bytes); }
  void zero(void* memory, std::size_t bytes) override { real_->zero(memory, bytes); }
  void launch(const kernels::Launch& launch) override {
    ++calls_.launches;
    real_->launch(launch);
  }
  void wait() override {
    ++calls_.waits;
    real_->wait();
  }
  std::unique_ptr<Marker> mark() override { return real_->mark(); }
  std::unique_ptr<TimedMarker> mark_time() override { return std::make_unique<SpyTime>(calls_.launches); }
  void* allocate_in_order(std::size_t bytes) override {
    ++calls_.ordered_allocations;
    return real_->allocate_in_order(bytes);
  }
  void free_in_order(void* memory) override { real_->free_in_order(memory); }

 private:
  std::unique_ptr<Queue> real_;
  Calls& calls_;
};

class SpyDevice final : public Device {
 public:
  SpyDevice(std::unique_ptr<Device> real, Calls& calls) : real_(std::move(real)), calls_(calls) {}

  std::unique_ptr<Queue> make_queue() override { return std::make_unique<SpyQueue>(real_->make_queue(), calls_); }
  void* allocate(MemoryKind kind, std::size_t bytes) override {
    ++calls_.allocations;
    return real_->allocate(kind, bytes);
  }
  void free(MemoryKind kind, void* memory) override {
    ++calls_.frees;
    real_->free(kind, memory);
  }
  bool has_ordered_memory() const override { return true; }

 private:
  std::unique_ptr<Device> real_;
  Calls& calls_;
};

class Streams : public testing::Test, public Runtime {
 protected:
  static constexpr int kStreams = 3;
  static constexpr int kBatchSize = 8;

  Streams() {
    settings.runtime = {.streams = kStreams, .batch_size = kBatchSize};
    for (int i = 1; i <= 6; ++i) events.push_back(simulate({.pileup = 1}, i));
  }

  std::vector<DeviceInfo> devices() override { return {{"a spy"}}; }
  std::unique_ptr<Device> open(int index, const Settings& given) override {
    return std::make_unique<SpyDevice>(checked::runtime().open(index, given), calls);
  }

  /// As a server starts.
  void start() {
    workers.clear();
    backend = make_device_backend("spy", *this, 0, &nominal(), settings);
    const WarmUp toy(*backend);
    for (int i = 0; i < kStreams; ++i) toy.run(*workers.emplace_back(backend->make_worker()));
  }

  /// With one stream and single events, which says the least about what is to come.
  void warm_up() {
    start();
    for (std::size_t i = 0; i < Reservation::kEventsToWarmUp; ++i) run(0, {&events[i % events.size()]});
    calls = {};
  }

  std::vector<Result> run(std::size_t stream, const std::vector<const RawEvent*>& batch) {
    std::vector<Event> inputs(batch.size());
    std::vector<Result> results(batch.size());
    std::vector<Work> work;
    for (std::size_t i = 0; i < batch.size(); ++i) {
      inputs[i] = {.fragments = batch[i]->fragments(), .products = kEverything};
      work.push_back({&inputs[i], &results[i]});
    }
    workers[stream]->reconstruct(work);
    return results;
  }

  void expect_the_results_of_cpu(std::size_t stream, const std::vector<const RawEvent*>& batch) {
    const std::vector<Result> results = run(stream, batch);
    for (std::size_t i = 0; i < batch.size(); ++i) EXPECT_TRUE(identical(results[i], on_cpu(batch[i])));
  }

  const Result& on_cpu(const RawEvent* event) {
    Settings same_limits = cpu_settings();
    same_limits.limits = settings.limits;
    if (!expected.contains(event)) expected[event] = Engine(nominal(), same_limits)(*event);
    return expected[event];
  }

  std::int64_t cached_on_device() const { return backend->memory_use()[0].cached_bytes; }

  Settings settings;
  Calls calls;
  std::vector<RawEvent> events;
  std::map<const RawEvent*, Result> expected;
  std::unique_ptr<Backend> backend;
  std::vector<std::unique_ptr<Worker>> workers;
};

TEST_F(Streams, OnceWarmNoBatchSizeAndNoRefusedOrRegrownEventCallsTheAllocator) {
  const RawEvent regrown = simulate({.pileup = 6});
  const RawEvent refused = simulate({.pileup = 12});
  settings.limits.hits = Engine()(refused).counts.hits - 1;
  // The first guess at an event's hits then falls short for all but the smallest events.
  settings.checks.capacity_scale = 0.6F;
  ASSERT_EQ(on_cpu(&refused).status, Status::kTooBusy);
  warm_up();
  const std::int64_t held = cached_on_device();
  expect_the_results_of_cpu(1, {&regrown});
  ASSERT_GT(calls.waits, 2) << "it ran more than once";

  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): the test is to repeat
  std::vector<std::size_t> sizes(2 * kBatchSize);
  std::iota(sizes.begin(), sizes.end(), 0);
  std::shuffle(sizes.begin(), sizes.end(), random);
  for (const std::size_t size : sizes) {
    std::vector<const RawEvent*> batch(size / 2 + 1);
    for (const RawEvent*& event : batch) event = &events[random() % events.size()];
    if (size % 2 == 1) batch[random() % batch.size()] = size % 4 == 1 ? &refused : &regrown;
    expect_the_results_of_cpu(random() % kStreams, batch);
  }
  // These do not fit in a stream's block together.
  expect_the_results_of_cpu(2, std::vector(kBatchSize, &refused));
  EXPECT_EQ(std::tuple(calls.allocations, calls.frees, calls.ordered_allocations), std::tuple(0, 0, 0));
  EXPECT_EQ(cached_on_device(), held);
}

TEST_F(Streams, EachHoldsABlockOfUnderTwiceTheLargestBatch) {
  const auto by_words = [&](const RawEvent& a, const RawEvent& b) {
    return on_cpu(&a).counts.words < on_cpu(&b).counts.words;
  };
  const std::vector<const RawEvent*> largest(kBatchSize, &*std::max_element(events.begin(), events.end(), by_words));
  // Without a result to learn from, the cache holds just the block that the batch took.
  settings.limits.links = 1;
  start();
  const std::int64_t at_start = cached_on_device();
  run(0, largest);
  const std::int64_t needed = cached_on_device() - at_start;

  settings.limits = {};
  warm_up();
  run(1, largest);
  EXPECT_LT(cached_on_device(), 2 * kStreams * needed);
}

TEST_F(Streams, AnEventThatExceedsABlockFreesNothingAndCacheBytesHolds) {
  const RawEvent large = simulate({.pileup = 40});
  settings.limits.hits = 4000;
  ASSERT_EQ(on_cpu(&large).status, Status::kTooBusy);
  settings.runtime.batch_size = 1;
  warm_up();
  const std::int64_t reserved = cached_on_device();
  for (int stream = 0; stream < kStreams; ++stream) expect_the_results_of_cpu(stream, {&large});
  EXPECT_THAT(calls.allocations, testing::AllOf(testing::Ge(1), testing::Le(3))) << "only the first time";
  EXPECT_EQ(calls.frees, 0);

  // Now the cache has no room for the large event's block, nor for a full batch on each stream.
  settings.runtime.batch_size = kBatchSize;
  settings.runtime.cache_bytes = 2 * reserved;
  warm_up();
  expect_the_results_of_cpu(0, std::vector<const RawEvent*>(kBatchSize, &events[0]));
  EXPECT_EQ(std::tuple(calls.allocations, calls.frees), std::tuple(0, 0));
  expect_the_results_of_cpu(0, {&large});
  EXPECT_EQ(std::tuple(calls.ordered_allocations, calls.frees), std::tuple(1, 0));
  EXPECT_LE(cached_on_device(), settings.runtime.cache_bytes);
}

TEST_F(Streams, KernelsAreTimedByTheDevicesClockWithoutAWait) {
  start();
  backend->stage_times().enable();
  calls = {};
  expect_the_results_of_cpu(0, {&events[0]});
  EXPECT_EQ(calls.waits, 2);
  double in_kernels = 0;
  for (const StageTime& stage : backend->stage_times().totals()) {
    const bool is_kernel = std::find(kKernelNames.begin(), kKernelNames.end(), stage.name) != kKernelNames.end();
    EXPECT_EQ(stage.seconds > 0, is_kernel) << stage.name;
    in_kernels += stage.seconds;
  }
  EXPECT_EQ(in_kernels, calls.launches);
}

TEST_F(Streams, AFaultNamesTheKernelsInFlight) {
  start();
  settings.checks.fault_at_launch = calls.launches + 2;
  start();
  const std::string message = run(0, {&events[0]})[0].message;
  EXPECT_THAT(message, testing::StartsWith("a kernel has failed"));
  EXPECT_THAT(message, testing::HasSubstr("; kernels in flight: "));
  EXPECT_THAT(message, testing::HasSubstr(", find_vertices"));
}

}  // namespace
}  // namespace pixeltrack::test
