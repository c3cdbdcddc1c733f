// The client library while its servers die, stop, hang or talk nonsense.
#include <gmock/gmock.h>

#include <atomic>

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

/// Three servers that follow one script.
struct MockFarm {
  MockFarm(const MockServer::Script& script, bool proxied)
      : servers{MockServer(script), MockServer(script), MockServer(script)},
        route({servers[0].address(), servers[1].address(), servers[2].address()}, proxied) {}

  Client::Options options() const { return {.servers = route.servers(), .streams = route.streams()}; }

  std::array<MockServer, 3> servers;
  Route route;
};

TEST(Recovery, AnEventThatKillsServersIsSentAThirdTimeAloneAndSparesItsNeighbours) {
  constexpr int kEvents = 5;
  for (const std::uint64_t deadly : {1, kEvents}) {
    int arrivals = 0;
    // Twice the server dies holding all of them. After that, only the one event kills it.
    const MockServer server([&](const v1::ReconstructRequest& request) {
      if (++arrivals <= 2 * kEvents) return arrivals % kEvents == 0 ? Act::kDie : Act::kHold;
      return request.event() == deadly ? Act::kDie : Act::kAnswer;
    });
    Replies replies;
    Client client({.servers = server.address(), .window = 100});
    replies.submit(client, 1, kEvents);
    wait_until("it has died twice", [&] { return server.seen().size() > 2 * kEvents; });
    replies.submit(client, kEvents + 1, kEvents + 10);
    client.wait();

    for (std::uint64_t event = 1; event <= kEvents + 10; ++event) {
      const Client::Reply reply = replies[event];
      EXPECT_EQ(reply.attempts, event <= kEvents ? 3 : 1) << event;
      EXPECT_EQ(reply.result.status, event == deadly ? Status::kFailed : Status::kOk) << event;
      EXPECT_EQ(reply.failure, event == deadly ? Failure::kDeadly : Failure::kNone) << event;
    }
    EXPECT_THAT(replies[deadly].result.message, HasSubstr("the last time alone"));
    EXPECT_EQ(std::ranges::count(server.seen(), deadly, &v1::ReconstructRequest::event), 3);
  }
}

TEST_P(EitherRoute, ADeadlyEventCostsAFarmThreeDeathsAndNoOtherEvent) {
  constexpr std::uint64_t kDeadly = 100;
  std::atomic<int> deaths = 0;
  const MockFarm farm(
      [&](const v1::ReconstructRequest& request) {
        return request.event() == kDeadly ? ++deaths, Act::kDie : Act::kAnswer;
      },
      GetParam());
  Replies replies;
  Client client(farm.options());
  replies.submit(client, 1, 300);
  client.wait();

  EXPECT_EQ(replies[kDeadly].failure, Failure::kDeadly);
  EXPECT_EQ(replies.count(Status::kOk), 299);
  EXPECT_EQ(deaths, 3);
}

TEST_P(EitherRoute, ADrainOrARefusalIsNoDeath) {
  for (const Act act : {Act::kDrain, Act::kRefuse}) {
    std::atomic<int> turned_away = 0;
    const MockFarm farm(
        [&](const v1::ReconstructRequest& request) {
          return request.event() == 1 && ++turned_away <= 4 ? act : Act::kAnswer;
        },
        GetParam());
    Replies replies;
    Client client(farm.options());
    replies.submit(client, 1, 30);
    client.wait();
    EXPECT_EQ(replies.count(Status::kOk), 30);
    EXPECT_GE(replies[1].attempts, 5);
  }
}

TEST_P(EitherRoute, EveryServerGetsWork) {
  const MockFarm farm(nullptr, GetParam());
  Client::Options options = farm.options();
  options.window = 1;
  options.refresh_interval = Seconds(1);
  Client client(options);
  wait_until("each has had events", [&] {
    EXPECT_EQ(client.submit({}).get().result.status, Status::kOk);
    return std::ranges::all_of(farm.servers, [](const MockServer& server) { return server.seen().size() > 3; });
  });
}

TEST_P(EitherRoute, AnEventWaitsForServersThatAreAwayAndIsNotBlamed) {
  std::array<std::optional<MockServer>, 3> servers;
  std::array<std::string, 3> addresses;
  for (int i = 0; i < 3; ++i) addresses[i] = servers[i].emplace().address();
  const Route route(addresses, GetParam());
  for (auto& server : servers) server.reset();

  Client client({.servers = route.servers(), .streams = route.streams(), .outage_timeout = Seconds(120)});
  std::future<Client::Reply> future = client.submit({});
  EXPECT_THAT([&] { client.wait_for_server(); }, fails_with(GetParam() ? "the proxy has no server" : "refused"));
  servers[1].emplace(nullptr, addresses[1]);

  const Client::Reply reply = future.get();
  EXPECT_EQ(std::tie(reply.result.status, reply.attempts), std::tuple(Status::kOk, 1));
}

