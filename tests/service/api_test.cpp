// The gRPC API, as any client sees it from a real server process.
#include <gmock/gmock.h>

#include <cmath>
#include <csignal>
#include <map>
#include <thread>

#include "proto/messages.h"
#include "tests/service/fixtures.h"
#include "tests/service/raw_call.h"
#include "tests/support/engine.h"

namespace pixeltrack::test {
namespace {

using testing::HasSubstr;
using testing::Optional;
using namespace std::string_literals;

v1::ReconstructReply call_unary(const ServerProcess& server, const v1::ReconstructRequest& request) {
  grpc::ClientContext context;
  v1::ReconstructReply reply;
  const grpc::Status status =
      v1::Reconstruction::Stub(open_channel(server.address())).Reconstruct(&context, request, &reply);
  EXPECT_TRUE(status.ok()) << status.error_message();
  return reply;
}

TEST(Api, TheUnaryCallGivesTheEnginesResultWithTheProductsAskedFor) {
  const Sample sample(1);
  const ServerProcess server(sample.path());
  for (const Products products : {Products(), Products{.hits = true}, Products{.pixels = true}, kEverything}) {
    const Event event = {.fragments = sample.events()[0].fragments(), .products = products};
    const v1::ReconstructReply reply = call_unary(server, request_for(42, event));
    const Result result = decoded(reply);
    EXPECT_EQ(reply.id(), 42);
    EXPECT_GT(result.counts.tracks, 0);
    EXPECT_EQ(result.hits.empty(), !products.hits);
    EXPECT_EQ(result.pixels.empty(), !products.pixels);
    EXPECT_EQ(result.tracks.size(), products.rejected_tracks ? result.counts.ntuplets : result.counts.tracks);
    EXPECT_TRUE(result == sample.reconstruct(event));
  }
}

TEST(Api, ARequestsBeamSpotHoldsForThatEventAlone) {
  const Sample sample(1);
  const ServerProcess server(sample.path());
  const Event plain = {.fragments = sample.events()[0].fragments(), .products = {.hits = true}};
  const Event shifted = {plain.fragments, BeamSpot{0.1F, -0.05F, 2}, plain.products};

  const Result with = decoded(call_unary(server, request_for(1, shifted)));
  const Result without = decoded(call_unary(server, request_for(2, plain)));

  EXPECT_TRUE(with == sample.reconstruct(shifted));
  EXPECT_TRUE(without == sample.reconstruct(plain));
  EXPECT_NE(with.hits.at(0).z, without.hits.at(0).z);
}

TEST(Api, BadEventsGetTheirStatusAndTheStreamGoesOn) {
  const Sample sample(1);
  const ServerProcess server(sample.path(), "server.max_request_bytes = 5_000_000");
  const Event good = {sample.events()[0].fragments()};
  const std::vector<std::byte> zeros(6'000'000);
  const Fragment large_foreign = {.fed = 1, .bytes = std::span(zeros).first(4'900'000)};
  const Fragment too_large = {.fed = 1, .bytes = zeros};
  const Fragment malformed = {.fed = good.fragments[0].fed, .bytes = std::span(zeros).first(20)};
  v1::ReconstructRequest inconsistent = request_for(2, good);
  inconsistent.mutable_fragments()->mutable_data()->pop_back();

  RawCall stream(server.address(), kStreamMethod);
  const std::vector<std::string> requests = {"\xff\xff\xff",
                                             request_for(1, good).SerializeAsString(),
                                             inconsistent.SerializeAsString(),
                                             request_for(3, good).SerializeAsString().substr(0, 1000),
                                             request_for(4, {good.fragments, BeamSpot{NAN, 0, 0}}).SerializeAsString(),
                                             request_for(5, {{&too_large, 1}}).SerializeAsString(),
                                             request_for(6, {{&large_foreign, 1}}).SerializeAsString(),
                                             request_for(7, {{&malformed, 1}}).SerializeAsString(),
                                             request_for(8, {}).SerializeAsString(),
                                             request_for(9, good).SerializeAsString()};
  std::map<std::uint64_t, Result> results;
  for (const std::string& request : requests) {
    ASSERT_TRUE(stream.write(request));
    const v1::ReconstructReply reply = stream.read_reply();
    results[reply.id()] = decoded(reply);
  }
  stream.close_writes();
  EXPECT_EQ(stream.finish(), grpc::StatusCode::OK);

  const auto refused = [](Status status, const char* cause) {
    return AllOf(testing::Field(&Result::status, status), testing::Field(&Result::message, HasSubstr(cause)));
  };
  ASSERT_EQ(results.size(), requests.size());
  EXPECT_THAT(results[0], refused(Status::kInvalid, "does not parse"));
  EXPECT_THAT(results[2], refused(Status::kInvalid, "Fragments.size adds up"));
  EXPECT_THAT(results[3], refused(Status::kInvalid, "does not parse"));
  EXPECT_THAT(results[4], refused(Status::kInvalid, "beam spot"));
  EXPECT_THAT(results[5], refused(Status::kTooBusy, "server.max_request_bytes is 5000000"));
  EXPECT_TRUE(results[6] == result_of_no_fragments());
  EXPECT_EQ(results[7].faults, (std::vector<Fault>{{malformed.fed, FaultType::kMalformedFragment, 1}}));
  EXPECT_TRUE(results[8] == result_of_no_fragments());
  EXPECT_TRUE(results[1] == sample.reconstruct(good));
  EXPECT_TRUE(results[9] == results[1]);

  EXPECT_EQ(server.metric(events_series("ok")), 5);
  EXPECT_EQ(server.metric(events_series("invalid")), 4);
  EXPECT_EQ(server.metric(events_series("too_busy")), 1);
  EXPECT_EQ(server.metric(R"(pixeltrack_faults_total{fed=")" + std::to_string(malformed.fed) +
                          R"(",type="malformed_fragment"})"),
            1);
}

