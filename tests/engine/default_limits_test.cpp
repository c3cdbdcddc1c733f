// The default limits lie between the busiest collisions and the noise that would stall a worker.
#include "tests/support/noisy_tower.h"

namespace pixeltrack::test {
namespace {

TEST(DefaultLimits, AdmitPileUp300AndAHeavyIonCollision) {
  const Engine engine;
  EXPECT_EQ(engine(simulate({.pileup = 300}), {}).status, Status::kOk);
  const sim::MuonGun ion = {.muons = 1, .min_pt = 0.2, .max_pt = 1.2, .bunch = 12'000};
  const Result result = engine(simulate({.pileup = 0, .hard_collision = false, .gun = ion}), {});
  EXPECT_EQ(result.status, Status::kOk) << result.message;
  EXPECT_GT(result.counts.hits, 50'000);
}

// A search through 1,200 seeds found these to be the slowest that each limit refuses.
TEST(DefaultLimits, RefuseTheWorstNoisyTowers) {
  const Engine engine;
  EXPECT_THAT(engine(noisy_tower(3, 3000), {}).message, testing::HasSubstr("limits.link_steps"));
  EXPECT_THAT(engine(noisy_tower(891, 16'000), {}).message, testing::HasSubstr("limits.fishbone_pairs"));
}

}  // namespace
}  // namespace pixeltrack::test
