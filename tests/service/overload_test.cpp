// Clients that flood, stall, never read or send too much, against a real server process.
#include <gmock/gmock.h>
#include <grpcpp/generic/generic_stub.h>

#include <atomic>
#include <csignal>
#include <fstream>
#include <future>
#include <list>
#include <sstream>
#include <thread>

#include "tests/service/batch_call.h"
#include "tests/support/engine.h"

namespace pixeltrack::test {
namespace {

using grpc::StatusCode;
using namespace std::string_literals;

/// A sanitizer keeps freed blocks, so only the plain build can judge memory.
constexpr bool kMemoryIsTheServers = std::string_view(PIXELTRACK_SANITIZE).empty();

/// How far a server's resident memory is above what it was at first, in MiB.
class Growth {
 public:
  explicit Growth(ServerProcess& server) : id_(server.process().id()), at_first_(mebibytes("VmRSS:")) {}

  long now() const { return kMemoryIsTheServers ? mebibytes("VmRSS:") - at_first_ : 0; }
  long peak() const { return kMemoryIsTheServers ? mebibytes("VmHWM:") - at_first_ : 0; }

 private:
  long mebibytes(const char* field) const {
    std::ostringstream status;
    status << std::ifstream("/proc/" + std::to_string(id_) + "/status").rdbuf();
    return number_after(status.str(), field) / 1024;
  }

  pid_t id_;
  long at_first_;
};

std::string cut_offs(const std::string& reason) {
  return "pixeltrack_cut_offs_total{reason=\"" + reason + "\"}";
}

/// With `padding` bytes from a FED of another detector.
v1::ReconstructRequest padded(const RawEvent& raw, std::size_t padding, Products products) {
  const std::vector<std::byte> zeros(padding);
  std::vector<Fragment> fragments(raw.fragments().begin(), raw.fragments().end());
  fragments.push_back({1, zeros});
  return request_for(1, {.fragments = fragments, .products = products});
}

grpc::ByteBuffer serialised(const google::protobuf::Message& message) {
  const grpc::Slice bytes(message.SerializeAsString());
  return {&bytes, 1};
}

grpc::ByteBuffer padded_request(const RawEvent& raw, std::size_t padding) {
  return serialised(padded(raw, padding, {}));
}

enum class Path { kTcp, kTcpBatches, kUnixSocket, kSharedMemory };

/// The tests of this suite run on each way by which events can reach a server.
class OverloadOn : public testing::TestWithParam<Path> {
 protected:
  ServerProcess& serve(const Sample& sample, const std::string& settings = "", const Words& flags = {}) {
    const bool is_unix = GetParam() == Path::kUnixSocket || GetParam() == Path::kSharedMemory;
    ServerProcess& server = server_.emplace(sample.path(), settings, is_unix ? socket_.flags(flags) : flags);
    if (GetParam() == Path::kSharedMemory) memory_.emplace(socket_.path());
    return server;
  }

  static bool batches() { return GetParam() == Path::kTcpBatches || GetParam() == Path::kSharedMemory; }
  static const char* method() { return batches() ? kBatchesMethod : kStreamMethod; }

