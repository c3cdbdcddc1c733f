// What depends on the order of things, with a stand-in at the other end that the test controls: a back end for the
// server's limits and its stop, and a server for the client's checks.
#include <gmock/gmock.h>
#include <grpcpp/server_builder.h>

#include <atomic>
#include <list>
#include <set>
#include <thread>

#include "client/connection.h"
#include "pixeltrack/error.h"
#include "server/grpc_server.h"
#include "tests/service/fixtures.h"
#include "tests/service/raw_call.h"

namespace pixeltrack::test {
namespace {

using grpc::StatusCode;
using testing::HasSubstr;
using testing::ThrowsMessage;

/// Finishes no event until it is opened.
class GatedBackend final : public Backend {
 public:
  std::string name() const override { return "cpu"; }
  std::string device() const override { return "a gate"; }
  std::unique_ptr<Worker> make_worker() const override { return std::make_unique<GatedWorker>(open_); }

  void open() {
    open_ = true;
    open_.notify_all();
  }

 private:
  class GatedWorker final : public Worker {
   public:
    explicit GatedWorker(const std::atomic<bool>& open) : open_(open) {}

   private:
    void run(std::span<const Work> /*batch*/) override { open_.wait(false); }
    const std::atomic<bool>& open_;
  };

  std::atomic<bool> open_ = false;
};

class GatedServer : public testing::Test {
 protected:
  GatedServer() {
    Settings settings;
    settings.server = {.threads = 1, .max_events_per_stream = 3, .max_streams = 2, .max_unary_calls = 2};
    server = std::make_unique<GrpcServer>(Address{"127.0.0.1"}, settings, backends, metrics);
    address = server->address().text();
  }
  ~GatedServer() override { backend.open(); }

  double value(const std::string& series) const { return metric(metrics.address().port, series); }
  void wait_for(const std::string& series, double wanted) const {
    wait_until(series + " is " + std::to_string(wanted), [&] { return value(series) == wanted; });
  }

