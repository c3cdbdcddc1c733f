// The programs on every back end: the same tables, lists, metrics and faults.
#include <gmock/gmock.h>

#include <sstream>

#include "backends/registry.h"
#include "tests/service/fixtures.h"
#include "tests/support/reference_cases.h"

namespace pixeltrack::test {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;

std::string tables_of(Words command) {
  const TemporaryFolder folder;
  command.insert(command.end(), {"--output", folder.path()});
  const Outcome outcome = run(command);
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  return read_tables(folder.path());
}

std::string cpu_tables(const std::filesystem::path& data) {
  return tables_of({program("standalone"), "--data", data, "--backend", "cpu"});
}

class BatchingBackend : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    const Availability found = find_devices(GetParam());
    if (found.devices.empty()) GTEST_SKIP() << GetParam() << " is unavailable: " << found.reason;
  }

  static void expect_the_tables_of_cpu(const std::filesystem::path& data) {
    SCOPED_TRACE(data);
    const std::string expected = cpu_tables(data);
    for (const char* size : {"1", "7", "64"}) {
      EXPECT_TRUE(tables_of({program("standalone"), "--data", data, "--backend", GetParam(), "--batch-size", size}) ==
                  expected)
          << "batch size " << size;
    }
    const ServerProcess server(data, "", {"--backend", GetParam()});
    EXPECT_TRUE(tables_of(replay_command(server.address(), data)) == expected) << "through the server";
  }
};

TEST_P(BatchingBackend, WritesTheTablesOfCpuAtAnyBatchSizeAndThroughTheServer) {
  expect_the_tables_of_cpu(Sample(9).path());
}

TEST_P(BatchingBackend, DoesSoOnTheReferenceData) {
  PIXELTRACK_SKIP_WITHOUT_REFERENCE_DATA();
  for (const char* name : {"cms", "faults", "masked", "ttbar"}) expect_the_tables_of_cpu(reference_data() / name);
}

INSTANTIATE_TEST_SUITE_P(Programs, BatchingBackend,
                         testing::Values("alpaka", "checked", "cuda", "hip", "kokkos", "stdpar", "sycl"),
                         [](const auto& choice) { return choice.param; });

TEST(Backends, AreListedOneToALineAndAnUnavailableOneIsAnError) {
  const Sample sample(1);
  const TemporaryFolder no_modules;
  for (const char* name : {"server", "standalone"}) {
    const Outcome listed = run({program(name), "--list-backends"});
    EXPECT_EQ(listed.status, 0);
    std::istringstream lines(listed.out);
    std::string line;
    for (const std::string backend : kBackendNames) {
      std::getline(lines, line);
      EXPECT_THAT(line, ContainsRegex("^" + backend + " +(available +0: .|unavailable .)"));
    }
    EXPECT_FALSE(std::getline(lines, line));

    const Outcome refused = run({"env", "PIXELTRACK_MODULE_PATH=" + no_modules.path().string(), program(name), "--data",
                                 sample.path(), "--backend", "cuda,cpu"});
    EXPECT_EQ(refused.status, 1);
    EXPECT_THAT(refused.err, HasSubstr("the cuda back end is unavailable: it was not built"));
  }
  EXPECT_THAT(ServerProcess(sample.path(), "", {"--backend", "auto"}).process().err(), HasSubstr("auto chose"));
}

TEST(Backends, ShowTheirBatchesAndMemoryInTheMetrics) {
  const Sample sample;
  const ServerProcess server(sample.path(), "", {"--backend", "checked,cpu", "--batch-size", "2"});
  ASSERT_EQ(run(replay_command(server.address(), sample.path(), {"--events", "60"})).status, 0);

  double on_devices = 0;
  for (const std::string device : {"0", "1"}) {
    const std::string labels = R"({backend="checked",device=")" + device + '"';
    const double events = server.metric("pixeltrack_batch_size_sum" + labels + "}");
    EXPECT_GT(events, 0);
    on_devices += events;
    EXPECT_GT(server.metric("pixeltrack_allocator_live_bytes" + labels + R"(,kind="device"})"), 3e6);
    EXPECT_GT(server.metric("pixeltrack_allocator_cached_bytes" + labels + R"(,kind="pinned"})"), 0);
    EXPECT_GT(server.metric("pixeltrack_allocator_hits_total" + labels + R"(,kind="pinned"})"), 0);
    EXPECT_GT(server.metric("pixeltrack_allocator_misses_total" + labels + R"(,kind="device"})"), 0);
  }
  EXPECT_EQ(server.metric(R"(pixeltrack_events_total{backend="checked",status="ok"})"), on_devices);
  EXPECT_EQ(server.metric(events_series("ok")), 60 - on_devices);
}

TEST(Backends, AKernelFaultEndsTheServerOnceItHasAnsweredWhatItHolds) {
  const Sample sample;
  for (const std::string backends : {"checked", "checked,cpu"}) {
    SCOPED_TRACE(backends);
    ServerProcess server(sample.path(), "checks.fault_at_launch = 200", {"--backend", backends, "--device", "0"});
    const TemporaryFolder output;

    const Outcome replay = run(replay_command(
        server.address(), sample.path(), {"--events", "100000", "--outage-timeout", "2", "--output", output.path()}));
    const Outcome ended = server.process().wait();

    EXPECT_EQ(replay.status, 1);
    EXPECT_THAT(replay.err, HasSubstr("the server is stopping (gRPC status 14)"));
    EXPECT_EQ(ended.status, 3);
    EXPECT_THAT(ended.err, HasSubstr("a back end has failed: a kernel has failed"));
    const std::string events = read_file(output / "events.csv");
    int ok = 0;
    for (std::size_t at = 0; (at = events.find(",ok,", at + 1)) != std::string::npos;) ++ok;
    const auto answered = number_after(ended.err, "stopped after ");
    // Events that were sent after the server had begun to stop have a row too.
    EXPECT_GE(std::count(events.begin(), events.end(), '\n') - 1, answered);
    EXPECT_LE(ok, answered);
    EXPECT_EQ(ok == answered, backends == "checked,cpu");
  }
}

}  // namespace
}  // namespace pixeltrack::test
