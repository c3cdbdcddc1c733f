// Several events to a message, against a real server process.
#include <gmock/gmock.h>

#include "tests/service/batch_call.h"
#include "tests/support/engine.h"

namespace pixeltrack::test {
namespace {

TEST(Batches, EachEventGetsItsOwnReplyWhateverIsWrongWithTheOthers) {
  const Sample sample;
  const ServerProcess server(sample.path(), "server.max_request_bytes = 500_000\nserver.max_events_per_stream = 2");
  const std::vector<std::byte> zeros(600'000);
  const Fragment oversized = {1, zeros};
  std::vector<Event> events;
  v1::RequestBatch batch;
  for (const RawEvent& raw : sample.events()) {
    events.push_back({.fragments = raw.fragments(), .products = kEverything});
    *batch.add_requests() = request_for(events.size(), events.back());
  }
  *batch.add_requests() = request_for(4, {{&oversized, 1}});
  *batch.add_requests() = request_for(5, {});
  batch.mutable_requests(4)->set_preset("none such");
  BatchCall call(server.address());

  call.send({});
  call.send(batch);
  call.close_writes();

  const auto replies = call.replies(5);
  for (std::size_t i = 0; i < events.size(); ++i)
    EXPECT_TRUE(decoded(replies.at(i + 1)) == sample.reconstruct(events[i]));
  EXPECT_EQ(replies.at(4).status(), v1::STATUS_TOO_BUSY);
  EXPECT_EQ(replies.at(5).status(), v1::STATUS_INVALID);
  EXPECT_EQ(call.read(), std::nullopt);
  EXPECT_EQ(call.finish(), grpc::StatusCode::OK);
  server.wait_for("pixeltrack_held_bytes", 0);
}

// Only without rejected tracks, and so never with `--output`, is a reply copied from the device's columns.
TEST(Batches, TracksThatADeviceLendsAreThoseOfCpuAlsoIfEventsMustRunAgain) {
  const Sample sample(4);
  // The device lends all tracks of the first batch. The second has an event whose tracks the host must sort.
  std::array<v1::RequestBatch, 2> batches;
  std::vector<Result> expected;
  for (v1::RequestBatch& batch : batches) {
    for (const RawEvent& raw : sample.events()) {
      const Event event = {.fragments = raw.fragments(), .products = {.rejected_tracks = expected.size() == 6}};
      expected.push_back(sample.reconstruct(event));
      *batch.add_requests() = request_for(expected.size(), event);
    }
  }
  for (const std::string scale : {"1", "0.3"}) {
    const ServerProcess server(sample.path(), "checks.capacity_scale = " + scale,
                               {"--backend", "checked", "--device", "0"});
    BatchCall call(server.address());
    for (const v1::RequestBatch& batch : batches) {
      call.send(batch);
      for (const auto& [id, reply] : call.replies(4)) EXPECT_TRUE(decoded(reply) == expected.at(id - 1)) << scale << id;
    }
    server.wait_for(R"(pixeltrack_allocator_live_bytes{backend="checked",device="0",kind="pinned"})", 0);
  }
}

TEST(Batches, OneThatDoesNotParseOrHasTooManyEventsEndsItsCallAfterTheEarlierReplies) {
  const Sample sample(1, 0);
  const ServerProcess server(sample.path());
  v1::RequestBatch full;
  for (std::size_t id = 1; id <= kMaxBatchEvents; ++id) full.add_requests()->set_id(id);
  const std::string bytes = full.SerializeAsString();
  for (const std::string& bad : {bytes.substr(0, bytes.size() - 1), bytes + std::string("\x0a\0", 2)}) {
    BatchCall call(server.address());
    call.send(full);
    call.write(bad);
    EXPECT_EQ(call.replies(kMaxBatchEvents).size(), kMaxBatchEvents);
    EXPECT_EQ(call.read(), std::nullopt);
    EXPECT_EQ(call.finish(), grpc::StatusCode::INVALID_ARGUMENT);
  }
}

}  // namespace
}  // namespace pixeltrack::test