  /// Sends events with the ids 1 to `events`.
  RawCall& start(const char* method, int events) {
    RawCall& call = calls.emplace_back(address, method);
    v1::ReconstructRequest request;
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

  Backends backends;
  GatedBackend& backend = static_cast<GatedBackend&>(*backends.emplace_back(std::make_unique<GatedBackend>()));
  Metrics metrics{Address{"127.0.0.1"}, backends};
  std::unique_ptr<GrpcServer> server;
  std::string address;
  std::list<RawCall> calls;
};

TEST_F(GatedServer, UnaryCallsOverTheLimitAreRefusedAtOnce) {
  RawCall& first = start(kUnaryMethod, 1);
  RawCall& second = start(kUnaryMethod, 1);
  wait_for("pixeltrack_events_in_flight", 2);
  EXPECT_EQ(start(kUnaryMethod, 1).finish(), StatusCode::RESOURCE_EXHAUSTED);
  EXPECT_EQ(value("pixeltrack_refused_calls_total"), 1);

  backend.open();
  EXPECT_EQ(first.read_reply().status(), v1::STATUS_OK);
  EXPECT_EQ(second.read_reply().status(), v1::STATUS_OK);
  wait_until("a place is free again", [&] { return start(kUnaryMethod, 1).read().has_value(); });
}

TEST_F(GatedServer, AFullStreamIsNotReadAndLosesNothing) {
  RawCall& stream = start(kStreamMethod, 20);
  wait_for("pixeltrack_events_in_flight", 3);
  // This travels behind the 20 events on the same connection.
  start(kUnaryMethod, 1);
  wait_for("pixeltrack_events_in_flight", 3 + 1);

  backend.open();
  EXPECT_EQ(read_ids(stream, 20).size(), 20);
}

TEST_F(GatedServer, CancelledCallsKeepTheirPlacesUntilTheirEventsAreDone) {
  for (const char* method : {kStreamMethod, kStreamMethod, kUnaryMethod, kUnaryMethod}) {
    start(method, method == kStreamMethod ? 10 : 1);
  }
  wait_for("pixeltrack_events_in_flight", 3 + 3 + 1 + 1);
  for (RawCall& call : calls) call.cancel();
  EXPECT_EQ(start(kStreamMethod, 1).finish(), StatusCode::RESOURCE_EXHAUSTED);
  EXPECT_EQ(start(kUnaryMethod, 1).finish(), StatusCode::RESOURCE_EXHAUSTED);

  backend.open();
  wait_for("pixeltrack_open_streams", 0);
  wait_for("pixeltrack_events_in_flight", 0);
  EXPECT_EQ(value(events_series("ok")), 8);
  EXPECT_EQ(start(kStreamMethod, 1).read_reply().status(), v1::STATUS_OK);
}

TEST_F(GatedServer, StoppingAnswersWhatWasAcceptedAndEndsStreamsAsUnavailable) {
  RawCall& busy = start(kStreamMethod, 5);
  RawCall& idle = start(kStreamMethod, 0);
  RawCall& unary = start(kUnaryMethod, 1);
  wait_for("pixeltrack_events_in_flight", 3 + 1);
  wait_for("pixeltrack_open_streams", 2);

  const std::jthread stopper([this] { server.reset(); });
  EXPECT_EQ(idle.finish(), StatusCode::UNAVAILABLE);
  EXPECT_EQ(start(kUnaryMethod, 1).finish(), StatusCode::UNAVAILABLE);
  backend.open();

  EXPECT_THAT(read_ids(busy, 3), testing::ElementsAre(1, 2, 3));
  EXPECT_EQ(busy.read(), std::nullopt);
  EXPECT_EQ(busy.finish(), StatusCode::UNAVAILABLE);
  EXPECT_EQ(unary.read_reply().status(), v1::STATUS_OK);
  EXPECT_EQ(unary.finish(), StatusCode::OK);
  calls.clear();
}

/// Answers id 1 with columns that disagree and id 2 under another id. At id 3 it closes the stream.
class FaultyService final : public v1::Reconstruction::Service {
  grpc::Status ReconstructStream(
      grpc::ServerContext* /*context*/,
      grpc::ServerReaderWriter<v1::ReconstructReply, v1::ReconstructRequest>* stream) override {
    for (v1::ReconstructRequest request; stream->Read(&request) && request.id() != 3;) {
      v1::ReconstructReply reply;
      reply.set_id(request.id() == 2 ? 99 : request.id());
      reply.set_status(v1::STATUS_OK);
      reply.mutable_vertices()->add_z(1);
      stream->Write(reply);
    }
    return grpc::Status::OK;
  }
};

TEST(ClientStream, BelievesNoServerThatBreaksTheProtocol) {
  FaultyService service;
  int port = 0;
  const std::unique_ptr<grpc::Server> server =
      grpc::ServerBuilder()
          .AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port)
          .RegisterService(&service)
          .BuildAndStart();
  const std::unique_ptr<EventStream> stream =
      Connection("127.0.0.1:" + std::to_string(port), Seconds(60)).open_stream();
  Answer answer;
  const auto receive = [&] { stream->receive(answer); };

  stream->send({.id = 1}, {});
  EXPECT_THAT([&] { stream->send({.id = 1}, {}); }, ThrowsMessage<Error>(HasSubstr("already in flight")));
  receive();
  EXPECT_EQ(answer.result.status, Status::kFailed);
  EXPECT_THAT(answer.result.message, HasSubstr("Vertices.weight has 0 entries"));
  stream->send({.id = 2}, {});
  EXPECT_THAT(receive, ThrowsMessage<Error>(HasSubstr("id 99, which is not in flight")));
  stream->send({.id = 3}, {});
  EXPECT_THAT(receive, ThrowsMessage<Error>(HasSubstr("it closed the stream")));
  EXPECT_EQ(stream->in_flight(), 2);
}

}  // namespace
}  // namespace pixeltrack::test
