// The programs with `--backend cuda`, on the interpreter.
#include <gmock/gmock.h>

#include <cstdlib>

#include "tests/service/fixtures.h"

namespace pixeltrack::test {
namespace {

/// `command` gets a folder for its tables.
std::string tables_from(Words command) {
  const TemporaryFolder folder;
  command.insert(command.end(), {"--output", folder.path()});
  const Outcome outcome = run(command);
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  return read_tables(folder.path());
}

std::string standalone_tables(const std::filesystem::path& data, const char* backend) {
  return tables_from({program("standalone"), "--data", data, "--backend", backend});
}

/// The parameter is a reference data set, or `simulated`.
class InterpretedCuda : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    setenv("PIXELTRACK_MODULE_PATH", build_path("tests/interpreter/module").c_str(), 1);
    if (GetParam() == "simulated") {
      data = sample_.emplace(9).path();
    } else {
      PIXELTRACK_SKIP_WITHOUT_REFERENCE_DATA();
      data = reference_data() / GetParam();
    }
  }

  std::filesystem::path data;

 private:
  std::optional<Sample> sample_;
};

TEST_P(InterpretedCuda, WritesTheTablesOfCpu) {
  EXPECT_TRUE(standalone_tables(data, "cuda") == standalone_tables(data, "cpu"));
}

TEST_P(InterpretedCuda, DoesSoThroughTheServer) {
  ServerProcess server(data, "", {"--backend", "cuda"});
  EXPECT_THAT(server.process().err(), testing::HasSubstr("PTX interpreter"));
  EXPECT_TRUE(tables_from(replay_command(server.address(), data)) == standalone_tables(data, "cpu"));
}

INSTANTIATE_TEST_SUITE_P(Programs, InterpretedCuda, testing::Values("simulated", "cms", "faults", "masked", "ttbar"),
                         [](const auto& choice) { return choice.param; });

TEST(GpuModel, WritesTheTablesOfCpuAndEndsWithTheSameFiguresEachTime) {
  const Sample sample;
  const Words command = {build_path("tests/interpreter/gpu_model"), "--data", sample.path()};
  EXPECT_TRUE(tables_from(command) == standalone_tables(sample.path(), "cpu"));
  const std::string report = run(command).out;
  EXPECT_THAT(report, testing::ContainsRegex("\n[1-9][0-9]+ warp instructions and [0-9.]+ us per event .model.\n$"));
  EXPECT_EQ(run(command).out, report);
}

TEST(GpuModel, NamesWhatIsWrongWithItsFlags) {
  const Sample sample(1);
  for (const auto& [flags, cause] : {std::pair<Words, const char*>{{"--events", "0"}, "--events is `0`"},
                                     {{"--events", "3x"}, "--events is `3x`"},
                                     {{"stray"}, "`stray` belongs to no flag"},
                                     {{"--data", "/no/such/folder"}, "/no/such/folder"},
                                     {{"--lines", "NoSuchKernel"}, "no kernel that ran has `NoSuchKernel`"}}) {
    Words command = {build_path("tests/interpreter/gpu_model"), "--data", sample.path()};
    command.insert(command.end(), flags.begin(), flags.end());
    const Outcome outcome = run(command);
    EXPECT_NE(outcome.status, 0);
    EXPECT_THAT(outcome.err, testing::HasSubstr(cause));
  }
}

}  // namespace
}  // namespace pixeltrack::test