  /// A batch has two events, which share the padding. In shared memory there is room for a small reply only.
  grpc::ByteBuffer message(const RawEvent& raw, std::size_t padding, Products products = {}) {
    if (!batches()) return serialised(padded(raw, padding, products));
    v1::RequestBatch batch;
    for (int i = 0; i < 2; ++i) {
      const v1::ReconstructRequest request = padded(raw, padding / 2, products);
      if (memory_) {
        memory_->add(request, 50'000, batch);
      } else {
        *batch.add_requests() = request;
      }
    }
    return serialised(batch);
  }

  /// Whether an event without data gets a result on `call`.
  static bool is_served(RawCall& call) {
    if (!batches()) return call.ask(request_for(1, {})).status() == v1::STATUS_OK;
    v1::RequestBatch batch;
    batch.add_requests()->set_id(1);
    call.write(batch.SerializeAsString());
    v1::ReplyBatch replies;
    return replies.ParseFromString(call.read().value_or("")) && replies.replies_size() == 1 &&
           replies.replies(0).status() == v1::STATUS_OK;
  }

 private:
  SocketPath socket_;
  std::optional<ServerProcess> server_;
  std::optional<BorrowedMemory> memory_;
};

constexpr std::array kPathNames = {"Tcp", "TcpBatches", "UnixSocket", "SharedMemory"};
INSTANTIATE_TEST_SUITE_P(, OverloadOn,
                         testing::Values(Path::kTcp, Path::kTcpBatches, Path::kUnixSocket, Path::kSharedMemory),
                         [](const auto& test) { return kPathNames.at(test.index); });

/// Writes one request as fast as the server lets it, `most` times at most.
class FloodStream final : public grpc::ClientBidiReactor<grpc::ByteBuffer, grpc::ByteBuffer> {
 public:
  FloodStream(const Channel& channel, const char* method, const grpc::ByteBuffer& request, bool reads, int most = 1000)
      : request_(request), most_(most) {
    grpc::GenericStub(channel).PrepareBidiStreamingCall(&context_, method, {}, this);
    StartWrite(&request_);
    if (reads) StartRead(&reply_);
    StartCall();
  }
  ~FloodStream() override {
    context_.TryCancel();
    while (!ended_) std::this_thread::yield();
  }

  void cancel() { context_.TryCancel(); }
  int replies() const { return replies_; }
  bool ended() const { return ended_; }

 private:
  void OnWriteDone(bool ok) override {
    if (ok && ++written_ < most_) StartWrite(&request_);
  }
  void OnReadDone(bool ok) override {
    if (!ok) return;
    ++replies_;
    reply_.Clear();
    StartRead(&reply_);
  }
  void OnDone(const grpc::Status& /*status*/) override { ended_ = true; }

