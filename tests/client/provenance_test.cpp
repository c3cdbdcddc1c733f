// What made a result, and the warnings about a farm whose servers differ.
#include <gmock/gmock.h>

#include <csignal>
#include <regex>
#include <set>

#include "pixeltrack/client.h"
#include "tests/service/fixtures.h"

namespace pixeltrack::test {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;

/// Two sets with the same content, of which the first ends with `last_run`.
std::string two_sets(const Sample& sample, int last_run) {
  const std::string folder = "\nfolder = '" + sample.path().string() + "'\n";
  return "[[conditions]]\nname = 'early'" + folder + "last_run = " + std::to_string(last_run) +
         "\n[[conditions]]\nname = 'late'" + folder + "first_run = " + std::to_string(last_run + 1) + "\n";
}

TEST(Provenance, IsTheSameFromAServerAndFromTheStandaloneProgram) {
  const Sample sample(2);
  const ServerProcess server(sample.path(), "[[presets]]\nname = 'clean'\n");
  const TemporaryFolder output;
  const Outcome replay =
      run(replay_command(server.address(), sample.path(), {"--preset", "clean", "--output", output / "a"}));
  run({program("standalone"), "--data", sample.path(), "--preset", "clean", "--output", output / "b"});

  const std::regex times(",[0-9]+,[1-9][0-9]*\n");
  const std::string rows = std::regex_replace(read_file(output / "a/provenance.csv"), times, "\n");
  EXPECT_EQ(rows, std::regex_replace(read_file(output / "b/provenance.csv"), times, "\n"));
  ASSERT_THAT(rows, ContainsRegex("\n2," PIXELTRACK_VERSION ",default,[0-9a-f]{16},clean,[0-9a-f]{16}\n$"));
  const std::string hash = rows.substr(rows.size() - 17, 16);
  EXPECT_THAT(replay.out, HasSubstr("Preset clean (" + hash + "): 2 events"));
  EXPECT_EQ(server.metric("pixeltrack_preset_info{hash=\"" + hash + "\",name=\"clean\"}"), 1);
}

TEST(Provenance, TheTimesOfAReplyLieWithinItsLatency) {
  const Sample sample(1, 20);
  const ServerProcess server(sample.path(), "", {"--threads", "1"});
  Client client({.servers = server.address()});
  const Client::Reply reply = client.submit({.event = {sample.events()[0].fragments()}}).get();
  EXPECT_EQ(reply.preset, "pixeltrack");
  EXPECT_GT(reply.wait_time.count(), 0);
  EXPECT_GT(reply.work_time.count(), 0);
  EXPECT_LT(reply.wait_time + reply.work_time, reply.finished - reply.submitted);
}

TEST(Agreement, StatusAndReplayWarnOfAnotherPresetOrAMovedBoundary) {
  const Sample sample(1);
  const ServerProcess first({}, two_sets(sample, 7));
  const ServerProcess alike({}, "limits.hits = 99999\n" + two_sets(sample, 7));
  const ServerProcess other({}, "reconstruction.quadruplets = true\n" + two_sets(sample, 8));
  const auto status = [&](const ServerProcess& second) {
    return run({program("client"), "status", "--server", first.address() + "," + second.address()}).err;
  };
  EXPECT_EQ(status(alike), "");
  EXPECT_THAT(status(other), ContainsRegex("differ in the conditions `early`: .* up to run 7, but .* up to run 8\\."));
  EXPECT_THAT(status(other), HasSubstr("differ in the preset `pixeltrack`: " + first.address() + " has the hash "));
  Process replay(
      replay_command(first.address() + "," + other.address(), sample.path(), {"--duration", "60", "--rate", "50"}));
  wait_until("the replay warns", [&] { return std::ranges::count(replay.err(), '\n') >= 3; });
  wait_until("both have answered often",
             [&] { return std::min(first.metric(events_series("ok")), other.metric(events_series("ok"))) > 5; });
  EXPECT_TRUE(replay.running());
  EXPECT_THAT(replay.err(), HasSubstr("differ in the conditions `late`"));
  EXPECT_EQ(std::ranges::count(replay.err(), '\n'), 3) << replay.err();
}

TEST(Agreement, TheLibraryNoticesAServerThatChangesDuringAStream) {
  const Sample sample(1);
  const TemporaryFolder copy;
  std::filesystem::copy(sample.path(), copy.path());
  const ServerProcess first(sample.path());
  ServerProcess second(copy.path());
  std::vector<std::string> notices;
  Client client({.servers = first.address() + "," + second.address(),
                 .on_notice = [&](const std::string& notice) { notices.push_back(notice); }});
  const auto ask_both = [&] {
    std::set<std::string> servers;
    wait_until("both servers answer", [&] {
      servers.insert(client.submit({.event = {sample.events()[0].fragments()}, .run = 4}).get().server);
      return servers.size() == 2;
    });
  };
  ask_both();
  EXPECT_THAT(notices, testing::IsEmpty());

  std::string beam_spot = read_file(copy / "beamspot.bin");
  beam_spot[0] ^= 1;
  write_file(copy / "beamspot.bin", beam_spot);
  second.process().signal(SIGHUP);
  second.wait_for("pixeltrack_reloads_total{outcome=\"ok\"}", 1);
  ask_both();
  ask_both();
  EXPECT_THAT(notices, testing::ElementsAre(HasSubstr("differ in the conditions for run 4, lumisection 0")));
}

}  // namespace
}  // namespace pixeltrack::test
