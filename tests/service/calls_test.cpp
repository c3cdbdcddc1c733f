// The server's limits and its stop. These depend on the order of events, so the test controls the back end.
#include <gmock/gmock.h>

#include <atomic>
#include <list>
#include <set>
#include <thread>

#include "engine/catalogue/catalogue.h"
#include "engine/formats/conditions_files.h"
#include "server/grpc/grpc_server.h"
#include "server/grpc/waiting_calls.h"
#include "tests/service/batch_call.h"
#include "tests/support/engine.h"

namespace pixeltrack::test {
namespace {

using grpc::StatusCode;

/// While it is closed, it finishes no event.
class GatedBackend final : public Backend {
 public:
  std::string name() const override { return "cpu"; }
  std::string device() const override { return "a gate"; }
  std::unique_ptr<Worker> make_worker() const override { return std::make_unique<GatedWorker>(*this); }

  void close() {
    open_ = false;
    begun_ = 0;
  }
  void open() {
    open_ = true;
    open_.notify_all();
  }
  /// Since it was closed.
  int events_begun() const { return begun_; }

 private:
  class GatedWorker final : public Worker {
   public:
    explicit GatedWorker(const GatedBackend& gate) : gate_(gate) {}

   private:
    void run(std::span<const Work> /*batch*/) override {
      ++gate_.begun_;
      gate_.open_.wait(false);
    }
    const GatedBackend& gate_;
  };

  std::atomic<bool> open_ = true;
  mutable std::atomic<int> begun_ = 0;
};

class GatedServer : public testing::Test {
 protected:
  ~GatedServer() override { backend.open(); }

  void serve(ServerSettings limits = {.max_events_per_stream = 3, .max_streams = 2, .max_unary_calls = 2}) {
    write_conditions(conditions.path(), nominal());
    Settings settings;
    settings.server = std::move(limits);
    settings.server.threads = 1;
    settings.conditions = {covering_every_run(conditions.path())};
    const Address loopback = {"127.0.0.1"};
    server = std::make_unique<GrpcServer>(loopback, Access(settings.server, loopback), settings, backends, metrics);
    backend.close();
    reconnect();
  }

  /// Later calls come from another client.
  void reconnect() { channel = open_channel(server->address().text()); }

  double value(const std::string& series) const { return number_after(metrics.page(), "\n" + series + " "); }
  void wait_for(const std::string& series, double wanted) const {
    wait_until(series + " is " + std::to_string(wanted), [&] { return value(series) == wanted; });
  }

  /// Sends events with the ids 1 to `events`.
  RawCall& start(const char* method, int events, v1::ReconstructRequest request = {}) {
    RawCall& call = calls.emplace_back(channel, method);
    for (int id = 1; id <= events; ++id) {
      request.set_id(id);
      call.write(request.SerializeAsString());
    }
    if (method == kUnaryMethod) call.close_writes();
    return call;
  }

  static std::set<std::uint64_t> read_ids(RawCall& call, int replies) {
    std::set<std::uint64_t> ids;
    for (int i = 0; i < replies; ++i) ids.insert(call.read_reply().id());
    return ids;
  }

