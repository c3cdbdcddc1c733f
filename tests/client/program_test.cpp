// pixeltrack-client as a process, against a real server.
#include <gmock/gmock.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <csignal>
#include <thread>

#include "client/latencies.h"
#include "tests/client/mock_server.h"
#include "tests/service/fixtures.h"
#include "tests/support/reference_cases.h"

namespace pixeltrack::test {
namespace {

using Json = nlohmann::json;
using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

long count_rows(const std::filesystem::path& table) {
  return std::ranges::count(read_file(table), '\n') - 1;
}

TEST(Replay, WritesTheSameTablesAsTheStandaloneProgram) {
  const Sample sample(5, 10);
  const ServerProcess server(sample.path(), "", {"--threads", "3"});
  const TemporaryFolder output;

  const Outcome replay = run(replay_command(server.address(), sample.path(), {"--output", output / "client"}));
  const Outcome standalone = run({program("standalone"), "--data", sample.path(), "--output", output / "standalone"});

  ASSERT_EQ(replay.status, 0) << replay.err;
  ASSERT_EQ(standalone.status, 0) << standalone.err;
  for (const char* table : {"events.csv", "hits.csv", "tracks.csv", "vertices.csv"}) {
    EXPECT_GE(count_rows(output / "client" / table), 5) << table;
    EXPECT_TRUE(read_file(output / "client" / table) == read_file(output / "standalone" / table)) << table;
  }
}

TEST(Replay, SendsEachEventOnceOrCyclesAndEndsWithItsFigures) {
  const Sample sample(3);
  const ServerProcess server(sample.path());
  const Outcome once = run(replay_command(server.address(), sample.path()));
  const Outcome cycled = run(replay_command(server.address(), sample.path(),
                                            {"--events", "12", "--in-flight", "1", "--run", "9", "--validation"}));

  EXPECT_EQ(once.status, 0);
  EXPECT_EQ(once.err, "");
  EXPECT_THAT(once.out, ContainsRegex("Replayed 3 events in [0-9.]+ s: [0-9.]+ events/s, latency p50 [0-9.]+ ms, "
                                      "p90 [0-9.]+ ms, p99 [0-9.]+ ms, max [0-9.]+ ms\n$"));
  EXPECT_EQ(cycled.status, 0) << cycled.err;
  EXPECT_THAT(cycled.out, HasSubstr("Validation passed for all 12 events"));
  EXPECT_EQ(number_after(cycled.out, "Found "), 4 * number_after(once.out, "Found "));
}

TEST(Replay, ShowsAProgressBarOnATerminal) {
  const Sample sample(1);
  const ServerProcess server(sample.path());
  std::string command;
  for (const std::string& word : replay_command(server.address(), sample.path())) command += "'" + word + "' ";
  // script, of util-linux, runs a command on a terminal of its own.
  const Outcome outcome = run({"sh", "-c", "exec script -qec \"$0\" /dev/null < /dev/null", command});
  EXPECT_THAT(outcome.out, AllOf(HasSubstr("####] 100 %  1 events"), HasSubstr("Replayed 1 events")));
}

TEST(Replay, FailsValidationOnAWrongOrMissingCount) {
  const Sample sample(3);
  const ServerProcess server(sample.path());
  std::string counts = read_file(sample.path() / "vertices.bin");
  counts.at(4) += 5;
  write_file(sample.path() / "vertices.bin", counts);
  const Outcome wrong = run(replay_command(server.address(), sample.path(), {"--validation"}));
  EXPECT_EQ(wrong.status, 1);
  EXPECT_THAT(wrong.err, AllOf(HasSubstr("event 2: "), HasSubstr("validation failed for 1 of 3")));
  EXPECT_THAT(wrong.out, Not(HasSubstr("passed")));

  write_file(sample.path() / "vertices.bin", counts.substr(0, 4));
  const Outcome missing = run(replay_command(server.address(), sample.path(), {"--validation"}));
  EXPECT_EQ(missing.status, 1);
  EXPECT_THAT(missing.err, HasSubstr("vertices.bin"));
  EXPECT_EQ(run(replay_command(server.address(), sample.path(), {"--validation", "--events", "1"})).status, 0);
}

TEST(Replay, FailsIfAnEventHasNoResult) {
  const Sample sample(2);
  const ServerProcess server(sample.path(), "limits.hits = 10");
  const TemporaryFolder output;
  const Outcome outcome = run(replay_command(server.address(), sample.path(), {"--output", output.path()}));
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("event 2: no result (too_busy)"), HasSubstr("2 of the 2 events")));
  EXPECT_THAT(read_file(output / "events.csv"), HasSubstr("\n2,0,0,0,0,0,0,too_busy,0,0,1,1,2\n"));
}

