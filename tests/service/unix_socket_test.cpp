// A real server on a Unix socket, and the memory that it shares with well-behaved and careless clients.
#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>
#include <list>
#include <random>
#include <thread>

#include "tests/service/batch_call.h"
#include "tests/support/engine.h"

namespace pixeltrack::test {
namespace {

using testing::HasSubstr;

class UnixSocket : public testing::Test {
 protected:
  void serve(const std::string& settings = "", const Words& flags = {}) {
    server.emplace(sample.path(), settings, socket.flags(flags));
  }
  Outcome try_to_serve(Words flags = {}) const {
    flags.insert(flags.end(), {"--data", sample.path()});
    return run(server_command(socket.flags(flags)));
  }
  void expect_a_replay_to_work() const {
    const Outcome replay = run(replay_command(socket.address(), sample.path(), {"--events", "9", "--validation"}));
    EXPECT_EQ(replay.status, 0) << replay.err;
  }

  const Sample sample;
  const Event event = {sample.events()[0].fragments()};
  SocketPath socket;
  std::optional<ServerProcess> server;
};

TEST_F(UnixSocket, AReplayUsesSharedMemoryByItselfAndWritesTheSameTablesAsOverTcp) {
  const TemporaryFolder output;
  const auto tables_through = [&](const std::string& address) {
    const Outcome replay = run(replay_command(address, sample.path(), {"--events", "30", "--output", output.path()}));
    EXPECT_EQ(replay.status, 0) << replay.err;
    return read_tables(output.path());
  };
  const auto expected = tables_through(ServerProcess(sample.path()).address());
  // With the second setting, the memory holds only some of the events that are in flight.
  for (const auto& [most, fewest_shared] : {std::pair{1 << 30, 30}, {8 << 20, 1}, {0, 0}}) {
    serve("server.max_shared_bytes = " + std::to_string(most));
    EXPECT_TRUE(tables_through(socket.address()) == expected) << most;
    EXPECT_GE(server->metric("pixeltrack_shared_events_total"), fewest_shared);
    EXPECT_EQ(server->metric("pixeltrack_shared_events_total") == 0, most == 0);
    server->wait_for("pixeltrack_shared_bytes", 0);
  }
}

TEST_F(UnixSocket, TheFileFollowsTheUmaskGoesAtAStopAndIsReplacedOnlyAfterADeath) {
  server.emplace(sample.path(), "", socket.flags(), Words{"sh", "-c", "umask 007; exec \"$@\"", "sh"});
  EXPECT_EQ(std::filesystem::status(socket.path()).permissions(), static_cast<std::filesystem::perms>(0770));
  EXPECT_THAT(try_to_serve().err, HasSubstr("Address already in use"));
  expect_a_replay_to_work();

  server->process().signal(SIGKILL);
  server->process().wait();
  ASSERT_TRUE(std::filesystem::is_socket(socket.path()));
  serve();
  expect_a_replay_to_work();
  server.reset();
  EXPECT_FALSE(std::filesystem::exists(socket.path()));

  write_file(socket.path(), "not a socket");
  EXPECT_THAT(try_to_serve().err, HasSubstr("Address already in use"));
  EXPECT_EQ(read_file(socket.path()), "not a socket");
}

TEST_F(UnixSocket, APathMayHoldAnyLettersButNotTooManyAndTakesNoToken) {
  const std::string odd = socket.address() + " 100%?#";
  const ServerProcess odd_server(sample.path(), "", {"--listen", odd});
  EXPECT_EQ(run(replay_command(odd, sample.path())).status, 0);
  EXPECT_EQ(odd_server.metric("pixeltrack_shared_events_total"), 3);

  const std::string too_long = "unix:" + std::string(108, 'x');
  EXPECT_THAT(run(server_command({"--data", sample.path(), "--listen", too_long})).err, HasSubstr("1 to 107 bytes"));
  EXPECT_THAT(run(replay_command(too_long, sample.path())).err, HasSubstr("1 to 107 bytes"));
  write_file(socket.path() + ".token", "secret");
  EXPECT_THAT(try_to_serve({"--token-file", socket.path() + ".token"}).err, HasSubstr("the socket's permissions"));
}

TEST_F(UnixSocket, AReplyGoesIntoItsRoomOrElseThroughTheSocket) {
  serve();
  BorrowedMemory memory(socket.path());
  v1::RequestBatch batch;
  memory.add(request_for(1, event), 1 << 20, batch);
  memory.add(request_for(2, event), 100, batch);
  *batch.add_requests() = request_for(3, event);
  BatchCall call(socket.address());
  call.send(batch);
  const auto replies = call.replies(3, memory.bytes());
  for (const int id : {1, 2, 3}) EXPECT_TRUE(decoded(replies.at(id)) == sample.reconstruct(event)) << id;
  EXPECT_EQ(call.shared_replies, 1);
}

TEST_F(UnixSocket, ABatchThatNamesBytesOutsideItsMemoryEndsOnlyItsOwnCall) {
  serve();
  BorrowedMemory memory(socket.path());
  const std::uint64_t size = memory.bytes().size();
  v1::RequestBatch sound;
  memory.add(request_for(1, event), 1000, sound);
  const std::vector<std::function<void(v1::RequestBatch&)>> mistakes = {
      [](auto& batch) { batch.set_memory_key(batch.memory_key() + 1); },
      [&](auto& batch) { batch.mutable_shared(0)->mutable_request()->set_size(size + 1); },
      [](auto& batch) { batch.mutable_shared(0)->mutable_request()->set_offset(UINT64_MAX); },
      [&](auto& batch) { batch.mutable_shared(0)->mutable_reply_room()->set_offset(size - 999); },
      [](auto& batch) { batch.mutable_shared(0)->mutable_reply_room()->set_size(UINT64_MAX); }};
  for (const auto& mistake : mistakes) {
    v1::RequestBatch batch = sound;
    mistake(batch);
    BatchCall call(socket.address());
    call.send(batch);
    EXPECT_EQ(call.read(), std::nullopt);
    EXPECT_EQ(call.finish(), grpc::StatusCode::INVALID_ARGUMENT);
  }
  expect_a_replay_to_work();
}

TEST_F(UnixSocket, AClientThatChangesOrShrinksItsMemoryHarmsNoOther) {
  for (const char* backend : {"cpu", "checked"}) {
    serve("", {"--backend", backend});
    BorrowedMemory memory(socket.path());
    v1::RequestBatch batch;
    memory.add(request_for(1, event), 0, batch);
    const std::span<std::byte> request = find_part(batch.shared(0).request(), memory.bytes());
    for (int i = 1; i < 10; ++i) *batch.add_shared() = batch.shared(0);
    // Each change is undone, so that most requests parse and reach a worker.
    const std::jthread scribbler([&](const std::stop_token& stopped) {
      std::minstd_rand random(1);
      while (!stopped.stop_requested()) {
        volatile std::byte& byte = request[random() % request.size()];
        const std::byte before = byte;
        for (int i = 0; i < 100; ++i) byte = static_cast<std::byte>(random());
        byte = before;
      }
    });
    BatchCall call(socket.address());
    call.send(batch);
    call.replies(10);
    EXPECT_NE(ftruncate(memory.file(), 0), 0);
    EXPECT_EQ(fallocate(memory.file(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, 1 << 20), 0);
    call.send(batch);
    call.replies(10);
    expect_a_replay_to_work();
  }
}

TEST_F(UnixSocket, TheMemoryOfAClientThatDiesIsFreed) {
  serve();
  Process replay(replay_command(socket.address(), sample.path(), {"--duration", "60"}));
  wait_until("it is under way", [&] { return server->metric("pixeltrack_shared_events_total") > 20; });
  replay.signal(SIGKILL);
  for (const char* gauge : {"shared_bytes", "held_bytes", "open_streams", "open_connections"}) {
    server->wait_for(std::string("pixeltrack_") + gauge, 0);
  }

  // A client that keeps the file does not keep its pages.
  BorrowedMemory memory(socket.path());
  std::ranges::fill(memory.bytes().first(1 << 20), std::byte{1});
  memory.hang_up();
  server->wait_for("pixeltrack_shared_bytes", 0);
  struct stat status = {};
  fstat(memory.file(), &status);
  EXPECT_EQ(status.st_blocks, 0);
  expect_a_replay_to_work();
}

TEST_F(UnixSocket, SharedMemoryIsBoundedAndLaterClientsGoWithout) {
  constexpr std::size_t kLimit = 32 << 20;
  serve("server.max_shared_bytes = " + std::to_string(kLimit));
  std::list<BorrowedMemory> memories;
  std::size_t total = 0;
  for (int i = 0; i < 33; ++i) total += memories.emplace_back(socket.path()).bytes().size();
  EXPECT_THAT(total, testing::AllOf(testing::Gt(kLimit / 2), testing::Le(kLimit)));
  EXPECT_EQ(server->metric("pixeltrack_shared_bytes"), total);
  expect_a_replay_to_work();
  EXPECT_EQ(server->metric("pixeltrack_shared_events_total"), 0);
}

TEST_F(UnixSocket, AConnectionThatSaysNothingIsClosed) {
  serve("server.keepalive_seconds = 0.1");
  const Socket silent = connect_to(socket.path());
  ASSERT_GE(silent.descriptor(), 0);
  char byte = 0;
  wait_until("the server hangs up", [&] { return read(silent.descriptor(), &byte, 1) == 0; });
}

}  // namespace
}  // namespace pixeltrack::test