  const std::string in_flight = "pixeltrack_events_in_flight";
  const std::string waiting = "pixeltrack_waiting_calls";
  TemporaryFolder conditions;
  Backends backends;
  GatedBackend& backend = static_cast<GatedBackend&>(*backends.emplace_back(std::make_unique<GatedBackend>()));
  Metrics metrics{backends};
  std::unique_ptr<GrpcServer> server;
  Channel channel;
  std::list<RawCall> calls;
};

TEST_F(GatedServer, UnaryCallsOverTheLimitWaitUnreadAsFarAsTheBudgetAllows) {
  serve({.max_queued_bytes = 2 << 20, .max_unary_calls = 2});
  for (int i = 0; i < 2 + 4; ++i) start(kUnaryMethod, 1);
  wait_for(in_flight, 2);
  wait_for(waiting, 4);
  EXPECT_EQ(start(kUnaryMethod, 1).finish(), StatusCode::RESOURCE_EXHAUSTED);
  calls.pop_back();
  EXPECT_EQ(value(R"(pixeltrack_refused_calls_total{reason="full"})"), 1);
  EXPECT_EQ(value("pixeltrack_held_events"), 2);

  backend.open();
  for (RawCall& call : calls) EXPECT_EQ(call.read_reply().status(), v1::STATUS_OK);
  EXPECT_EQ(value(waiting), 0);
}

TEST_F(GatedServer, TheWaitForAPlaceIsTimeInTheQueueAndNoStall) {
  serve({.max_unary_calls = 1, .stall_seconds = 0.5});
  RawCall& first = start(kUnaryMethod, 1);
  wait_for(in_flight, 1);
  v1::ReconstructRequest hurried;
  hurried.set_time_budget_us(900'000);
  RawCall& expires = start(kUnaryMethod, 1, hurried);
  RawCall& gives_up = start(kUnaryMethod, 1);
  wait_for(waiting, 2);
  std::this_thread::sleep_for(std::chrono::seconds(1));
  gives_up.cancel();
  wait_for(waiting, 1);
  EXPECT_EQ(value("pixeltrack_cancelled_events_total"), 1);
  EXPECT_GE(value("pixeltrack_queue_wait_seconds_sum"), 1);

  backend.open();
  EXPECT_EQ(first.read_reply().status(), v1::STATUS_OK);
  EXPECT_EQ(expires.read_reply().status(), v1::STATUS_EXPIRED);
  EXPECT_EQ(value("pixeltrack_queue_wait_seconds_count"), 3);
  EXPECT_GE(value("pixeltrack_queue_wait_seconds_sum"), 2);
  EXPECT_GE(value(R"(nv_inference_queue_duration_us{model="pixeltrack",version="1"})"), 1);
}

TEST(WaitingCalls, ConnectionsTakeTurnsAndEachKeepsItsOrder) {
  struct Call {
    Peer& peer() const { return *from; }
    Peer* from;
  };
  std::array<Peer, 3> peers;
  std::vector<Call> all;
  for (const int peer : {0, 0, 0, 1, 1, 2, 2}) all.push_back({&peers.at(peer)});
  WaitingCalls<Call> line;
  for (Call& call : all) line.add(call);
  line.remove(all[1]);
  const auto take_all = [&](const Peer* without_place) {
    std::vector<long> order;
    while (const Call* call = line.take_next([&](const Peer& peer) { return &peer != without_place; })) {
      order.push_back(call - all.data());
    }
    return order;
  };
  EXPECT_THAT(take_all(&peers[2]), testing::ElementsAre(0, 3, 2, 4));
  EXPECT_EQ(peers[2].waiting_calls, 2);
  EXPECT_THAT(take_all(nullptr), testing::ElementsAre(5, 6));
  EXPECT_EQ(line.size(), 0);
}

TEST_F(GatedServer, OneConnectionCannotTakeEveryPlace) {
  serve({.max_streams = 8, .max_unary_calls = 8});
  int events = 0;
  for (const char* method : {kUnaryMethod, kStreamMethod}) {
    for (int i = 0; i < 6; ++i) start(method, 1);
    wait_for(in_flight, events += 6);
    RawCall& seventh = start(method, 1);
    if (method == kStreamMethod) {
      EXPECT_EQ(seventh.finish(), StatusCode::RESOURCE_EXHAUSTED);
    }
    wait_for(waiting, 1);
    reconnect();
    start(method, 1);
    wait_for(in_flight, ++events);
  }
}

TEST_F(GatedServer, AFullStreamIsNotReadAndLosesNothing) {
  serve();
  RawCall& stream = start(kStreamMethod, 20);
  wait_for(in_flight, 3);
  // This travels behind the 20 events on the same connection.
  start(kUnaryMethod, 1);
  wait_for(in_flight, 3 + 1);

  backend.open();
  EXPECT_EQ(read_ids(stream, 20).size(), 20);
}

TEST_F(GatedServer, ABatchKeepsToTheWindowIsCountedWholeAndIsAnsweredInADrain) {
  serve();
  v1::RequestBatch batch;
  for (int id = 1; id <= 20; ++id) batch.add_requests()->set_id(id);
  BatchCall call(server->address().text());
  call.send(batch);
  wait_for(in_flight, 3);
  EXPECT_EQ(value("pixeltrack_held_bytes"), batch.ByteSizeLong());

  const std::jthread stopper([this] { server.reset(); });
  wait_for("pixeltrack_ready", 0);
  EXPECT_EQ(value(in_flight), 3);
  backend.open();

  EXPECT_EQ(call.replies(20).size(), 20);
  EXPECT_EQ(call.read(), std::nullopt);
  EXPECT_EQ(call.finish(), StatusCode::UNAVAILABLE);
}

TEST_F(GatedServer, AFullQueueTakesOneEventOfEachStreamAndConnection) {
  serve({.max_queued_events = 4});
  RawCall& first = start(kStreamMethod, 20);
  wait_for(in_flight, 4);
  RawCall& second = start(kStreamMethod, 20);
  start(kUnaryMethod, 1);
  wait_for(in_flight, 4 + 1 + 1);
  RawCall& later = start(kUnaryMethod, 1);
  wait_for(waiting, 1);
  EXPECT_EQ(value(in_flight), 6);

  backend.open();
  EXPECT_EQ(later.read_reply().status(), v1::STATUS_OK);
  EXPECT_EQ(read_ids(first, 20).size(), 20);
  EXPECT_EQ(read_ids(second, 20).size(), 20);
}

TEST_F(GatedServer, LargeRequestsAreRefusedWhileSmallOnesStillFit) {
  serve({.max_queued_bytes = 1 << 20});
  const std::vector<std::byte> zeros(150'000);
  const Fragment foreign = {1, zeros};
  const v1::ReconstructRequest large = request_for(0, {{&foreign, 1}});
  for (int i = 0; i < 3; ++i) start(kStreamMethod, 1, large);
  wait_for(in_flight, 3);
  EXPECT_EQ(start(kStreamMethod, 1, large).finish(), StatusCode::RESOURCE_EXHAUSTED);
  RawCall& small = start(kStreamMethod, 1);
  wait_for(in_flight, 4);

  backend.open();
  EXPECT_EQ(small.read_reply().status(), v1::STATUS_OK);
  wait_for("pixeltrack_held_bytes", 0);
}

TEST_F(GatedServer, EventsOfCancelledCallsGetNoWork) {
  serve({.max_events_per_stream = 3, .max_streams = 3, .max_unary_calls = 2});
  for (const char* method : {kStreamMethod, kStreamMethod, kUnaryMethod, kUnaryMethod}) {
    start(method, method == kStreamMethod ? 10 : 1);
  }
  wait_for(in_flight, 3 + 3 + 1 + 1);
  wait_until("one has begun", [&] { return backend.events_begun() == 1; });
  for (RawCall& call : calls) call.cancel();
  RawCall& idle = start(kStreamMethod, 0);
  wait_for("pixeltrack_open_streams", 3);
  // They keep their places, or a client could fill the queue by cancelling.
  EXPECT_EQ(start(kStreamMethod, 1).finish(), StatusCode::RESOURCE_EXHAUSTED);
  RawCall& later = start(kUnaryMethod, 1);
  wait_for(waiting, 1);
  later.cancel();
  wait_for(waiting, 0);
  // Once this cancellation has been seen, the earlier ones have at least been handed to gRPC's threads.
  idle.cancel();
  wait_for("pixeltrack_open_streams", 2);

  backend.open();
  wait_for("pixeltrack_open_streams", 0);
  wait_for("pixeltrack_held_events", 0);
  EXPECT_GT(value("pixeltrack_cancelled_events_total"), 1);
  EXPECT_EQ(value("pixeltrack_cancelled_events_total"), 9 - backend.events_begun());
  EXPECT_EQ(value("pixeltrack_queue_wait_seconds_count"), 9);
  EXPECT_EQ(value(events_series("ok")), backend.events_begun());
  EXPECT_EQ(start(kStreamMethod, 1).read_reply().status(), v1::STATUS_OK);
}

TEST_F(GatedServer, AnEventWhoseTimeRunsOutInTheQueueGetsNoWork) {
  serve();
  RawCall& stream = start(kStreamMethod, 1);
  for (const std::uint64_t budget : {std::uint64_t{1}, UINT64_MAX}) {
    v1::ReconstructRequest request;
    request.set_time_budget_us(budget);
    stream.write(request.SerializeAsString());
  }
  wait_for(in_flight, 3);

  backend.open();
  std::multiset<v1::Status> statuses;
  for (int i = 0; i < 3; ++i) statuses.insert(stream.read_reply().status());
  EXPECT_THAT(statuses, testing::ElementsAre(v1::STATUS_OK, v1::STATUS_OK, v1::STATUS_EXPIRED));
  EXPECT_EQ(backend.events_begun(), 2);
}

TEST_F(GatedServer, StoppingAnswersWhatWasAcceptedAndEndsStreamsAsUnavailable) {
  serve();
  RawCall& busy = start(kStreamMethod, 5);
  RawCall& idle = start(kStreamMethod, 0);
  const std::array unary = {&start(kUnaryMethod, 1), &start(kUnaryMethod, 1), &start(kUnaryMethod, 1)};
  wait_for(in_flight, 3 + 2);
  wait_for(waiting, 1);
  wait_for("pixeltrack_open_streams", 2);

  const std::jthread stopper([this] { server.reset(); });
  EXPECT_EQ(idle.finish(), StatusCode::UNAVAILABLE);
  EXPECT_EQ(start(kUnaryMethod, 1).finish(), StatusCode::UNAVAILABLE);
  grpc::ClientContext context;
  v1::GetStatusReply status;
  EXPECT_TRUE(v1::Reconstruction::Stub(channel).GetStatus(&context, {}, &status).ok());
  EXPECT_FALSE(status.ready());
  backend.open();

  EXPECT_THAT(read_ids(busy, 3), testing::ElementsAre(1, 2, 3));
  EXPECT_EQ(busy.read(), std::nullopt);
  EXPECT_EQ(busy.finish(), StatusCode::UNAVAILABLE);
  for (RawCall* call : unary) {
    EXPECT_EQ(call->read_reply().status(), v1::STATUS_OK);
    EXPECT_EQ(call->finish(), StatusCode::OK);
  }
  calls.clear();
}

}  // namespace
}  // namespace pixeltrack::test
