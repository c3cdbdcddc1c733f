// `pixeltrack-client status`, which asks several servers whether they are ready.
#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include "tests/service/fixtures.h"

namespace pixeltrack::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;

TEST(StatusCommand, DescribesEachServerAndExitsByHowManyAreReady) {
  const Sample sample(2, 0);
  const ServerProcess server(sample.path());
  const ClosedPort port;
  const std::string both = server.address() + "," + port.address();
  const Outcome replay = run(replay_command(server.address(), sample.path()));

  const Outcome all = run({program("client"), "status", "--server", server.address()});
  EXPECT_EQ(all.status, 0) << all.err;
  EXPECT_THAT(all.out, AllOf(HasSubstr(server.address() + ": ready, up "), HasSubstr(" 2 ok")));
  EXPECT_EQ(run({program("client"), "status", "--server", port.address()}).status, 1);

  const Outcome some = run({program("client"), "status", "--server", both, "--json"});
  EXPECT_EQ(some.status, 3);
  const nlohmann::json servers = nlohmann::json::parse(some.out).at("servers");
  ASSERT_EQ(servers.size(), 2);
  EXPECT_EQ(servers[0].at("ready"), true);
  EXPECT_EQ(servers[0].at("events").at("ok"), 2);
  const std::string name = servers[0].at("conditions").at(0).at("name");
  const std::string hash = servers[0].at("conditions").at(0).at("hash");
  EXPECT_THAT(replay.out, HasSubstr("Conditions " + name + " (" + hash + "): 2 events"));
  EXPECT_EQ(servers[1].at("server"), port.address());
  EXPECT_EQ(servers[1].at("ready"), false);
  EXPECT_THAT(servers[1].at("error").dump(), HasSubstr("refused"));

  const Outcome info = run({program("client"), "info", "--server", both});
  EXPECT_EQ(info.status, 1);
  EXPECT_THAT(info.out, HasSubstr("# " + server.address() + "\nversion: "));
  EXPECT_THAT(info.err, HasSubstr("no pixeltrack-server answers at " + port.address()));
}

}  // namespace
}  // namespace pixeltrack::test