TEST(Recovery, EventsFailDuringALongOutageAndSucceedAfterIt) {
  const std::string address = unused_address();
  Words notices;
  Replies replies;
  std::optional<MockServer> server;
  {
    Client client({.servers = address, .outage_timeout = Seconds(0.1), .on_notice = [&](const std::string& notice) {
                     notices.push_back(notice);
                   }});
    wait_until("it has tried",
               [&] { return client.submit({}).get().result.message.find("refused") != std::string::npos; });
    replies.submit(client, 1, 1000);
    client.wait();
    EXPECT_EQ(replies.count(Status::kFailed), 1000);
    EXPECT_EQ(replies[1000].failure, Failure::kNoServer);
    EXPECT_THAT(replies[1000].result.message, HasSubstr("no pixeltrack-server answers at " + address));

    server.emplace(nullptr, address);
    wait_until("it serves", [&] { return client.submit({}).get().result.status == Status::kOk; });
  }
  EXPECT_THAT(notices, testing::ElementsAre(HasSubstr("refused"), address + ": it serves again"));
}

TEST(Recovery, AnEventThatIsAlwaysTurnedAwayFailsInTheEnd) {
  const MockFarm farm(
      [](const v1::ReconstructRequest& request) { return request.event() == 1 ? Act::kRefuse : Act::kAnswer; }, false);
  Replies replies;
  Client client({.servers = farm.route.servers(), .window = 2, .outage_timeout = Seconds(0.5)});
  replies.submit(client, 1, 1);
  // The other events show that there is no outage.
  wait_until("it fails", [&] { return client.submit({}).get(), replies.size() == 1; });
  EXPECT_EQ(replies[1].failure, Failure::kNoServer);
}

TEST(Recovery, AnEventThatAServerSitsOnIsSentAgain) {
  bool held = false;
  const MockServer server([&](const v1::ReconstructRequest& request) {
    return request.event() == 1 && !std::exchange(held, true) ? Act::kHold : Act::kAnswer;
  });
  Replies replies;
  Client client({.servers = server.address(), .window = 2, .reply_timeout = Seconds(1)});
  std::atomic<bool> answered = false;
  client.submit({.event = {}, .event_number = 1}, [&](Client::Reply& reply) {
    replies.to(1)(reply);
    answered = true;
  });
  // The stream is never silent.
  wait_until("it is answered", [&] { return client.submit({}).get(), answered.load(); });
  EXPECT_EQ(replies[1].result.status, Status::kOk);
  EXPECT_GE(replies[1].attempts, 2);
}

TEST(Recovery, LeavesAConnectionAfterAGoawayWithoutSendingAnythingTwice) {
  const MockServer server(nullptr, "127.0.0.1:0", 200);
  Replies replies;
  Client client({.servers = server.address()});
  std::uint64_t events = 0;
  wait_until("it has moved twice", [&] {
    replies.submit(client, events + 1, events + 10);
    events += 10;
    return server.streams_opened() > 2;
  });
  client.wait();
  EXPECT_EQ(replies.count(Status::kOk), events);
  EXPECT_EQ(server.seen().size(), events);
}

TEST(Recovery, AServerThatFailsEveryEventLosesThemToAnother) {
  const MockServer broken([](const v1::ReconstructRequest& /*request*/) { return Act::kFail; });
  const MockServer sound;
  Client both({.servers = broken.address() + "," + sound.address()});
  wait_until("the sound one serves", [&] { return both.submit({}).get().server == sound.address(); });
  const std::size_t before = broken.seen().size();
  wait_until("the broken one has been tried again", [&] {
    EXPECT_EQ(both.submit({}).get().result.status, Status::kOk);
    return broken.seen().size() > before + 1;
  });

  for (const int streams : {1, 2}) {
    Client alone({.servers = broken.address(), .streams = streams});
    const Client::Reply reply = alone.submit({}).get();
    EXPECT_EQ(std::tie(reply.result.status, reply.result.message, reply.failure, reply.attempts),
              std::tuple(Status::kFailed, "out of order", Failure::kNone, streams == 1 ? 1 : 3));
  }
}

TEST(Recovery, BelievesNoServerThatBreaksTheProtocol) {
  const std::array acts = {Act::kAnswer, Act::kGarble, Act::kCloseStream, Act::kAnswerTwice, Act::kAnswer};
  const MockServer server([&](const v1::ReconstructRequest& request) { return acts.at(request.event()); });
  Replies replies;
  Client client({.servers = server.address(), .window = 1});
  replies.submit(client, 1, 4);
  client.wait();

  EXPECT_EQ(replies[1].result.status, Status::kFailed);
  EXPECT_THAT(replies[1].result.message, HasSubstr("Vertices.weight has 0 entries"));
  EXPECT_EQ(replies[2].failure, Failure::kDeadly);
  EXPECT_EQ(replies[3].result.status, Status::kOk);
  EXPECT_EQ(replies[4].result.status, Status::kOk);
}

}  // namespace
}  // namespace pixeltrack::test
