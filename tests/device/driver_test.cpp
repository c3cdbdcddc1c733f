// What users hear of a driver that cannot be used. CUDA's real runtime meets a mock of the driver.
#include "tests/support/engine.h"
#include "tests/support/process.h"

namespace pixeltrack::test {
namespace {

class Driver : public testing::Test {
 protected:
  void SetUp() override {
    if (!std::filesystem::exists(build_path("lib/pixeltrack/libpixeltrack-cuda.so"))) GTEST_SKIP() << "it takes nvcc";
    ASSERT_EQ(run({program("sim"), "--output", data.path(), "--events", "1", "--pileup", "1"}).status, 0);
  }

  Outcome run_with_driver(const std::string& version, const std::string& backend) const {
    return run({"env", "LD_LIBRARY_PATH=" + build_path("tests/mock_driver").string(), "MOCK_DRIVER_VERSION=" + version,
                program("standalone"), "--data", data.path(), "--backend", backend});
  }

  TemporaryFolder data;
};

TEST_F(Driver, AnOldOneIsNamedWithBothVersions) {
  const auto names_both = testing::ContainsRegex(
      "too old: it supports CUDA 11\\.8, but pixeltrack was built with CUDA 1[2-9]\\.[0-9]+, which needs .*driver");
  const Outcome named = run_with_driver("11080", "cuda");
  EXPECT_EQ(named.status, 1);
  EXPECT_THAT(named.err, names_both);

  const Outcome automatic = run_with_driver("11080", "auto");
  EXPECT_EQ(automatic.status, 0);
  EXPECT_THAT(automatic.err, testing::AllOf(testing::HasSubstr("warning: auto cannot use the cuda"), names_both));
}

TEST_F(Driver, AnErrorGivesTheCallInWordsAndTheRuntimesNameAndText) {
  EXPECT_THAT(
      run_with_driver("99000", "auto").err,
      testing::ContainsRegex("warning: .*: cannot count the devices: [^(]+ \\(cudaError[A-Za-z]+, error [0-9]+\\)"));
}

TEST_F(Driver, AMachineWithoutOneGetsNoWarning) {
  EXPECT_THAT(run_with_driver("0", "cuda").err, testing::HasSubstr("unavailable: no driver"));
  EXPECT_EQ(run_with_driver("0", "auto").err, "");
}

}  // namespace
}  // namespace pixeltrack::test