TEST(Replay, NamesARawFileThatIsCutShortEmptyOrMissing) {
  const Sample sample(3);
  const ServerProcess server(sample.path());
  const TemporaryFolder output;
  const std::filesystem::path raw = sample.path() / "raw.bin";
  const auto expect_error = [&](const std::string& cause) {
    const Outcome outcome =
        run(replay_command(server.address(), sample.path(), {"--events", "5", "--output", output.path()}));
    EXPECT_EQ(outcome.status, 1);
    EXPECT_THAT(outcome.err, AllOf(HasSubstr(raw.string()), HasSubstr(cause)));
    EXPECT_EQ(count_rows(output / "events.csv"), 2) << "the two whole events keep their results";
    EXPECT_THAT(read_file(output / "incomplete.txt"), HasSubstr("within event 3"));
  };
  std::filesystem::resize_file(raw, std::filesystem::file_size(raw) - 10);
  expect_error("within event 3");
  std::filesystem::resize_file(raw, 0);
  expect_error("no events");
  std::filesystem::remove(raw);
  expect_error("No such file");
}

TEST(Replay, ReportsAServerThatIsNotThere) {
  const Sample sample(1);
  const ClosedPort port;
  for (const Words& command :
       {replay_command(port.address(), sample.path()), Words{program("client"), "info", "--server", port.address()}}) {
    const Outcome outcome = run(command);
    EXPECT_EQ(outcome.status, 1);
    EXPECT_THAT(outcome.err, HasSubstr("no pixeltrack-server answers at " + port.address()));
  }
}

