// What the programs say when the system denies them room for their output, or memory.
#include <gmock/gmock.h>

#include <array>
#include <csignal>
#include <fstream>

#include "tests/service/expectations.h"
#include "tests/service/fixtures.h"

namespace pixeltrack::test {
namespace {

Outcome run_redirected(const std::string& redirection, Words command) {
  command.insert(command.begin(), {"sh", "-c", "exec \"$@\" " + redirection, "sh"});
  return run(command);
}

TEST(Shortages, EveryProgramFailsIfItsOutputIsLost) {
  const Sample sample(1, 0);
  const ServerProcess server(sample.path());
  for (const Words& command : {
           replay_command(server.address(), sample.path(), {"--json"}),
           Words{program("client"), "status", "--server", server.address(), "--json"},
           Words{program("client"), "info", "--server", server.address(), "--settings"},
           Words{program("server"), "--check-config"},
           Words{program("server"), "--version"},
           Words{program("standalone"), "--check-config"},
           Words{program("standalone"), "--backend", "cpu", "--data", sample.path()},
           Words{program("sim"), "--help"},
       }) {
    EXPECT_THAT(run_redirected(">/dev/full", command), ends_with_error(1, "No space left on device"))
        << command[0] << ' ' << command[1];
  }
}

TEST(Shortages, TextForAClosedOutputDoesNotEndUpInATable) {
  const Sample sample(1, 0);
  const TemporaryFolder tables;
  EXPECT_THAT(run_redirected(">&-", {program("standalone"), "--backend", "cpu", "--data", sample.path(), "--output",
                                     tables.path()}),
              ends_with_error(1, "cannot write to standard output"));
  EXPECT_THAT(read_file(tables / "events.csv"), testing::MatchesRegex("event,[a-z_,]+\n1,[0-9,]+ok,0,0,1,1,1\n"));
}

class MemoryCap : public testing::Test {
 protected:
  void SetUp() override {
    if (!std::string_view(PIXELTRACK_SANITIZE).empty()) GTEST_SKIP() << "the sanitizers map terabytes";
  }

  /// `kind` is a flag of prlimit.
  static Words capped(const std::string& kind, long mebibytes, Words command) {
    command.insert(command.begin(), {"prlimit", "--core=0", kind + "=" + std::to_string(mebibytes << 20)});
    return command;
  }

  /// Raises the cap from the least under which the program loads, until it has its result or serves.
  static void expect_the_cause_under_every_cap_that_is_too_low(const Words& command) {
    constexpr long kStep = 12;
    constexpr long kMost = 4096;
    for (const char* kind : {"--as", "--data"}) {
      long cap = kStep;
      while (cap < kMost && run(capped(kind, cap, {command[0], "--version"})).status != 0) cap += kStep;
      const long least = cap;
      for (; cap < kMost; cap += kStep) {
        Process process(capped(kind, cap, command));
        wait_until("it ends or serves",
                   [&] { return !process.running() || process.err().find("listening on") != std::string::npos; });
        if (process.running()) process.signal(SIGTERM);
        const Outcome outcome = process.wait();
        if (outcome.status == 0) break;
        ASSERT_THAT(outcome, ends_with_error(1, "out of memory")) << kind << ' ' << cap << " MiB: " << outcome.err;
      }
      EXPECT_THAT(cap, testing::AllOf(testing::Gt(least), testing::Lt(kMost))) << kind;
    }
  }

  const Sample sample{1, 0};
};

TEST_F(MemoryCap, TheServerStartsOrGivesTheCause) {
  expect_the_cause_under_every_cap_that_is_too_low(server_command({"--data", sample.path(), "--threads", "2"}));
}

TEST_F(MemoryCap, TheStandaloneProgramRunsOrGivesTheCause) {
  expect_the_cause_under_every_cap_that_is_too_low({program("standalone"), "--backend", "cpu", "--data", sample.path(),
                                                    "--numberOfThreads", "8", "--maxEvents", "16"});
}

TEST_F(MemoryCap, TheClientRunsOrGivesTheCause) {
  const ServerProcess server(sample.path());
  expect_the_cause_under_every_cap_that_is_too_low(replay_command(server.address(), sample.path()));
}

TEST_F(MemoryCap, EventsThatDoNotFitNameTheirFileTheCapAndTheRemedy) {
  // Each event is one fragment of 32 MiB. The fragments are holes in the file, and so take no room on the disk.
  constexpr std::uint32_t kBytes = 32 << 20;
  const std::array<std::uint32_t, 3> head = {1, 1200, kBytes};
  const std::filesystem::path raw = sample.path() / "raw.bin";
  std::filesystem::resize_file(raw, 0);
  for (int i = 0; i < 10; ++i) {
    std::ofstream(raw, std::ios::app).write(reinterpret_cast<const char*>(head.data()), sizeof(head));
    std::filesystem::resize_file(raw, file_size(raw) + kBytes);
  }
  const Outcome outcome =
      run(capped("--data", 256, {program("standalone"), "--backend", "cpu", "--data", sample.path()}));
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, testing::ContainsRegex("raw.bin: out of memory.*ulimit -d. is 256 MiB.*--events"));
}

}  // namespace
}  // namespace pixeltrack::test
