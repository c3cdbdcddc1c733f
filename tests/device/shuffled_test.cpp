// The first check: any order of work, with bounds checked. The conformance suite runs whole events through it.
#include "tests/device/toy_kernels.h"

#include <gtest/gtest.h>

namespace pixeltrack::test {
namespace {

template <class Kernel>
Toy run_shuffled(std::uint64_t seed, Kernel kernel) {
  Toy toy;
  checked::run_teams_shuffled<Toy>(Toy::kTeams, seed, [&](const auto& team) { kernel(toy, team); });
  return toy;
}

template <class Kernel>
bool depends_on_order(Kernel kernel) {
  return run_shuffled(1, kernel) != run_shuffled(2, kernel);
}

TEST(Shuffled, PassesASoundKernel) {
  const auto sound = [](Toy& toy, const auto& team) { toy.sound(team); };
  EXPECT_FALSE(depends_on_order(sound));
  EXPECT_EQ(run_shuffled(1, sound).total, 66 * Toy::kSize);
}

TEST(Shuffled, CatchesKernelsThatDependOnOrder) {
  EXPECT_TRUE(depends_on_order([](Toy& toy, const auto& team) { toy.appends_where_order_matters(team); }));
  EXPECT_TRUE(depends_on_order([](Toy& toy, const auto& team) { toy.lacks_a_barrier(team); }));
}

TEST(ShuffledDeathTest, CatchesAnOverrunIntoTheNextArray) {
  EXPECT_DEATH(run_shuffled(1, [](Toy& toy, const auto& team) { toy.overruns_a_span(team); }),
               "element 12 of an array of 12");
}

TEST(ShuffledDeathTest, CatchesAnOverrunOfARawPointer) {
  if (!std::string_view(PIXELTRACK_SANITIZE).starts_with("address"))
    GTEST_SKIP() << "it takes ASan: scripts/test --sanitize";
  EXPECT_DEATH(run_shuffled(1, [](Toy& toy, const auto& team) { toy.overruns_a_buffer(team); }),
               "heap-buffer-overflow");
}

}  // namespace
}  // namespace pixeltrack::test
