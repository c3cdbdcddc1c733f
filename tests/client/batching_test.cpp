// How the client library puts events into messages and into shared memory.
#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <random>

#include "client/shared_memory.h"
#include "tests/client/mock_server.h"
#include "tests/service/fixtures.h"
#include "tests/support/engine.h"

namespace pixeltrack::test {
namespace {

TEST(Batching, EventsThatWaitShareMessagesWithinTheServersLimit) {
  const std::vector<std::byte> zeros(MockServer::kMaxBatchBytes * 3 / 10);
  const Fragment fragment = {1, zeros};
  const MockServer server;
  Replies replies;
  Client client({.servers = server.address(), .window = 100});
  for (std::uint64_t event = 1; event <= 100; ++event) {
    client.submit({.event = {{&fragment, 1}}, .event_number = event}, replies.to(event));
  }
  client.wait();
  EXPECT_EQ(replies.count(Status::kOk), 100);
  EXPECT_THAT(server.largest_batch(), testing::AnyOf(2, 3));
}

TEST(Batching, AServerWithoutBatchesGetsSingleEventsAndIsNotTakenToBeInTrouble) {
  for (const auto batches : {MockServer::Batches::kUnknown, MockServer::Batches::kOnlyOffered}) {
    const MockServer server(nullptr, "127.0.0.1:0", 0, batches);
    Replies replies;
    Client client(
        {.servers = server.address(), .on_notice = [](const std::string& notice) { ADD_FAILURE() << notice; }});
    replies.submit(client, 1, 30);
    client.wait();
    EXPECT_EQ(replies.count(Status::kOk), 30);
    EXPECT_EQ(server.seen().size(), 30);
    for (int event = 1; event <= 30; ++event) EXPECT_EQ(replies[event].attempts, 1);
  }
}

TEST(Batching, FragmentsThatAreLentGiveTheSameResultAndAreLetGo) {
  const Sample sample(1);
  const ServerProcess server(sample.path());
  auto event = std::make_shared<const RawEvent>(sample.events()[0]);
  const std::weak_ptr<const RawEvent> watched = event;
  const std::vector<Fragment> reversed(event->fragments().rbegin(), event->fragments().rend());
  {
    Client client({.servers = server.address()});
    const Result expected = sample.reconstruct({event->fragments()});
    ASSERT_GT(expected.counts.tracks, 0);
    // The reversed fragments do not lie end to end, and so are copied after all.
    for (const std::span<const Fragment> fragments : {event->fragments(), std::span(reversed)}) {
      for (const std::optional<Client::Seconds> budget : {std::optional<Client::Seconds>(), {Client::Seconds(600)}}) {
        auto reply = client.submit({.event = {fragments}, .time_budget = budget, .owner_of_fragments = event});
        EXPECT_EQ(reply.get().result, expected);
      }
    }
  }
  event = nullptr;
  EXPECT_TRUE(watched.expired());
}

TEST(SharedMemory, BuffersNeverOverlapAndAllRoomComesBack) {
  constexpr std::size_t kSize = 1 << 20;
  const MemoryOffer offer = {.file = Socket(memfd_create("test", MFD_CLOEXEC | MFD_ALLOW_SEALING))};
  ASSERT_EQ(ftruncate(offer.file.descriptor(), kSize), 0);
  EXPECT_THAT([&] { client::SharedMemory(Socket(-1), offer); }, fails_with("not sealed"));
  ASSERT_EQ(fcntl(offer.file.descriptor(), F_ADD_SEALS, F_SEAL_SHRINK), 0);
  const auto memory = std::make_shared<client::SharedMemory>(Socket(-1), offer);
  std::minstd_rand random(1);
  std::vector<client::Buffer> buffers(40);
  int refusals = 0;
  for (int round = 0; round < 5000; ++round) {
    const client::Buffer fresh = memory->allocate(1 + random() % 60'000);
    refusals += fresh.owner ? 0 : 1;
    const auto overlaps = [&](const client::Buffer& other) {
      return fresh.bytes.begin() < other.bytes.end() && other.bytes.begin() < fresh.bytes.end();
    };
    ASSERT_TRUE(std::ranges::none_of(buffers, overlaps)) << round;
    ASSERT_TRUE(fresh.bytes.end() <= memory->bytes().end());
    buffers[random() % buffers.size()] = fresh;
  }
  EXPECT_GT(refusals, 0);
  buffers.clear();
  EXPECT_EQ(memory->allocate(kSize - 1).bytes.data(), memory->bytes().data());
}

TEST(SharedMemory, EventsInTheMemoryOfAServerThatIsKilledOrStoppedGetTheirResultsFromTheNext) {
  const Sample sample;
  std::vector<Result> expected;
  for (const RawEvent& raw : sample.events()) expected.push_back(sample.reconstruct({raw.fragments()}));
  const SocketPath socket;
  std::optional<ServerProcess> server(std::in_place, sample.path(), "", socket.flags());
  const ServerProcess over_tcp(sample.path());
  for (const auto& [signal, has_choice] : {std::pair{SIGKILL, false}, {SIGTERM, false}, {SIGKILL, true}}) {
    Client client({.servers = socket.address() + (has_choice ? "," + over_tcp.address() : ""), .window = 30});
    while (client.submit({}).get().server != socket.address()) {
    }
    server->process().signal(SIGSTOP);
    siginfo_t frozen = {};
    waitid(P_PID, server->process().id(), &frozen, WSTOPPED | WEXITED | WNOWAIT);
    std::vector<std::future<Client::Reply>> futures(30);
    for (std::size_t i = 0; i < futures.size(); ++i) futures[i] = client.submit({{sample.events()[i % 3].fragments()}});
    server->process().signal(signal);
    server->process().signal(SIGCONT);
    EXPECT_EQ(server->process().wait().status, signal == SIGKILL ? 128 + SIGKILL : 0);
    if (!has_choice) server.emplace(sample.path(), "", socket.flags());

    int resent = 0;
    for (std::size_t i = 0; i < futures.size(); ++i) {
      const Client::Reply reply = futures[i].get();
      EXPECT_TRUE(reply.result == expected[i % 3]) << i << ": " << reply.result.message;
      resent += reply.attempts - 1;
    }
    if (signal == SIGKILL && !has_choice) {
      EXPECT_GT(resent, 0);
      EXPECT_EQ(server->metric("pixeltrack_shared_events_total"), 30);
    }
  }
}

}  // namespace
}  // namespace pixeltrack::test