  grpc::ClientContext context_;
  grpc::ByteBuffer request_;
  int most_;
  grpc::ByteBuffer reply_;
  int written_ = 0;
  std::atomic<int> replies_ = 0;
  std::atomic<bool> ended_ = false;
};

TEST_P(OverloadOn, TwoHundredFloodingStreamsAndDeafOnesLeaveMemoryBoundedAndOthersServed) {
  const Sample sample(1, 5);
  const RawEvent& raw = sample.events()[0];
  ServerProcess& server = serve(sample, "", {"--threads", "1"});
  const Growth growth(server);
  const Channel channel = open_channel(server.address());
  std::list<FloodStream> deaf;
  std::list<FloodStream> floods;
  const grpc::ByteBuffer request = message(raw, 250'000);
  for (int i = 0; i < 4; ++i) deaf.emplace_back(channel, method(), message(raw, 250'000, kEverything), false);
  for (int i = 0; i < 200; ++i) floods.emplace_back(channel, method(), request, true);
  wait_until("each has had its turn", [&] {
    return std::all_of(floods.begin(), floods.end(), [](const FloodStream& flood) { return flood.replies() >= 2; });
  });

  const Outcome polite = run(replay_command(server.address(), sample.path(), {"--events", "4", "--validation"}));

  EXPECT_EQ(polite.status, 0) << polite.err;
  // Each stream holds one event of 0.3 MB, where eight would make 500 MB in all. What it has sent ahead keeps up to
  // two of gRPC's read buffers alive, so 200 MiB are to be expected.
  EXPECT_LT(server.metric("pixeltrack_held_bytes"), 100e6);
  EXPECT_LT(growth.peak(), 350);
  EXPECT_EQ(server.metric(R"(pixeltrack_refused_calls_total{reason="full"})"), 0);
  for (FloodStream& flood : floods) {
    EXPECT_FALSE(flood.ended());
    flood.cancel();
  }
  deaf.clear();
  server.wait_for("pixeltrack_held_bytes", 0);
  wait_until("the memory is given back", [&] { return growth.now() < 50; });
}

TEST(Overload, TenTimesAsManyCallsAsPlacesWaitInLittleMemoryAndOthersAreServed) {
  const Sample sample(1);
  // This back end is slow enough that a test can outrun it.
  ServerProcess server(sample.path(), "server.max_unary_calls = 16", {"--backend", "checked", "--device", "0"});
  const Event event = {sample.events()[0].fragments()};
  const Result expected = sample.reconstruct(event);
  const grpc::ByteBuffer request = padded_request(sample.events()[0], 1'000'000);
  grpc::GenericStub flooder(open_channel(server.address()));
  const Channel polite = open_channel(server.address());
  const Growth growth(server);

  std::list<std::pair<grpc::ClientContext, grpc::ByteBuffer>> calls;
  std::atomic<std::size_t> served = 0;
  std::atomic<std::size_t> ended = 0;
  constexpr std::size_t kPoliteCalls = 2;
  for (std::size_t round = 0; round < kPoliteCalls; ++round) {
    for (int i = 0; i < 10 * 16; ++i) {
      auto& [context, reply] = calls.emplace_back();
      flooder.UnaryCall(&context, kUnaryMethod, {}, &request, &reply, [&](const grpc::Status& status) {
        if (status.ok()) ++served;
        ++ended;
      });
    }
    EXPECT_TRUE(decoded(RawCall(polite, kUnaryMethod).ask(request_for(1, event))) == expected);
    wait_until("the round has ended", [&] { return ended == calls.size(); });
  }

  EXPECT_EQ(served, calls.size());
  EXPECT_EQ(server.metric(R"(pixeltrack_events_total{backend="checked",status="ok"})"), served + kPoliteCalls);
  EXPECT_LT(growth.peak(), 120);  // a round offers 160
}

TEST_P(OverloadOn, AStreamThatIsNotReadIsCancelledAndAnIdleOneIsNot) {
  const Sample sample(1, 5);
  const ServerProcess& server = serve(sample, "server.stall_seconds = 1");
  RawCall idle(server.address(), method());
  RawCall deaf(server.address(), method());
  deaf.write(message(sample.events()[0], 0, kEverything));

  server.wait_for(cut_offs("stalled"), 1);

  EXPECT_EQ(deaf.read(), std::nullopt);
  EXPECT_EQ(deaf.finish(), StatusCode::CANCELLED);
  server.wait_for("pixeltrack_held_bytes", 0);
  EXPECT_TRUE(is_served(idle));
}

TEST_P(OverloadOn, AGigabyteRequestCostsItsSenderAloneAndIsNotKept) {
  const Sample sample(1);
  ServerProcess& server = serve(sample);
  const Growth growth(server);
  RawCall bystander(server.address(), method());
  const std::vector<grpc::Slice> slices(1024, grpc::Slice(std::string(1 << 20, '\0')));

  for (const char* target : {method(), kHealthMethod}) {
    RawCall call(server.address(), target);
    call.write(grpc::ByteBuffer(slices.data(), slices.size()));
    EXPECT_EQ(call.finish(), StatusCode::UNAVAILABLE);
    EXPECT_TRUE(is_served(bystander));
  }

  EXPECT_EQ(server.metric(cut_offs("oversized")), 2);
  EXPECT_LT(growth.peak(), 400);
  wait_until("the memory is given back", [&] { return growth.now() < 35; });
}

TEST_P(OverloadOn, SmallMessagesOnTheSameConnectionDoNotHideAnEndlessOne) {
  const Sample sample(1, 0);
  ServerProcess& server = serve(sample, "server.max_request_bytes = 1_000_000");
  const Growth growth(server);
  const std::vector<grpc::Slice> slices(1024, grpc::Slice(std::string(1 << 20, '\0')));

  for (const char* target : {method(), kHealthMethod}) {
    const Channel channel = open_channel(server.address());
    const FloodStream small(channel, method(), message(RawEvent(), 0), true, 1'000'000);
    wait_until("small messages flow", [&] { return small.replies() > 10; });
    RawCall call(channel, target);
    call.write(grpc::ByteBuffer(slices.data(), slices.size()));
    call.close_writes();
    call.read();
    EXPECT_EQ(call.finish(), StatusCode::UNAVAILABLE);
  }

  EXPECT_EQ(server.metric(cut_offs("oversized")), 2);
  EXPECT_LT(growth.peak(), 400);
}

TEST(Overload, TheBytesOfRefusedCallsDoNotAddUpToACutOff) {
  if (!kMemoryIsTheServers) GTEST_SKIP() << "a sanitizer keeps the dropped bytes, so that they look like a message";
  const Sample sample(1, 0);
  const ServerProcess server(sample.path(), "server.max_request_bytes = 1_000_000\nserver.max_streams = 1");
  const Channel channel = open_channel(server.address());
  RawCall holder(channel, kStreamMethod);
  ASSERT_EQ(holder.ask(request_for(1, {})).status(), v1::STATUS_OK);
  // A unary call sends its request along with its headers, before it can be refused.
  const grpc::ByteBuffer request = padded_request(RawEvent(), 60'000);
  for (int i = 0; i < 1000; ++i) {
    grpc::ClientContext context;
    grpc::ByteBuffer reply;
    const auto ended = std::make_shared<std::promise<StatusCode>>();
    grpc::GenericStub(channel).UnaryCall(
        &context, kStreamMethod, {}, &request, &reply,
        [ended](const grpc::Status& status) { ended->set_value(status.error_code()); });
    ASSERT_EQ(ended->get_future().get(), StatusCode::RESOURCE_EXHAUSTED);
  }
  EXPECT_EQ(holder.ask(request_for(2, {})).status(), v1::STATUS_OK);
}

TEST(Overload, LargeRequestsDoNotAddUpToACutOff) {
  const Sample sample(1);
  const ServerProcess server(sample.path(), "server.max_request_bytes = 1_000_000");
  RawCall stream(server.address(), kStreamMethod);
  const grpc::ByteBuffer request = padded_request(sample.events()[0], 2'000'000);
  for (int i = 0; i < 100; ++i) {
    stream.write(request);
    ASSERT_EQ(stream.read_reply().status(), v1::STATUS_TOO_BUSY);
  }
}

TEST_P(OverloadOn, OrdinaryRequestsDoNotAddUpToACutOff) {
  const Sample sample(1, 0);
  const ServerProcess& server = serve(sample, "server.max_request_bytes = 1_000_000");
  const FloodStream flood(open_channel(server.address()), method(), message(sample.events()[0], 900'000), true);
  wait_until("ten times the limit has been sent", [&] { return flood.ended() || flood.replies() >= 140; });
  EXPECT_FALSE(flood.ended());
}

TEST(Overload, ACompressedRequestIsInflatedOnlyUpToTheLimit) {
  const Sample sample(1);
  ServerProcess server(sample.path(), "server.max_request_bytes = 1_000_000");
  const Growth growth(server);
  grpc::ChannelArguments arguments;
  arguments.SetCompressionAlgorithm(GRPC_COMPRESS_GZIP);
  RawCall stream(open_channel(server.address(), grpc::InsecureChannelCredentials(), arguments), kStreamMethod);

  stream.write(padded_request(sample.events()[0], 40'000'000));

  const v1::ReconstructReply reply = stream.read_reply();
  EXPECT_EQ(reply.id(), 1);
  EXPECT_EQ(reply.status(), v1::STATUS_TOO_BUSY);
  EXPECT_LT(server.metric("pixeltrack_request_bytes_total"), 1'100'000);
  EXPECT_LT(growth.peak(), 30);
}

/// The HTTP/2 of a client that starts a call, sends the first 100 bytes of 1000, and then says nothing more.
std::string half_a_request(const std::string& method) {
  const auto frame = [](char type, char flags, char stream, const std::string& payload) {
    return std::string{0, 0, static_cast<char>(payload.size()), type, flags, 0, 0, 0, stream} + payload;
  };
  std::string headers;
  for (const auto& [name, value] : {std::pair{":method"s, "POST"s},
                                    {":scheme", "http"},
                                    {":path", method},
                                    {":authority", "test"},
                                    {"content-type", "application/grpc"},
                                    {"te", "trailers"}}) {
    headers += '\0';
    for (const std::string& text : {name, value}) headers.append(1, static_cast<char>(text.size())).append(text);
  }
  return "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + frame(4, 0, 0, "") + frame(1, 4, 1, headers) +
         frame(0, 0, 1, "\0\0\0\x03\xe8"s + std::string(100, 'x'));
}

TEST(Overload, AUnaryCallThatStallsHalfWayLosesItsPlace) {
  const Sample sample(1);
  const ServerProcess server(sample.path(), "server.stall_seconds = 0.3");
  const TcpLink link(server.port());
  link.send(half_a_request(kUnaryMethod));
  server.wait_for(cut_offs("stalled"), 1);
}

TEST(Overload, KeepaliveClearsAPeerThatAnswersNoPing) {
  const Sample sample(1);
  const ServerProcess server(sample.path(), "server.keepalive_seconds = 0.5");
  const TcpLink link(server.port());
  link.send(half_a_request(kStreamMethod));

  EXPECT_THAT(link.read_to_end(), testing::HasSubstr("\0\0\x08\x06\0"s));  // a ping

  server.wait_for("pixeltrack_open_streams", 0);
  server.wait_for("pixeltrack_open_connections", 0);
}

TEST(Overload, ClientsMayPingAsOftenAsTheyLike) {
  const Sample sample(1);
  ServerProcess server(sample.path());
  const TcpLink link(server.port());
  std::string bytes = half_a_request(kStreamMethod);
  for (int i = 0; i < 20; ++i) bytes += "\0\0\x08\x06\0\0\0\0\0"s + "12345678";
  link.send(bytes);
  server.wait_for("pixeltrack_open_streams", 1);
  server.process().signal(SIGTERM);
  EXPECT_THAT(link.read_to_end(), AllOf(testing::HasSubstr("12345678"), Not(testing::HasSubstr("too_many_pings"))));
  EXPECT_EQ(server.process().wait().status, 0);
}

TEST(Overload, AnOldConnectionIsReplacedAndLosesNoCall) {
  const Sample sample(1);
  const ServerProcess server(sample.path(), "server.max_connection_seconds = 0.2");
  const Channel channel = open_channel(server.address());
  RawCall stream(channel, kStreamMethod);
  wait_until("the channel has a second connection", [&] {
    EXPECT_EQ(stream.ask(request_for(1, {})).status(), v1::STATUS_OK);
    EXPECT_EQ(RawCall(channel, kUnaryMethod).ask(request_for(2, {})).status(), v1::STATUS_OK);
    return server.metric("pixeltrack_open_connections") == 2;
  });
  EXPECT_EQ(stream.ask(request_for(3, {})).status(), v1::STATUS_OK);
}

TEST(Overload, ConnectionsOverTheLimitAreClosed) {
  const Sample sample(1);
  const ServerProcess server(sample.path(), "server.max_connections = 1");
  {
    const TcpLink first(server.port());
    EXPECT_EQ(TcpLink(server.port()).read_to_end(), "");
    EXPECT_EQ(server.metric(cut_offs("connections")), 1);
    server.wait_for("pixeltrack_open_connections", 1);
  }
  server.wait_for("pixeltrack_open_connections", 0);
  EXPECT_EQ(RawCall(server.address(), kUnaryMethod).ask(request_for(1, {})).status(), v1::STATUS_OK);
}

}  // namespace
}  // namespace pixeltrack::test
