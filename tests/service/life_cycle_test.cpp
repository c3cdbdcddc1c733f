// A real server process from its start to its end: probes, signals, pinning, its log and saved events.
#include <gmock/gmock.h>
#include <google/protobuf/struct.pb.h>
#include <google/protobuf/util/json_util.h>
#include <sched.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <csignal>
#include <fstream>
#include <sstream>
#include <thread>

#include "server/self_check.h"
#include "tests/service/expectations.h"
#include "tests/service/fixtures.h"
#include "tests/service/raw_call.h"

namespace pixeltrack::test {
namespace {

using testing::HasSubstr;
using testing::StartsWith;

TEST(LifeCycle, IsLiveButNotReadyWhileItStartsAndKeepsASighupForLater) {
  const Sample sample(1);
  // The start waits until this pipe is written to.
  const std::filesystem::path file = sample.path() / "beamspot.bin";
  const std::string content = read_file(file);
  std::filesystem::remove(file);
  ASSERT_EQ(mkfifo(file.c_str(), 0600), 0);
  Process server(server_command({"--data", sample.path()}));
  const auto wait_for_log = [&](const std::string& text) {
    wait_until("it logs " + text, [&] { return server.err().find(text) != std::string::npos; });
  };
  wait_for_log("/readyz");
  const int port = static_cast<int>(number_after(server.err(), "health on http://127.0.0.1:"));

  for (const char* path : {"/livez", "/v2/health/live"}) EXPECT_THAT(http_get(port, path), StartsWith("HTTP/1.1 200"));
  for (const char* path : {"/readyz", "/v2/health/ready"})
    EXPECT_THAT(http_get(port, path), StartsWith("HTTP/1.1 503"));
  EXPECT_THAT(http_get(port, "/metrics"), StartsWith("HTTP/1.1 404"));
  server.signal(SIGHUP);
  std::ofstream(file) << content;
  wait_for_log("listening on");
  std::ofstream(file) << content;  // opens once the reload reads

  wait_for_log("reloaded the conditions");
  for (const char* path : {"/readyz", "/v2/health/ready"})
    EXPECT_THAT(http_get(port, path), StartsWith("HTTP/1.1 200"));
  server.signal(SIGTERM);
  EXPECT_EQ(server.wait().status, 0);
}

TEST(LifeCycle, DrainsAsNotReadyAndDoesNotWaitForIdleClients) {
  const Sample sample(1, 10);
  ServerProcess server(sample.path(), "server.drain_seconds = 3600");
  const TcpLink silent(server.port());
  RawCall idle(server.address(), kStreamMethod);
  RawCall watch(server.address(), "/grpc.health.v1.Health/Watch");
  watch.write("");
  ASSERT_TRUE(watch.read());
  RawCall slow(server.address(), kStreamMethod);
  slow.write(request_for(1, {.fragments = sample.events()[0].fragments(), .products = {true, true, true}})
                 .SerializeAsString());
  server.wait_for(events_series("ok"), 1);

  server.process().signal(SIGTERM);

  server.wait_for("pixeltrack_ready", 0);
  EXPECT_THAT(http_get(server.health_port(), "/readyz"), StartsWith("HTTP/1.1 503"));
  EXPECT_THAT(http_get(server.health_port(), "/livez"), StartsWith("HTTP/1.1 200"));
  EXPECT_EQ(slow.read_reply().status(), v1::STATUS_OK);
  EXPECT_EQ(server.process().wait(std::chrono::seconds(30)).status, 0);
}

TEST(LifeCycle, LingersAsNotReadyAndServesAfterSigtermButNotAfterSigint) {
  const Sample sample(1, 0);
  ServerProcess server(sample.path(), "server.drain_seconds = 0", {"--linger", "3600"});
  RawCall stream(server.address(), kStreamMethod);

  server.process().signal(SIGTERM);

  server.wait_for("pixeltrack_ready", 0);
  std::this_thread::sleep_for(std::chrono::milliseconds(1200));  // longer than a drain may overrun
  EXPECT_THAT(http_get(server.health_port(), "/readyz"), StartsWith("HTTP/1.1 503"));
  RawCall health(server.address(), kHealthMethod);
  health.write("");
  EXPECT_EQ(health.read(), "\x08\x02");  // NOT_SERVING
  EXPECT_EQ(stream.ask(request_for(1, {})).status(), v1::STATUS_OK);
  EXPECT_EQ(RawCall(server.address(), kUnaryMethod).ask(request_for(2, {})).status(), v1::STATUS_OK);
  server.process().signal(SIGTERM);
  EXPECT_EQ(server.process().wait(std::chrono::seconds(30)).status, 128 + SIGTERM);

  for (const auto& [signal, seconds] : {std::pair{SIGINT, "3600"}, {SIGTERM, "0.2"}}) {
    ServerProcess other(sample.path(), "", {"--linger", seconds});
    other.process().signal(signal);
    EXPECT_EQ(other.process().wait(std::chrono::seconds(30)).status, 0);
  }
}

TEST(LifeCycle, TheSelfCheckFailsOnAPortThatListensButNeverAnswers) {
  for (const bool tls : {false, true}) {
    Address address = {"127.0.0.1"};
    const Socket silent = listen_on(address, "a test");
    EXPECT_THAT([&] { SelfCheck(address).call(tls, std::chrono::seconds(1)); },
                testing::ThrowsMessage<Error>(HasSubstr("no answer came in 1 s")));
  }
}

TEST(LifeCycle, TellsSystemdOfItsReadinessOnlyIfItServes) {
  const Sample sample(1, 0);
  const SocketPath place;
  const sockaddr_un address = socket_address(place.path());
  const Socket systemd(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  ASSERT_EQ(bind(systemd.descriptor(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)), 0);
  const auto message = [&] {
    std::array<char, 64> text = {};
    recv(systemd.descriptor(), text.data(), text.size() - 1, 0);
    return std::string(text.data());
  };
  const Words launcher = {"env", "NOTIFY_SOCKET=" + place.path()};

  Words refused = server_command({"--data", sample.path() / "absent"});
  refused.insert(refused.begin(), launcher.begin(), launcher.end());
  EXPECT_EQ(run(refused).status, 1);
  EXPECT_EQ(message(), "");

  const ServerProcess server(sample.path(), "", {}, launcher);
  wait_until("it has told systemd", [&] { return message() == "READY=1"; });
  EXPECT_THAT(http_get(server.health_port(), "/readyz"), StartsWith("HTTP/1.1 200"));
}

TEST(LifeCycle, AskingAServerThatHasEndedToReloadFails) {
  const Sample sample(1, 0);
  ServerProcess server(sample.path(), "", {"--linger", "1"});
  server.process().signal(SIGTERM);
  server.wait_for("pixeltrack_ready", 0);
  Process asker({program("server"), "--reload", std::to_string(server.process().id())});
  EXPECT_EQ(server.process().wait().status, 0);
  EXPECT_THAT(asker.wait(), ends_with_error(1, "process " + std::to_string(server.process().id())));
}

TEST(LifeCycle, EveryThreadStaysOnTheGivenCpu) {
  const Sample sample(1);
  const int cpu = sched_getcpu();
  ServerProcess server(sample.path(), "", {"--cpus", std::to_string(cpu)});
  EXPECT_EQ(server.metric("pixeltrack_workers"), 1);
  int threads = 0;
  for (const auto& task :
       std::filesystem::directory_iterator("/proc/" + std::to_string(server.process().id()) + "/task")) {
    cpu_set_t allowed;
    if (sched_getaffinity(std::stoi(task.path().filename()), sizeof(allowed), &allowed) != 0) continue;
    EXPECT_TRUE(CPU_COUNT(&allowed) == 1 && CPU_ISSET(cpu, &allowed));
    ++threads;
  }
  EXPECT_GT(threads, 5);
}

TEST(LifeCycle, TheJsonLogStaysJsonAndCountsWhatItLeavesOut) {
  const Sample sample(1);
  const TemporaryFolder folder;
  const std::filesystem::path odd = folder / "a\"\\\n\x1b\xff{}";
  std::filesystem::create_directory_symlink(sample.path(), odd);
  ServerProcess server(odd, "", {"--log-format", "json"});
  constexpr int kFailures = 300;
  RawCall stream(server.address(), kStreamMethod);
  for (int i = 0; i < kFailures; ++i) stream.write("\xff");
  for (int i = 0; i < kFailures; ++i) stream.read_reply();
  server.process().signal(SIGTERM);

  std::istringstream lines(server.process().wait().err);
  std::string messages;
  long logged = 0;
  long left_out = 0;
  for (std::string line; std::getline(lines, line);) {
    google::protobuf::Struct entry;
    ASSERT_TRUE(google::protobuf::util::JsonStringToMessage(line, &entry).ok()) << line;
    const std::string& message = entry.fields().at("message").string_value();
    messages += message;
    if (message.find("does not parse") != std::string::npos) ++logged;
    if (message.starts_with("left out ")) left_out += number_after(message, "left out ");
  }
  EXPECT_THAT(messages, HasSubstr(R"(a"\\x0a\x1b\xff{})"));
  EXPECT_LT(logged, kFailures / 2);
  EXPECT_EQ(logged + left_out, kFailures);
}

TEST(LifeCycle, AFailedEventIsSavedAndFailsAgainInAReplay) {
  const Sample sample(1);
  const TemporaryFolder saved;
  const ServerProcess server(sample.path(), "limits.hits = 5", {"--save-failed", saved.path()});
  RawCall stream(server.address(), kStreamMethod);
  EXPECT_EQ(stream.ask(request_for(1, {})).status(), v1::STATUS_OK);
  const v1::ReconstructReply reply = stream.ask(request_for(2, {sample.events()[0].fragments()}));
  server.wait_for(R"(pixeltrack_saved_events_total{outcome="saved"})", 1);

  const std::filesystem::path event = *std::filesystem::directory_iterator(saved.path());
  EXPECT_EQ(reply.status(), v1::STATUS_TOO_BUSY);
  EXPECT_TRUE(read_file(event / "raw.bin") == read_file(sample.path() / "raw.bin"));
  EXPECT_THAT(run({program("standalone"), "--replay", event}), ends_with_error(1, reply.message()));
}

TEST(LifeCycle, CheckConfigRefusesAFolderThatTakesNoEventsAndMakesNone) {
  const Sample sample(1, 0);
  const auto check = [](const std::string& folder) {
    return run(server_command({"--check-config", "--save-failed", folder}));
  };
  std::filesystem::create_symlink("absent", sample.path() / "dangling");
  for (const char* name : {"raw.bin", "raw.bin/saved"}) {
    EXPECT_THAT(check(sample.path() / name), ends_with_error(1, "raw.bin cannot be written to: Not a directory"));
  }
  EXPECT_THAT(check(sample.path() / "dangling"), ends_with_error(1, "No such file"));
  EXPECT_EQ(check(sample.path() / "not/yet").status, 0);
  EXPECT_FALSE(exists(sample.path() / "not"));
}

TEST(LifeCycle, AFolderThatTakesNoEventsStopsNothing) {
  const Sample sample(1);
  ServerProcess server(sample.path(), "limits.hits = 5", {"--save-failed", sample.path() / "raw.bin" / "saved"});
  RawCall stream(server.address(), kStreamMethod);
  EXPECT_EQ(stream.ask(request_for(1, {sample.events()[0].fragments()})).status(), v1::STATUS_TOO_BUSY);
  server.wait_for(R"(pixeltrack_saved_events_total{outcome="dropped"})", 1);
  EXPECT_THAT(server.process().err(), HasSubstr("warning: no event can be saved in"));
  EXPECT_EQ(stream.ask(request_for(2, {})).status(), v1::STATUS_OK);
}

TEST(LifeCycle, CheckConfigPrintsTheFileThenVariablesThenFlagsAndTakesNoPort) {
  const Sample sample(1);
  const ClosedPort taken;
  write_file(sample.path() / "settings.toml", "[server]\nthreads = 1\nmax_streams = 1\nmax_unary_calls = 1");
  Words command = server_command({"--check-config", "--config", sample.path() / "settings.toml", "--data",
                                  sample.path(), "--threads", "3", "--listen", taken.address()});
  command.insert(command.begin(), {"env", "PIXELTRACK_SERVER_THREADS=2", "PIXELTRACK_SERVER_MAX_STREAMS=2"});

  const Outcome checked = run(command);
  EXPECT_EQ(checked.status, 0) << checked.err;
  EXPECT_THAT(checked.out, AllOf(HasSubstr("server.threads = 3\n"), HasSubstr("server.max_streams = 2\n"),
                                 HasSubstr("server.max_unary_calls = 1\n")));
  std::filesystem::resize_file(sample.path() / "gain.bin", 1000);
  EXPECT_THAT(run(command), ends_with_error(1, "gain.bin"));
}

}  // namespace
}  // namespace pixeltrack::test
