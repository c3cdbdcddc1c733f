// The public `Reconstructor`: its batches, its failover, and the threads that it uses.
#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/parallel_for.h>

#include <mutex>
#include <thread>

#include "engine/formats/conditions_files.h"
#include "engine/kernels/pipeline.h"
#include "pixeltrack/pixeltrack.h"
#include "tests/support/engine.h"
#include "tests/support/files.h"

namespace pixeltrack::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

class Library : public testing::Test {
 protected:
  static constexpr std::size_t kEvents = 4;

  Library() {
    write_conditions(folder_.path(), nominal());
    for (std::size_t i = 0; i < kEvents; ++i) {
      raw[i] = simulate({.pileup = 1}, i + 1);
      events[i] = {.fragments = raw[i].fragments(), .products = kEverything};
    }
  }

  Reconstructor open(const std::string& backend, const std::string& settings = "") {
    write_file(folder_ / "settings.toml", settings);
    return Reconstructor({.data = folder_.path(),
                          .config = folder_ / "settings.toml",
                          .backend = backend,
                          .on_fault = [this](const std::string& cause) {
                            const std::lock_guard lock(mutex_);
                            faults.push_back(cause);
                          }});
  }

  /// Settings for one stream on one `checked` device, which fails in the batch after `good_batches`. The public
  /// interface does not show batches, so the tests count them by this fault.
  static std::string failing_after(int good_batches) {
    // The warm-up launches every kernel. A batch launches those that the settings need, less one or two that its input
    // does not.
    int needed = 0;
    for (int i = 0; i < kernels::Pipeline::kSize; ++i) {
      kernels::visit_kernel(i, [&]<class Kernel>(Kernel) { needed += kernels::is_needed<Kernel>({}) ? 1 : 0; });
    }
    const int launch = kernels::Pipeline::kSize + needed * good_batches + 1;
    return "checks.fault_at_launch = " + std::to_string(launch) +
           "\n[runtime]\ndevices = '0'\nstreams = 1\nbatch_size = 4\nbatch_wait_ms = 10000\n";
  }

  /// Gives each event to `reconstruct` from a thread of its own.
  void reconstruct_from_threads(const Reconstructor& reconstructor) {
    std::array<std::jthread, kEvents> threads;
    for (std::size_t i = 0; i < kEvents; ++i) {
      threads[i] = std::jthread([&, i] { reconstructor.reconstruct(events[i], results[i]); });
    }
  }

  void expect_right_results() {
    const Engine engine;
    for (std::size_t i = 0; i < kEvents; ++i) EXPECT_TRUE(identical(results[i], engine(raw[i]))) << "event " << i;
    results = {};
  }

  void expect_every_status(Status status, const std::string& message) const {
    for (const Result& result : results) {
      EXPECT_EQ(result.status, status);
      EXPECT_THAT(result.message, HasSubstr(message));
    }
  }

  std::array<RawEvent, kEvents> raw;
  std::array<Event, kEvents> events;
  std::array<Result, kEvents> results;
  std::vector<std::string> faults;

 private:
  TemporaryFolder folder_;
  std::mutex mutex_;
};

std::ptrdiff_t threads_of_this_process() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
}

TEST_F(Library, GivesEachOfSeveralEventsItsOwnResult) {
  for (const char* backend : {"cpu", "checked", "checked,cpu"}) {
    SCOPED_TRACE(backend);
    const Reconstructor reconstructor = open(backend, "runtime.batch_size = 3");
    reconstructor.reconstruct_all(events, results);
    expect_right_results();
    reconstruct_from_threads(reconstructor);
    expect_right_results();
    reconstructor.reconstruct_all({}, {});
    EXPECT_THAT([&] { reconstructor.reconstruct_all(events, std::span(results).first(3)); },
                fails_with("got 4 events and 3 results"));
  }
}

TEST_F(Library, TheEventsOfOneCallShareABatch) {
  const Reconstructor reconstructor = open("checked", failing_after(1));
  reconstructor.reconstruct_all(events, results);
  expect_right_results();
  reconstructor.reconstruct_all(events, results);
  expect_every_status(Status::kFailed, "a kernel has failed");
}

