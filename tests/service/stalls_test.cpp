// A real server must not be held up by endless events, huge replies, a stuck load of conditions or idle connections.
#include <gmock/gmock.h>
#include <sys/stat.h>

#include <csignal>
#include <fstream>
#include <list>
#include <thread>

#include "engine/formats/event_files.h"
#include "tests/service/fixtures.h"
#include "tests/service/raw_call.h"
#include "tests/support/noise.h"

namespace pixeltrack::test {
namespace {

using testing::HasSubstr;

/// A server with one worker, which an endless event would keep for good.
class EndlessEvent : public testing::Test {
 protected:
  void serve(const std::string& settings, Words flags = {}) {
    flags.insert(flags.end(), {"--threads", "1"});
    server.emplace(sample.path(), endless_settings() + settings, flags);
  }

  /// Returns once the worker has the event.
  RawCall& begin(const char* method) {
    RawCall& call = calls.emplace_back(server->address(), method);
    call.write(request.SerializeAsString());
    server->wait_for("pixeltrack_events_in_flight", 1);
    server->wait_for("pixeltrack_queued_events", 0);
    return call;
  }

  void expect_the_worker_to_be_free() {
    EXPECT_EQ(RawCall(server->address(), kUnaryMethod).ask(request_for(2, {})).status(), v1::STATUS_OK);
    server->wait_for("pixeltrack_events_in_flight", 0);
  }