TEST(Api, AUnaryRequestThatDoesNotParseIsInvalid) {
  const Sample sample(1);
  const ServerProcess server(sample.path());
  RawCall call(server.address(), kUnaryMethod);
  ASSERT_TRUE(call.write("\x08\x05\xff"));
  call.close_writes();
  const v1::ReconstructReply reply = call.read_reply();
  EXPECT_EQ(reply.id(), 5);
  EXPECT_EQ(reply.status(), v1::STATUS_INVALID);
  EXPECT_EQ(call.finish(), grpc::StatusCode::OK);

  RawCall silent(server.address(), kUnaryMethod);
  silent.close_writes();
  EXPECT_NE(silent.finish(), grpc::StatusCode::OK);
}

TEST(Api, CompressedRequestsGiveTheSameResults) {
  const Sample sample(1, 20);
  const ServerProcess server(sample.path());
  const Event event = {sample.events()[0].fragments()};
  const Result expected = sample.reconstruct(event);
  for (const grpc_compression_algorithm algorithm : {GRPC_COMPRESS_GZIP, GRPC_COMPRESS_DEFLATE}) {
    grpc::ChannelArguments arguments;
    arguments.SetCompressionAlgorithm(algorithm);
    RawCall stream(open_channel(server.address(), grpc::InsecureChannelCredentials(), arguments), kStreamMethod);
    EXPECT_TRUE(decoded(stream.ask(request_for(1, event))) == expected);
  }
}

TEST(Api, StatusCountsEventsAndNamesTheConditions) {
  const Sample sample(1);
  const ServerProcess server(sample.path());
  RawCall stream(server.address(), kStreamMethod);
  const v1::ReconstructReply reply = stream.ask(request_for(1, {}));
  stream.ask(request_for(2, {{}, BeamSpot{0, INFINITY, 0}}));

  grpc::ClientContext context;
  v1::GetStatusReply status;
  ASSERT_TRUE(v1::Reconstruction::Stub(open_channel(server.address())).GetStatus(&context, {}, &status).ok());

  EXPECT_TRUE(status.ready());
  EXPECT_GT(status.uptime_seconds(), 0);
  EXPECT_EQ(status.open_streams(), 1);
  EXPECT_EQ(status.events_in_flight(), 0);
  EXPECT_EQ(status.events().at("ok"), 1);
  EXPECT_EQ(status.events().at("invalid"), 1);
  EXPECT_EQ(status.events().at("expired"), 0);
  ASSERT_EQ(status.conditions_size(), 1);
  EXPECT_EQ(status.conditions(0).name(), reply.conditions());
  EXPECT_EQ(status.conditions(0).hash(), reply.conditions_hash());
  EXPECT_EQ(status.conditions(0).covers(), "every run");
}

