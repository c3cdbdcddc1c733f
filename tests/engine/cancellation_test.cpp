// Giving an event up: because nobody waits for it any more, or because its reply would be too large.
#include <thread>

#include "engine/formats/conditions_files.h"
#include "pixeltrack/pixeltrack.h"
#include "tests/support/files.h"
#include "tests/support/noise.h"

namespace pixeltrack::test {
namespace {

/// Lets the work go on for a number of questions.
class DueAfter final : public Cancellation {
 public:
  explicit DueAfter(int questions) : left_(questions) {}
  bool is_due() const override { return left_-- <= 0; }

 private:
  mutable int left_;
};

Result reconstruct_with(const Engine& engine, const RawEvent& raw, Work work, Products products = kEverything) {
  const Event event = {.fragments = raw.fragments(), .products = products};
  Result result;
  work.event = &event;
  work.result = &result;
  engine.worker().reconstruct({&work, 1});
  return result;
}

TEST(Cancellation, AtAnyPointLeavesNothingOfTheEventAndASoundWorker) {
  const RawEvent raw = simulate({.pileup = 100});
  const Engine engine;
  const Result expected = engine(raw);
  Result cancelled;
  refuse_as_cancelled(cancelled);
  int questions = 0;
  for (;; ++questions) {
    const DueAfter cancellation(questions);
    const Result result = reconstruct_with(engine, raw, {.cancellation = &cancellation});
    if (result.status == Status::kOk) {
      EXPECT_TRUE(identical(result, expected));
      break;
    }
    ASSERT_TRUE(identical(result, cancelled));
  }
  // Few enough to cost nothing.
  EXPECT_THAT(questions, testing::AllOf(testing::Gt(2), testing::Lt(100)));
}

TEST(Cancellation, ADeviceRunsNothingAgainForACancelledEventAndServesItsNeighbour) {
  Settings settings;
  settings.runtime.backend = "checked";
  settings.checks.capacity_scale = 0;  // so the first run only finds that the events need more room
  const RawEvent raw = simulate({.pileup = 1});
  const Event event = {.fragments = raw.fragments(), .products = kEverything};
  const DueAfter at_once(0);
  const DueAfter after_one_run(1);
  std::array<Result, 3> results;

  Engine(nominal(), settings)
      .worker()
      .reconstruct(std::array{Work{&event, &results[0], nullptr, &at_once}, Work{&event, &results[1]},
                              Work{&event, &results[2], nullptr, &after_one_run}});

  EXPECT_EQ(results[0].status, Status::kExpired);
  EXPECT_TRUE(identical(results[1], Engine()(raw)));
  EXPECT_EQ(results[2].status, Status::kExpired);
}

TEST(Cancellation, TheLibraryGivesAnEndlessEventUpAtItsDeadlineOrOnRequest) {
  using Clock = std::chrono::steady_clock;
  const TemporaryFolder folder;
  write_conditions(folder.path(), nominal());
  write_file(folder / "settings.toml", endless_settings());
  const Reconstructor reconstructor({.data = folder.path(), .config = folder / "settings.toml", .backend = "cpu"});
  const RawEvent raw = endless_event();
  Result result;

  reconstructor.reconstruct_until({raw.fragments()}, result, Clock::now() + std::chrono::milliseconds(200));
  EXPECT_EQ(result.status, Status::kExpired);

  result = {};
  std::jthread([&](const std::stop_token& stop) {
    reconstructor.reconstruct_until({raw.fragments()}, result, Clock::time_point::max(), stop);
  }).request_stop();
  EXPECT_EQ(result.status, Status::kExpired);

  reconstructor.reconstruct_until({}, result, Clock::time_point::max());
  EXPECT_EQ(result.status, Status::kOk);
}

TEST(ReplyLimit, RejectedTracksAreCountedBeforeTheyAreMadeAlikeOnHostAndDevice) {
  const RawEvent raw = simulate({.pileup = 1});
  const Result full = Engine()(raw);
  const auto bytes = static_cast<std::int64_t>(full.tracks.size() * sizeof(Track));
  for (const char* backend : {"cpu", "checked"}) {
    SCOPED_TRACE(backend);
    Settings settings;
    settings.runtime.backend = backend;
    const Engine engine(nominal(), settings);
    EXPECT_TRUE(identical(reconstruct_with(engine, raw, {.max_reply_bytes = bytes}), full));
    EXPECT_EQ(reconstruct_with(engine, raw, {.max_reply_bytes = bytes - 1}, {}).status, Status::kOk);
    const Result refused = reconstruct_with(engine, raw, {.max_reply_bytes = bytes - 1});
    EXPECT_EQ(refused.status, Status::kTooBusy);
    EXPECT_THAT(refused.message, testing::HasSubstr("about " + std::to_string(bytes) + " bytes"));
  }
}

}  // namespace
}  // namespace pixeltrack::test