TEST_F(Library, TheEventsOfSeveralThreadsShareABatch) {
  const Reconstructor reconstructor = open("checked", failing_after(2));
  // The first thread to call is alone, so its event does not wait for others.
  reconstructor.reconstruct(events[0], results[0]);
  ASSERT_EQ(results[0].status, Status::kOk);
  reconstruct_from_threads(reconstructor);
  expect_right_results();
  reconstruct_from_threads(reconstructor);
  expect_every_status(Status::kFailed, "a kernel has failed");
}

TEST_F(Library, AFaultMovesTheEventsToAnotherBackEndForGood) {
  const Reconstructor reconstructor = open("checked,cpu", failing_after(0));
  for (int round = 0; round < 3; ++round) {
    reconstructor.reconstruct_all(events, results);
    expect_right_results();
    reconstruct_from_threads(reconstructor);
    expect_right_results();
  }
  EXPECT_THAT(faults, ElementsAre(HasSubstr("a kernel has failed")));
}

TEST_F(Library, AFaultWithNoOtherBackEndFailsEveryLaterEventWithItsCause) {
  const Reconstructor reconstructor = open("checked", failing_after(0));
  for (std::size_t i = 0; i < kEvents; ++i) reconstructor.reconstruct(events[i], results[i]);
  expect_every_status(Status::kFailed, "a kernel has failed");
  EXPECT_EQ(faults.size(), 1);
}

TEST_F(Library, EventsPastTheirDeadlineOrStoppedCostTheDeviceNoLaunch) {
  using Clock = std::chrono::steady_clock;
  const Reconstructor reconstructor = open("checked", failing_after(0));
  reconstructor.reconstruct_all(events, results, Clock::time_point::min());
  expect_every_status(Status::kExpired, "time budget");
  std::stop_source source;
  source.request_stop();
  reconstructor.reconstruct_all(events, results, Clock::time_point::max(), source.get_token());
  expect_every_status(Status::kExpired, "cancelled");
  EXPECT_THAT(faults, IsEmpty());
}

TEST_F(Library, StartsNoThreadForSingleEventsOnCpu) {
  const std::ptrdiff_t before = threads_of_this_process();
  const Reconstructor reconstructor = open("cpu", "server.threads = 3");
  for (std::size_t i = 0; i < kEvents; ++i) reconstructor.reconstruct(events[i], results[i]);
  expect_right_results();
  EXPECT_EQ(threads_of_this_process(), before);
  reconstructor.reconstruct_all(events, results);
  EXPECT_EQ(threads_of_this_process(), before + 3);
}

TEST_F(Library, NeitherCapsNorNeedsTheThreadsOfItsHost) {
  constexpr auto kLimit = tbb::global_control::max_allowed_parallelism;
  // With a limit of 1, the thread that waits for the result is the only thread that oneTBB has.
  for (const std::size_t limit : {1, 64}) {
    const tbb::global_control host(kLimit, limit);
    const Reconstructor reconstructor = open("checked,cpu", "server.threads = 1");
    tbb::parallel_for(std::size_t{0}, kEvents,
                      [&](std::size_t i) { reconstructor.reconstruct(events[i], results[i]); });
    expect_right_results();
    EXPECT_EQ(tbb::global_control::active_value(kLimit), limit);
  }
}

TEST_F(Library, NamesTheFedsThatARegionNeeds) {
  const Reconstructor reconstructor = open("cpu");
  EXPECT_EQ(reconstructor.feds_for({}), nominal().readout->feds);
  EXPECT_THAT(reconstructor.feds_for(std::array{Region{0, 1, 0.4F, 0.4F}}).size(),
              testing::AllOf(testing::Gt(4), testing::Lt(70)));
  EXPECT_THAT([&] { reconstructor.feds_for(std::array{Region{0, 1, 0, 0}}); }, fails_with("half-widths"));
}

}  // namespace
}  // namespace pixeltrack::test