TEST(Api, AStreamThatIsClosedEarlyStillAnswersEveryEvent) {
  const Sample sample(3);
  const ServerProcess server(sample.path(), "", {"--threads", "3"});
  RawCall stream(server.address(), kStreamMethod);
  for (std::uint64_t id = 0; id < 9; ++id) {
    ASSERT_TRUE(stream.write(request_for(id, {sample.events()[id % 3].fragments()}).SerializeAsString()));
  }
  stream.close_writes();
  std::map<std::uint64_t, Result> results;
  for (int i = 0; i < 9; ++i) {
    const v1::ReconstructReply reply = stream.read_reply();
    results[reply.id()] = decoded(reply);
  }
  EXPECT_EQ(stream.read(), std::nullopt);
  EXPECT_EQ(stream.finish(), grpc::StatusCode::OK);
  for (std::uint64_t id = 0; id < 3; ++id) {
    const Result expected = sample.reconstruct({sample.events()[id].fragments()});
    EXPECT_TRUE(results.at(id) == expected && results.at(id + 3) == expected && results.at(id + 6) == expected) << id;
  }
}

// Debian ships no stubs for the health and reflection services, so their short messages are spelt out.
TEST(Api, HealthIsServingUntilTheServerStops) {
  const std::string serving = "\x08\x01";
  const std::string not_serving = "\x08\x02";
  const Sample sample(1);
  ServerProcess server(sample.path());
  for (const std::string& request : {""s, "\x0a\x1cpixeltrack.v1.Reconstruction"s}) {
    RawCall check(server.address(), kHealthMethod);
    check.write(request);
    check.close_writes();
    EXPECT_THAT(check.read(), Optional(serving));
  }

  {
    RawCall watch(server.address(), "/grpc.health.v1.Health/Watch");
    watch.write("");
    watch.close_writes();
    EXPECT_THAT(watch.read(), Optional(serving));
    server.process().signal(SIGINT);
    EXPECT_THAT(watch.read(), Optional(not_serving));
    watch.cancel();
    watch.finish();
  }
  EXPECT_EQ(server.process().wait().status, 0);
}

TEST(Api, ReflectionListsAndDescribesTheService) {
  const Sample sample(1);
  const ServerProcess server(sample.path());
  RawCall call(server.address(), kReflectionMethod);
  call.write("\x3a\x00"s);  // list_services
  EXPECT_THAT(call.read(), Optional(HasSubstr("pixeltrack.v1.Reconstruction")));
  call.write("\x22\x1cpixeltrack.v1.Reconstruction");  // file_containing_symbol
  EXPECT_THAT(call.read(), Optional(HasSubstr("ReconstructStream")));
  call.close_writes();
  EXPECT_EQ(call.finish(), grpc::StatusCode::OK);
}

TEST(Api, AClientThatNeverReadsHoldsUpNeitherOthersNorTheEnd) {
  const Sample sample(1, 10);
  ServerProcess server(sample.path(), "server.max_events_per_stream = 2\nserver.drain_seconds = 0.2");
  const Event event = {.fragments = sample.events()[0].fragments(), .products = kEverything};
  RawCall deaf(server.address(), kStreamMethod);
  // On a thread of its own, since a write beyond the window may wait until the server has gone.
  const std::jthread writer([&] {
    for (int id = 1; id <= 4; ++id) deaf.write(request_for(id, event).SerializeAsString());
  });
  wait_until("its window is full", [&] { return server.metric(events_series("ok")) >= 2; });

  EXPECT_EQ(run(replay_command(server.address(), sample.path(), {"--events", "10"})).status, 0);
  wait_until("it alone is open", [&] { return server.metric("pixeltrack_open_streams") == 1; });
  server.process().signal(SIGTERM);
  const Outcome outcome = server.process().wait();

  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_EQ(number_after(outcome.err, "stopped after "), 10 + 2);
}

}  // namespace
}  // namespace pixeltrack::test
