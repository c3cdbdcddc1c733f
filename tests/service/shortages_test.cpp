// What the programs say when the system denies them room for their output, or memory.
#include <gmock/gmock.h>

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
  EXPECT_THAT(read_file(tables / "events.csv"), testing::MatchesRegex("event,[a-z,]+\n1,[0-9,]+ok,0\n"));
}

}  // namespace
}  // namespace pixeltrack::test
