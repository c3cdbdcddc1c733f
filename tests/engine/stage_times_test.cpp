#include "engine/runtime/stage_times.h"

#include <gtest/gtest.h>

#include <thread>

namespace pixeltrack {
namespace {

TEST(Stopwatch, SharesTheTimeThatWasSetAsideAndCountsItOnce) {
  constexpr std::chrono::duration<double> kStep(0.002);
  StageTimes times;
  times.enable();
  const auto start = std::chrono::steady_clock::now();
  {
    Stopwatch stopwatch(times);
    for (int round = 0; round < 2; ++round) {
      std::this_thread::sleep_for(kStep);
      stopwatch.set_aside();
      std::this_thread::sleep_for(kStep);
      stopwatch.lap("timed");
    }
    std::this_thread::sleep_for(kStep);
    stopwatch.share_out();
    stopwatch.lap("later");
  }
  const std::chrono::duration<double> whole = std::chrono::steady_clock::now() - start;

  const std::vector<StageTime> totals = times.totals();
  ASSERT_EQ(totals.size(), 2);
  EXPECT_EQ(totals[0].name, "timed");
  EXPECT_GE(totals[0].seconds, 5 * kStep.count());
  EXPECT_LE(totals[0].seconds + totals[1].seconds, whole.count());
}

}  // namespace
}  // namespace pixeltrack
