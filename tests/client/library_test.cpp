// The client library against healthy servers. recovery_test.cpp has servers that fail.
#include <gmock/gmock.h>

#include <atomic>
#include <cmath>
#include <thread>

#include "client/sender.h"
#include "tests/client/mock_server.h"
#include "tests/client/proxy.h"
#include "tests/service/fixtures.h"
#include "tests/support/engine.h"

namespace pixeltrack::test {
namespace {

using Act = MockServer::Act;
using Failure = Client::Failure;
using Seconds = Client::Seconds;
using testing::HasSubstr;

Act hold(const v1::ReconstructRequest& /*request*/) {
  return Act::kHold;
}

TEST(Client, CarriesEveryFieldOfTheRequestAndTheReply) {
  const MockServer server;
  Client client({.servers = server.address()});
  const Client::Reply reply =
      client
          .submit({.event = {.fragments = {}, .beam_spot = BeamSpot{1, 2, 3}, .products = {true}},
                   .run = 4,
                   .lumisection = 5,
                   .event_number = 6,
                   .time_budget = Seconds(1000),
                   .preset = "tight"})
          .get();
  client.wait();
  client.submit({}).get();

  EXPECT_EQ(reply.result.counts.words, 6);
  EXPECT_EQ(std::tie(reply.conditions, reply.conditions_hash, reply.server, reply.attempts),
            std::tuple("mock", "c0ffee", server.address(), 1));
  EXPECT_GT(reply.finished, reply.submitted);
  const v1::ReconstructRequest full = server.seen().at(0);
  EXPECT_EQ(std::tuple(full.run(), full.lumisection(), full.preset(), full.beam_spot().z(), full.products().hits()),
            std::tuple(4U, 5U, "tight", 3.F, true));
  EXPECT_THAT(full.time_budget_us(), testing::AllOf(testing::Gt(900e6), testing::Lt(1000e6))) << "less the wait";
  const v1::ReconstructRequest plain = server.seen().at(1);
  EXPECT_EQ(std::tuple(plain.preset(), plain.time_budget_us(), plain.has_beam_spot()), std::tuple("", 0U, false));
}

TEST(Client, DescribesItsServersAndSendsOnlyTheFedsThatARegionNeeds) {
  const Sample sample(1, 20);
  const ServerProcess server(sample.path());
  const ClosedPort closed;
  Client client({.servers = server.address() + "," + closed.address()});
  const std::vector<Client::Info> servers = client.info();
  ASSERT_EQ(servers.size(), 1);
  EXPECT_EQ(std::tie(servers[0].server, servers[0].backend), std::tuple(server.address(), "cpu"));
  EXPECT_THAT(servers[0].options, testing::Contains("regions"));
  EXPECT_THAT([&] { Client({.servers = closed.address()}).info(); }, fails_with(closed.address()));

  const std::array regions = {Region{0.5, -2, 1, 0.5, -8, 8}};
  const Products products = {
      .least_grade = Grade::kDup, .track_details = true, .track_hits = true, .vertex_positions = true};
  const Event whole = {.fragments = sample.events()[0].fragments(), .products = products, .regions = regions};
  const std::vector<std::uint32_t> feds = client.feds_for({whole});
  std::vector<Fragment> needed(whole.fragments.begin(), whole.fragments.end());
  std::erase_if(needed, [&](const Fragment& fragment) { return std::ranges::count(feds, fragment.fed) == 0; });
  EXPECT_LT(needed.size(), whole.fragments.size() * 4 / 5);
  const Result result = client.submit({{.fragments = needed, .products = products, .regions = regions}}).get().result;
  EXPECT_FALSE(result.vertex_positions.empty());
  EXPECT_TRUE(identical(result, sample.reconstruct(whole)));
}

TEST(Client, GivesTheResultOfTheEngineEvenBeyondFourMebibytes) {
  const Sample sample(1, 120);
  const ServerProcess server(sample.path());
  const Event event = {.fragments = sample.events()[0].fragments(), .products = kEverything};
  Client client({.servers = server.address(), .reply_timeout = Seconds(120)});
  EXPECT_TRUE(identical(client.submit({event}).get().result, sample.reconstruct(event)));
  EXPECT_GT(server.metric("pixeltrack_reply_bytes_total"), 4 << 20);
}

TEST(Client, ServesManyThreadsAndCallbacksThatSubmit) {
  const MockServer server;
  Replies replies;
  Client client({.servers = server.address(), .streams = 2, .window = 2});
  {
    std::array<std::jthread, 4> threads;
    for (int i = 0; i < 4; ++i) threads[i] = std::jthread([&, i] { replies.submit(client, 50 * i + 1, 50 * i + 50); });
  }
  client.submit({}, [&](const Client::Reply& /*reply*/) {
    replies.submit(client, 201, 210);
    EXPECT_THAT([&] { client.wait(); }, fails_with("cannot wait for itself"));
  });
  client.wait();
  EXPECT_EQ(replies.count(Status::kOk), 210);
  EXPECT_EQ(server.seen().size(), 211);
}

TEST(Client, KeepsToItsWindow) {
  const MockServer server;
  for (const int window : {3, 0, 20}) {
    const int expected = window > 0 ? window : MockServer::kEventsPerStream;
    std::atomic<int> submitted = 0;
    int delivered = 0;
    int most = 0;
    Client client({.servers = server.address(), .window = window});
    client.wait_for_server();
    for (int event = 0; event < 100; ++event, ++submitted) {
      client.submit({}, [&](const Client::Reply& /*reply*/) {
        if (delivered == 0) wait_until("the window is full", [&] { return submitted >= expected; });
        most = std::max(most, submitted - delivered++);
      });
    }
    client.wait();
    EXPECT_EQ(most, expected);
  }
}

TEST(Client, SendsEachEventToTheLeastLoadedServer) {
  const MockServer stuck(hold);
  const MockServer quick;
  Replies replies;
  Client client({.servers = stuck.address() + "," + quick.address()});
  std::uint64_t events = 0;
  const auto submit_one = [&] {
    ++events;
    replies.submit(client, events, events);
    wait_until("it is answered or stuck", [&] { return replies.size() + stuck.seen().size() == events; });
  };
  wait_until("both are in use", [&] { return submit_one(), !stuck.seen().empty() && !quick.seen().empty(); });
  const std::size_t held = stuck.seen().size();
  for (int i = 0; i < 20; ++i) submit_one();
  EXPECT_EQ(stuck.seen().size(), held);
}

TEST(Client, FollowsTheAddressesOfAName) {
  const MockServer first;
  const std::string port = first.address().substr(first.address().find(':'));
  const MockServer second(nullptr, "127.0.0.2" + port);
  const std::array<Words, 4> phases = {Words{"127.0.0.1"}, {"127.0.0.1", "127.0.0.2"}, {"127.0.0.2"}, {}};
  std::atomic<int> phase = 0;
  std::atomic<int> failed_lookups = 0;
  Replies replies;
  client::Sender sender({.servers = "farm.invalid" + port, .refresh_interval = Seconds(0.01)},
                        [&](const std::string& host) {
                          EXPECT_EQ(host, "farm.invalid");
                          Words addresses = phases.at(phase);
                          if (addresses.empty()) throw Error("lookup " + std::to_string(++failed_lookups) + " fails");
                          return addresses;
                        });
  std::uint64_t events = 0;
  const auto next_server = [&] {
    ++events;
    replies.submit(sender, events, events);
    sender.wait();
    return replies[events].server;
  };

  EXPECT_EQ(next_server(), first.address());
  phase = 1;
  wait_until("the new server gets work", [&] { return next_server() == second.address(); });
  phase = 2;
  wait_until("the old one is let go", [&] { return next_server(), first.streams_open() == 0; });
  phase = 3;
  wait_until("lookups fail", [&] { return failed_lookups > 1; });
  EXPECT_EQ(next_server(), second.address());
  EXPECT_EQ(replies.count(Status::kOk), events);
  EXPECT_EQ(first.seen().size() + second.seen().size(), events);
}

TEST(Client, RenewsOneOfSeveralStreamsFromTimeToTime) {
  const MockServer server;
  Replies replies;
  Client client({.servers = server.address(), .streams = 2, .refresh_interval = Seconds(0.02)});
  std::uint64_t events = 0;
  wait_until("streams have been renewed", [&] {
    replies.submit(client, events + 1, events + 10);
    events += 10;
    return server.streams_opened() > 5;
  });
  client.wait();
  EXPECT_EQ(replies.count(Status::kOk), events);
  EXPECT_EQ(server.seen().size(), events);
}

TEST(Client, ExpiresAnEventWhoseBudgetRunsOutBeforeItIsSent) {
  const MockServer server(hold);
  Replies replies;
  Client client({.servers = server.address(), .window = 100});
  client.wait_for_server();
  EXPECT_EQ(client.submit({.event = {}, .time_budget = Seconds(0)}).get().result.status, Status::kExpired);
  replies.submit(client, 1, MockServer::kEventsPerStream);
  const Client::Reply queued = client.submit({.event = {}, .time_budget = Seconds(0.02)}).get();
  EXPECT_EQ(std::tie(queued.result.status, queued.attempts), std::tuple(Status::kExpired, 0));
}

TEST(Client, AnswersEveryEventWhenItIsDestroyed) {
  const MockServer server(hold);
  Replies replies;
  {
    Client client({.servers = server.address(), .window = 100});
    replies.submit(client, 1, 20);
    wait_until("some are in flight", [&] { return server.seen().size() == MockServer::kEventsPerStream; });
  }
  ASSERT_EQ(replies.count(Status::kFailed), 20);
  for (int event = 1; event <= 20; ++event) EXPECT_EQ(replies[event].failure, Failure::kClosed);
}

TEST(Client, NamesWhatIsWrongWithItsArguments) {
  const auto with = [](const Client::Options& options) { return [options] { const Client client(options); }; };
  for (const char* servers : {"", "localhost", "localhost:", ":1", "localhost:0", "localhost:65536", "localhost:1x",
                              "localhost:1,", "::1:1", "dns:///localhost:1", "localhost:1, localhost:2"}) {
    EXPECT_THAT(with({.servers = servers}), fails_with("HOST:PORT")) << servers;
  }
  const ClosedPort port;
  const std::string& nowhere = port.address();
  EXPECT_THAT(with({.servers = nowhere, .streams = 0}), fails_with("`streams` is 0"));
  EXPECT_THAT(with({.servers = nowhere, .window = -1}), fails_with("`window` is -1"));
  EXPECT_THAT(with({.servers = nowhere, .reply_timeout = Seconds(NAN)}), fails_with("`reply_timeout` is nan"));
  EXPECT_THAT(with({.servers = nowhere, .outage_timeout = Seconds(-1)}), fails_with("`outage_timeout`"));
  EXPECT_THAT(with({.servers = nowhere, .refresh_interval = Seconds(0)}), fails_with("`refresh_interval`"));

  Client client({.servers = nowhere});
  EXPECT_THAT([&] { client.submit({.event = {}, .time_budget = Seconds(NAN)}); }, fails_with("not a number"));
  EXPECT_THAT([&] { client.submit({}, nullptr); }, fails_with("needs a callback"));
  const std::vector<std::byte> mebibyte(1 << 20);
  const std::vector<Fragment> huge(2100, Fragment{1200, mebibyte});
  EXPECT_EQ(client.submit({.event = {huge}}).get().result.status, Status::kTooBusy);
}

TEST(Client, AnOutsideProjectBuildsAgainstTheInstalledLibrary) {
  if (!std::string(PIXELTRACK_SANITIZE).empty()) GTEST_SKIP() << "a plain program cannot load a sanitized library";
  const TemporaryFolder folder;
  for (const Words& step :
       std::vector<Words>{{PIXELTRACK_CMAKE, "--install", build_path(""), "--prefix", folder / "prefix"},
                          {PIXELTRACK_CMAKE, "-S", source_path("tests/client/consumer"), "-B", folder / "build", "-G",
                           PIXELTRACK_GENERATOR, "-DCMAKE_PREFIX_PATH=" + (folder / "prefix").string()},
                          {PIXELTRACK_CMAKE, "--build", folder / "build"}}) {
    const Outcome outcome = run(step);
    ASSERT_EQ(outcome.status, 0) << outcome.out << outcome.err;
  }
  const Sample sample(1);
  const ServerProcess server(sample.path());
  const auto send_to = [&](const std::string& address) {
    return run({folder / "build/send_events", address, sample.path() / "raw.bin"});
  };
  EXPECT_EQ(send_to(server.address()).out,
            std::to_string(sample.reconstruct({sample.events()[0].fragments()}).tracks.size()) + " tracks\n");
  EXPECT_THAT(send_to(ClosedPort().address()).err, HasSubstr("no pixeltrack-server answers at"));
}

}  // namespace
}  // namespace pixeltrack::test
