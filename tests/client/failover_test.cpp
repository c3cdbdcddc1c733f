// A replay through three real servers, of which one is killed and one is stopped.
#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <fstream>

#include "tests/client/proxy.h"
#include "tests/service/fixtures.h"

namespace pixeltrack::test {
namespace {

/// A raw.bin that is a pipe, so that the test decides how far a replay has come when a server is hit.
class Feed {
 public:
  Feed() {
    const std::filesystem::path pipe = folder_ / "raw.bin";
    if (mkfifo(pipe.c_str(), 0600) == 0) file_ = open(pipe.c_str(), O_RDWR | O_NONBLOCK | O_CLOEXEC);
    if (file_ < 0) throw std::runtime_error("cannot make a pipe");
    fcntl(file_, F_SETPIPE_SZ, 1 << 20);
  }
  ~Feed() { close(file_); }

  const std::filesystem::path& path() const { return folder_.path(); }

  void add(std::string_view bytes) const {
    wait_until("the replay reads on", [&] {
      bytes.remove_prefix(std::max<ssize_t>(0, write(file_, bytes.data(), bytes.size())));
      return bytes.empty();
    });
  }

 private:
  TemporaryFolder folder_;
  int file_ = -1;
};

/// The most that one of the server's sockets has received and the server has not read.
std::size_t unread_bytes(const ServerProcess& server) {
  const unsigned long port = std::stoul(server.address().substr(server.address().find(':') + 1));
  const auto hex_after_colon = [](const std::string& text) {
    return std::stoul(text.substr(text.find(':') + 1), nullptr, 16);
  };
  std::size_t most = 0;
  for (const char* table : {"/proc/net/tcp", "/proc/net/tcp6"}) {
    std::ifstream rows(table);
    std::string heading_or_rest;
    for (std::string slot, local, remote, state, queues;
         std::getline(rows, heading_or_rest) && rows >> slot >> local >> remote >> state >> queues;) {
      if (hex_after_colon(local) == port) most = std::max(most, hex_after_colon(queues));
    }
  }
  return most;
}

TEST_P(EitherRoute, ASigkillAndASigtermLeaveTheTablesOfAReplayByteForByte) {
  constexpr int kEvents = 2000;
  constexpr int kRound = 100;  // the events of the sample
  const TemporaryFolder sample;
  ASSERT_EQ(run({program("sim"), "--output", sample.path(), "--events", std::to_string(kRound), "--muons", "4"}).status,
            0);
  const std::string round = read_file(sample / "raw.bin");
  const Words one_thread = {"--threads", "1"};
  const std::string settings = "server.max_events_per_stream = 8";
  ServerProcess killed(sample.path(), settings, one_thread);
  ServerProcess stopped(sample.path(), settings, one_thread);
  ServerProcess survivor(sample.path(), settings, one_thread);
  const Route route({killed.address(), stopped.address(), survivor.address()}, GetParam());
  const TemporaryFolder output;
  const Feed feed;
  Process replay(replay_command(route.servers(), feed.path(),
                                {"--events", std::to_string(kEvents), "--streams", std::to_string(route.streams()),
                                 "--output", output / "disturbed"}));
  int fed = 0;
  const auto feed_up_to = [&](int events) {
    for (; fed < events; fed += kRound) feed.add(round);
  };
  const auto answers = [](const ServerProcess& server) { return server.metric(events_series("ok")); };
  // The victim is frozen while a round of events goes out, so it holds some when the signal comes.
  const auto hit = [&](ServerProcess& victim, int signal, const std::function<double()>& answers_of_the_others) {
    wait_until("the victim has a stream, and the replay has caught up", [&] {
      return victim.metric("pixeltrack_open_streams") > 0 && answers(victim) + answers_of_the_others() >= fed;
    });
    victim.process().signal(SIGSTOP);
    siginfo_t frozen = {};
    waitid(P_PID, victim.process().id(), &frozen, WSTOPPED | WEXITED | WNOWAIT);
    feed_up_to(fed + kRound);
    wait_until("it has been sent events", [&] { return unread_bytes(victim) > round.size() / kRound / 2; });
    victim.process().signal(signal);
    victim.process().signal(SIGCONT);
    return victim.process().wait().status;
  };

  feed_up_to(600);
  wait_until("600 are answered", [&] { return answers(killed) + answers(stopped) + answers(survivor) == fed; });
  const double by_the_killed = answers(killed);
  EXPECT_EQ(hit(killed, SIGKILL, [&] { return answers(stopped) + answers(survivor); }), 128 + SIGKILL);
  feed_up_to(1300);
  EXPECT_EQ(hit(stopped, SIGTERM, [&] { return by_the_killed + answers(survivor); }), 0);
  feed_up_to(kEvents);
  const Outcome disturbed = replay.wait();
  const Outcome calm = run(replay_command(survivor.address(), sample.path(),
                                          {"--events", std::to_string(kEvents), "--output", output / "calm"}));

  ASSERT_EQ(disturbed.status, 0) << disturbed.err;
  ASSERT_EQ(calm.status, 0) << calm.err;
  EXPECT_EQ(number_after(disturbed.out, "Replayed "), kEvents);
  EXPECT_GT(number_after(disturbed.out, "Resent "), 0);
  EXPECT_GT(number_after(calm.out, "Found "), kEvents);
  EXPECT_TRUE(read_tables(output / "disturbed") == read_tables(output / "calm"));
}

}  // namespace
}  // namespace pixeltrack::test