TEST(Replay, ReportsAServerThatStallsOrDies) {
  const Sample sample;
  // The presets tell their events apart. A stream is open on the server before its client knows that.
  ServerProcess server(sample.path(),
                       "[[presets]]\nname = 'other'\nfile = '" + source_path("config/quadruplets.toml").string() + "'");
  Process impatient(replay_command(server.address(), sample.path(),
                                   {"--events", "200000", "--timeout", "2", "--outage-timeout", "0.1"}));
  Process patient(
      replay_command(server.address(), sample.path(),
                     {"--events", "200000", "--timeout", "250", "--outage-timeout", "0.1", "--preset", "other"}));
  for (const std::string preset : {"pixeltrack", "other"}) {
    wait_until("it is served",
               [&] { return server.metric("nv_inference_exec_count{model=\"" + preset + R"(",version="1"})") > 0; });
  }

  server.process().signal(SIGSTOP);
  const Outcome stalled = impatient.wait();
  const Outcome unanswered = run({program("client"), "info", "--server", server.address(), "--timeout", "0.1"});
  server.process().signal(SIGKILL);
  server.process().wait();
  const Outcome died = patient.wait();

  EXPECT_EQ(stalled.status, 1);
  EXPECT_THAT(stalled.err, AllOf(HasSubstr("has sent no reply"), HasSubstr("have no result")));
  EXPECT_EQ(unanswered.status, 1);
  EXPECT_EQ(died.status, 1);
  EXPECT_THAT(died.err,
              AllOf(HasSubstr("no pixeltrack-server answers at " + server.address()), HasSubstr("have no result")));
}

TEST(Replay, EveryEventThatWasSentHasARowAfterADeadServerOrCtrlC) {
  const Sample sample(1, 0);
  for (const bool interrupts : {false, true}) {
    SCOPED_TRACE(interrupts ? "Ctrl-C" : "a dead server");
    std::optional<MockServer> server(std::in_place, [](const v1::ReconstructRequest& request) {
      return request.event() == 2 || request.event() > 3 ? MockServer::Act::kHold : MockServer::Act::kAnswer;
    });
    const TemporaryFolder output;
    Words command = replay_command(
        server->address(), sample.path(),
        {"--events", "50", "--in-flight", "3", "--outage-timeout", "0.1", "--output", output.path(), "--json"});
    command.insert(command.begin(), {"env", "--default-signal=INT"});
    Process replay(command);
    wait_until("events 2, 4 and 5 are held", [&] { return server->seen().size() == 5; });

    interrupts ? replay.signal(SIGINT) : server.reset();

    const Outcome outcome = replay.wait();
    EXPECT_EQ(outcome.status, interrupts ? 128 + SIGINT : 1);
    EXPECT_THAT(read_file(output / "events.csv"),
                ContainsRegex("\n1,[0-9,]+ok,0,0,1,1,1\n2,[0,]+failed,0,0,1,1,2\n3,[0-9,]+ok,0,0,1,1,3\n"
                              "4,[0,]+failed,0,0,1,1,4\n5,[0,]+failed,0,0,1,1,5\n"));
    EXPECT_THAT(read_file(output / "incomplete.txt"), HasSubstr(interrupts ? "SIGINT" : "no pixeltrack-server"));
    if (interrupts) continue;
    EXPECT_EQ(Json::parse(outcome.out).at("sent"), count_rows(output / "events.csv"));
  }
}

TEST(Replay, PassesOnItsFlagsAndSumsUpAsJson) {
  const Sample sample(1);
  const MockServer server([](const v1::ReconstructRequest& request) {
    return request.event() == 2 ? MockServer::Act::kFail : MockServer::Act::kAnswer;
  });
  const Outcome outcome = run(replay_command(server.address(), sample.path(),
                                             {"--events", "5", "--run", "7", "--lumi", "8", "--preset", "tight",
                                              "--time-budget", "900", "--beam-spot", "-1,2,3", "--json"}));

  EXPECT_EQ(outcome.status, 1);
  const Json summary = Json::parse(outcome.out);
  const Json expected = {
      {"sent", 5},
      {"resent", 0},
      {"validated", nullptr},
      {"events", {{"ok", 4}, {"failed", 1}, {"invalid", 0}, {"too_busy", 0}, {"expired", 0}, {"no_conditions", 0}}},
      {"servers", {{server.address(), 5}}},
      {"conditions", Json::array({{{"name", "mock"}, {"hash", "c0ffee"}, {"events", 5}}})}};
  for (const auto& field : expected.items()) EXPECT_EQ(summary.at(field.key()), field.value());
  EXPECT_GT(summary.at("latency_ms").at("p50"), 0);
  EXPECT_THAT(summary.at("errors").dump(), HasSubstr("1 of the 5 events"));
  const v1::ReconstructRequest request = server.seen().at(4);
  EXPECT_EQ(
      std::tuple(request.event(), request.run(), request.lumisection(), request.preset(), request.beam_spot().x()),
      std::tuple(5U, 7U, 8U, "tight", -1.F));
  EXPECT_THAT(request.time_budget_us(), AllOf(testing::Gt(800e6), testing::Le(900e6)));
}

TEST(Replay, KeepsToItsRateAndCountsLatencyFromTheSchedule) {
  const Sample sample(1);
  // The first event holds up all the others, which are quick once they are sent.
  const MockServer server([](const v1::ReconstructRequest& request) {
    if (request.event() == 1) std::this_thread::sleep_for(std::chrono::milliseconds(300));
    return MockServer::Act::kAnswer;
  });
  const auto summary_of = [&](const Words& flags) {
    return Json::parse(run(replay_command(server.address(), sample.path(), flags)).out);
  };

  const Json held_up = summary_of({"--json", "--in-flight", "1", "--rate", "100", "--events", "11"});
  EXPECT_GE(held_up.at("latency_ms").at("p50"), 200);
  const Json paced = summary_of({"--json", "--rate", "20", "--events", "11"});
  EXPECT_GE(paced.at("seconds"), 0.5);
  const Json cut_off = summary_of({"--json", "--in-flight", "1", "--rate", "1000", "--duration", "0.1"});
  EXPECT_LE(cut_off.at("sent"), 2);
  EXPECT_EQ(cut_off.at("sent").get<int>() + cut_off.at("unsent").get<int>(), 100);
}

TEST(Replay, GoesRoundTheFileForItsDurationOnSeveralStreams) {
  const Sample sample(1, 0);
  const ServerProcess server(sample.path());
  const Outcome outcome = run(
      replay_command(server.address(), sample.path(), {"--duration", "1", "--streams", "3", "--validation", "--json"}));
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  const Json summary = Json::parse(outcome.out);
  EXPECT_GE(summary.at("seconds"), 1);
  EXPECT_GT(summary.at("sent"), 1);
  EXPECT_EQ(summary.at("validated"), server.metric(events_series("ok")));
}

TEST(Replay, DoesNotRunFarAheadOfAnEventThatItsTablesWaitFor) {
  const Sample sample(1, 0);
  bool held = false;
  const MockServer server([&](const v1::ReconstructRequest& /*request*/) {
    return std::exchange(held, true) ? MockServer::Act::kAnswer : MockServer::Act::kHold;
  });
  const TemporaryFolder output;
  const Outcome outcome = run(replay_command(server.address(), sample.path(),
                                             {"--events", "400", "--timeout", "1.5", "--output", output.path()}));
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_EQ(count_rows(output / "events.csv"), 400);
  const auto seen = server.seen();
  const auto resent = std::ranges::find(seen.begin() + 1, seen.end(), 1, &v1::ReconstructRequest::event);
  EXPECT_LT(resent - seen.begin(), 300);
}

TEST(Replay, RefusesBadFlags) {
  const ClosedPort port;
  for (const Words& flags : std::vector<Words>{{"--events", "0"},
                                               {"--events", "-1"},
                                               {"--in-flight", "0"},
                                               {"--run", "4294967296"},
                                               {"--lumi", "x"},
                                               {"--timeout", "0"},
                                               {"--timeout", "nan"},
                                               {"--outage-timeout", "nan"},
                                               {"--rate", "0"},
                                               {"--rate", "nan"},
                                               {"--duration", "nan"},
                                               {"--duration", "inf"},
                                               {"--streams", "0"},
                                               {"--time-budget", "0"},
                                               {"--time-budget", "nan"},
                                               {"--beam-spot", "0,nan,0"},
                                               {"--beam-spot", "0,0"},
                                               {"--tls-cert", "alone.pem"},
                                               {"--validate"}}) {
    const Outcome outcome = run(replay_command(port.address(), "sample", flags));
    EXPECT_EQ(outcome.status, 2) << flags.back();
    EXPECT_THAT(outcome.err, HasSubstr(flags.front()));
  }
  EXPECT_EQ(run(replay_command("localhost", "sample")).status, 2);
  EXPECT_EQ(run({program("client")}).status, 2);
}

TEST(Help, HasAnExample) {
  for (const Words& command : std::vector<Words>{
           {program("server"), "--help"}, {program("client"), "--help"}, {program("client"), "replay", "--help"}}) {
    const Outcome outcome = run(command);
    EXPECT_EQ(outcome.status, 0);
    EXPECT_THAT(outcome.out, HasSubstr("Example"));
  }
}

TEST(Latencies, PercentilesAreAtMostHalfAPercentHigh) {
  client::Latencies latencies;
  for (int milliseconds = 1000; milliseconds > 0; --milliseconds)
    latencies.add(std::chrono::milliseconds(milliseconds));
  for (const int percent : {1, 50, 90, 99}) {
    EXPECT_THAT(latencies.percentile(percent).count() / (0.01 * percent), AllOf(testing::Ge(1), testing::Le(1.005)));
  }
  EXPECT_EQ(latencies.percentile(100).count(), 1);
}

TEST(Replay, ReproducesTheReferenceResults) {
  PIXELTRACK_SKIP_WITHOUT_REFERENCE_DATA();
  for (const ReferenceCase& reference : reference_cases()) {
    SCOPED_TRACE(reference.expected);
    const ServerProcess server(reference.data, reference.settings);
    const TemporaryFolder output;
    Words flags = {"--output", output.path()};
    if (reference.validates) flags.emplace_back("--validation");

    const Outcome replay = run(replay_command(server.address(), reference.data, flags));
    const Outcome comparison = compare_tables(reference, output.path());

    EXPECT_EQ(replay.status, 0) << replay.err;
    EXPECT_EQ(comparison.status, 0) << comparison.out << comparison.err;
  }
}

}  // namespace
}  // namespace pixeltrack::test