  const Sample sample{1, 0};
  const RawEvent raw = endless_event();
  v1::ReconstructRequest request = request_for(1, {raw.fragments()});
  std::optional<ServerProcess> server;
  std::list<RawCall> calls;
};

TEST_F(EndlessEvent, StopsWhenItsCallIsCancelledOrPassesItsDeadline) {
  serve("");
  for (const char* method : {kUnaryMethod, kStreamMethod}) {
    begin(method).cancel();
    expect_the_worker_to_be_free();
  }
  EXPECT_EQ(server->metric("pixeltrack_cancelled_events_total"), 2);

  grpc::ClientContext context;
  context.set_deadline(std::chrono::system_clock::now() + std::chrono::milliseconds(300));
  v1::ReconstructReply reply;
  EXPECT_EQ(
      v1::Reconstruction::Stub(open_channel(server->address())).Reconstruct(&context, request, &reply).error_code(),
      grpc::StatusCode::DEADLINE_EXCEEDED);
  expect_the_worker_to_be_free();
}

TEST_F(EndlessEvent, StopsWhenItsTimeBudgetRunsOutAndIsLoggedCountedAndSavedAsSlow) {
  const TemporaryFolder saved;
  serve("server.slow_event_seconds = 0.05", {"--save-failed", saved.path()});
  request.set_time_budget_us(500'000);
  request.set_event(4711);

  const v1::ReconstructReply reply = RawCall(server->address(), kUnaryMethod).ask(request);

  EXPECT_EQ(reply.status(), v1::STATUS_EXPIRED);
  EXPECT_THAT(reply.message(), HasSubstr("its work was stopped"));
  EXPECT_EQ(server->metric("pixeltrack_slow_events_total"), 1);
  EXPECT_THAT(server->process().err(), testing::ContainsRegex("event 4711: expired: .*it was slow: [0-9.]+ s"));
  server->wait_for(R"(pixeltrack_saved_events_total{outcome="saved"})", 1);
  const std::vector<RawEvent> kept = read_events(*std::filesystem::directory_iterator(saved.path()));
  EXPECT_TRUE(std::ranges::equal(kept.at(0).bytes(), raw.bytes()));
}

TEST_F(EndlessEvent, DoesNotOutlastTheDrain) {
  serve("server.drain_seconds = 0.1");
  begin(kStreamMethod);
  server->process().signal(SIGTERM);
  EXPECT_EQ(server->process().wait(std::chrono::seconds(30)).status, 0);
}

TEST_F(EndlessEvent, ASecondSignalEndsTheDrain) {
  serve("server.drain_seconds = 3600");
  begin(kStreamMethod);
  server->process().signal(SIGTERM);
  server->wait_for("pixeltrack_ready", 0);
  server->process().signal(SIGINT);
  EXPECT_EQ(server->process().wait(std::chrono::seconds(30)).status, 128 + SIGINT);
}

TEST(Stalls, AReloadThatHangsDoesNotOutlastTheDrain) {
  const Sample sample(1, 0);
  ServerProcess server(sample.path(), "server.drain_seconds = 0");
  const std::filesystem::path file = sample.path() / "beamspot.bin";
  std::filesystem::remove(file);
  ASSERT_EQ(mkfifo(file.c_str(), 0600), 0);
  server.process().signal(SIGHUP);
  const std::ofstream silent(file);  // opens once the server reads

  server.process().signal(SIGTERM);

  const Outcome outcome = server.process().wait(std::chrono::seconds(30));
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.err, HasSubstr("server.drain_seconds have passed"));
}

TEST(Stalls, ASlowEventKeepsItsResultAndReplays) {
  const Sample sample(1);
  const TemporaryFolder saved;
  const ServerProcess server(sample.path(), "server.slow_event_seconds = 0", {"--save-failed", saved.path()});
  const Event event = {sample.events()[0].fragments()};
  EXPECT_TRUE(decoded(RawCall(server.address(), kUnaryMethod).ask(request_for(1, event))) == sample.reconstruct(event));
  server.wait_for(R"(pixeltrack_saved_events_total{outcome="saved"})", 1);
  const std::filesystem::path folder = *std::filesystem::directory_iterator(saved.path());
  EXPECT_THAT(read_file(folder / "event.toml"), HasSubstr("it was slow"));
  EXPECT_EQ(run({program("standalone"), "--replay", folder}).status, 0);
}

TEST(Stalls, AReplyOverTheLimitIsRefusedWhicheverProductMakesItLarge) {
  const Sample sample(1, 5);
  const auto fragments = sample.events()[0].fragments();
  const std::size_t limit = most_reply_bytes(sample.reconstruct({fragments}));
  const ServerProcess server(sample.path(), "server.max_reply_bytes = " + std::to_string(limit));
  RawCall stream(server.address(), kStreamMethod);
  for (const Products products : {Products{.hits = true}, {.pixels = true}, {.rejected_tracks = true}}) {
    const v1::ReconstructReply reply = stream.ask(request_for(1, {.fragments = fragments, .products = products}));
    EXPECT_EQ(reply.status(), v1::STATUS_TOO_BUSY);
    EXPECT_THAT(reply.message(), HasSubstr("server.max_reply_bytes"));
  }
  const v1::ReconstructReply reply = stream.ask(request_for(2, {fragments}));
  EXPECT_EQ(reply.status(), v1::STATUS_OK);
  EXPECT_LE(reply.ByteSizeLong(), limit);
}

TEST(Stalls, RepliesThatDoNotFitTogetherWaitAndAreComputedOnce) {
  const Sample sample(1, 12);
  const ServerProcess server(sample.path(), "server.max_queued_bytes = 1_048_576", {"--threads", "3"});
  const std::string request =
      request_for(1, {.fragments = sample.events()[0].fragments(), .products = kEverything}).SerializeAsString();
  std::list<RawCall> streams;
  streams.emplace_back(server.address(), kStreamMethod).write(request);
  server.wait_for(events_series("ok"), 1);
  const double one_reply = server.metric("pixeltrack_reply_bytes_total");
  server.wait_for("pixeltrack_held_bytes", one_reply);
  ASSERT_GT(one_reply, 400'000);
  for (int i = 0; i < 2; ++i) streams.emplace_back(server.address(), kStreamMethod).write(request);
  server.wait_for("pixeltrack_held_events", 3);
  EXPECT_LT(server.metric("pixeltrack_held_bytes"), 2 * one_reply);

  std::list<std::jthread> readers;
  for (RawCall& stream : streams) {
    readers.emplace_back([&stream] { EXPECT_GT(stream.read().value_or("").size(), 400'000); });
  }
  readers.clear();
  EXPECT_EQ(server.metric(events_series("ok")), 3);
  server.wait_for("pixeltrack_held_bytes", 0);
}

TEST(Stalls, IdleConnectionsLeaveDescriptorsForProbesMetricsAndReloads) {
  const Sample sample(1, 0);
  ServerProcess server(sample.path(), "", {}, {"prlimit", "--nofile=256"});
  const long allowed = number_after(server.process().err(), "the limit of 256 open files allows only ");
  ASSERT_GT(allowed, 50);
  std::list<TcpLink> idle;
  for (int i = 0; i < 200; ++i) idle.emplace_back(server.port());
  server.wait_for(R"(pixeltrack_cut_offs_total{reason="connections"})", 200 - allowed);

  EXPECT_THAT(http_get(server.health_port(), "/livez"), testing::StartsWith("HTTP/1.1 200"));
  server.process().signal(SIGHUP);
  server.wait_for(R"(pixeltrack_reloads_total{outcome="ok"})", 1);
  idle.clear();
  server.wait_for("pixeltrack_open_connections", 0);
  EXPECT_EQ(RawCall(server.address(), kUnaryMethod).ask(request_for(1, {})).status(), v1::STATUS_OK);
}

}  // namespace
}  // namespace pixeltrack::test
