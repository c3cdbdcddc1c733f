// Hits as input, through the files, the server and the client library.
#include <gmock/gmock.h>

#include <cmath>
#include <sstream>

#include "engine/model/owned_hits.h"
#include "tests/client/mock_server.h"
#include "tests/service/fixtures.h"
#include "tests/support/engine.h"

namespace pixeltrack::test {
namespace {

using testing::HasSubstr;

OwnedHits as_input(const std::vector<Hit>& found) {
  OwnedHits hits = {.from_beam_spot = true};
  for (const Hit& hit : found) {
    columns::for_each(columns::kHitInput, [&](const auto& column) { column.value(hits).push_back(column.value(hit)); });
  }
  return hits;
}

/// The rows of a result table with other event numbers. Event n becomes `numbers[n - 1]`, or is left out if that is 0.
std::string renumbered(const std::string& table, const std::vector<std::uint64_t>& numbers) {
  std::istringstream lines(table);
  std::string text;
  std::getline(lines, text);
  text += '\n';
  for (std::string line; std::getline(lines, line);) {
    const std::uint64_t number = numbers.at(std::stoul(line) - 1);
    if (number > 0) text += std::to_string(number) + line.substr(line.find(',')) + '\n';
  }
  return text;
}

TEST(HitsToAnOlderServer, FailRatherThanLookLikeAnEmptyEvent) {
  const MockServer server;
  Client client({.servers = server.address()});
  const Client::Reply reply = client.submit({.event = {.fragments = {}, .hits = HitInput()}}).get();
  EXPECT_EQ(std::pair(reply.result.status, reply.failure), std::pair(Status::kFailed, Client::Failure::kUnconfirmed));
  EXPECT_THAT(reply.result.message, HasSubstr("did not confirm the input `hits`"));
  client.wait();
  EXPECT_EQ(client.submit({}).get().result.status, Status::kOk) << "the reused request still has hits";
}

class HitsAsInput : public testing::Test {
 protected:
  Outcome standalone(const Words& flags) const {
    Words command = {program("standalone"), "--backend", "cpu", "--data", sample.path()};
    command.insert(command.end(), flags.begin(), flags.end());
    return run(command, folder.path());
  }

  Outcome replay(const ServerProcess& server, const Words& flags) const {
    Words command = {program("client"), "replay", "--server", server.address()};
    command.insert(command.end(), flags.begin(), flags.end());
    return run(command, folder.path());
  }

  Result first_result() const {
    return sample.reconstruct({.fragments = sample.events()[0].fragments(), .products = kEverything});
  }

  const Sample sample = Sample(3, 5);
  const TemporaryFolder folder;
};

TEST_F(HitsAsInput, AFileOfHitsGivesTheTracksAndVerticesOfItsRawData) {
  const ServerProcess server(sample.path());
  ASSERT_EQ(standalone({"--output", "raw"}).status, 0);
  ASSERT_THAT(read_file(folder / "raw/vertices.csv"), HasSubstr("\n3,0,"));
  // The file has no rows for the second event, and its numbers are not the events' places.
  const std::vector<std::uint64_t> numbers = {7, 0, 5'000'000'000};
  write_file(folder / "input.csv", renumbered(read_file(folder / "raw/hits.csv"), numbers));

  ASSERT_THAT(standalone({"--hits", "input.csv", "--output", "local"}), testing::FieldsAre(0, testing::_, ""));
  ASSERT_THAT(replay(server, {"--hits", "input.csv", "--output", "served"}), testing::FieldsAre(0, testing::_, ""));
  for (const char* table : {"tracks.csv", "vertices.csv"}) {
    EXPECT_TRUE(read_file(folder / "local" / table) == renumbered(read_file(folder / "raw" / table), numbers)) << table;
  }
  EXPECT_TRUE(read_tables(folder / "served") == read_tables(folder / "local"));

  ASSERT_EQ(standalone({"--hits", "local/hits.csv", "--output", "again"}).status, 0);
  EXPECT_TRUE(read_tables(folder / "again") == read_tables(folder / "local"));

  ASSERT_EQ(standalone({"--hits", "input.csv", "--maxEvents", "3", "--output", "local"}).status, 0);
  ASSERT_EQ(replay(server, {"--hits", "input.csv", "--events", "3", "--output", "served"}).status, 0);
  EXPECT_THAT(read_file(folder / "local/events.csv"), HasSubstr("\n5000000001,")) << "the second pass counts on";
  EXPECT_TRUE(read_tables(folder / "served") == read_tables(folder / "local"));
}

TEST_F(HitsAsInput, TheOtherFlagsWorkWithAFileOfHitsOrRefuseIt) {
  ASSERT_EQ(standalone({"--output", "raw"}).status, 0);
  std::filesystem::remove(sample.path() / "raw.bin");
  const auto with_hits = [&](Words flags) {
    flags.insert(flags.end(), {"--hits", "raw/hits.csv"});
    return standalone(flags);
  };
  EXPECT_THAT(with_hits({"--compare-with-cpu", "--histogram"}).out, HasSubstr("All 3 events have the bits"));
  EXPECT_THAT(with_hits({"--tune", "tuned.toml", "--tune-seconds", "0.1"}).out, HasSubstr("Wrote tuned.toml"));
  EXPECT_THAT(with_hits({"--validation"}), testing::FieldsAre(2, "", HasSubstr("excludes")));
  EXPECT_THAT(with_hits({"--beam-spot", "0,0,1"}), testing::FieldsAre(2, "", HasSubstr("excludes")));

  const std::string tables = read_tables(folder / "raw");
  const ServerProcess server(sample.path());
  const auto refused = testing::FieldsAre(1, testing::_, HasSubstr("the result tables would replace it"));
  EXPECT_THAT(with_hits({"--output", "./raw"}), refused);
  EXPECT_THAT(replay(server, {"--hits", "raw/hits.csv", "--output", "raw/"}), refused);
  EXPECT_TRUE(read_tables(folder / "raw") == tables);
  EXPECT_THAT(replay(server, {}), testing::FieldsAre(2, "", HasSubstr("--data is required")));
}

TEST_F(HitsAsInput, ABadEventOfAFileIsInvalidAndTheOthersGetTheirResults) {
  const ServerProcess server(sample.path());
  write_file(folder / "input.csv",
             "event,module,x,y,z,var_x,var_y\n4,9999,3,0,0,1e-6,1e-6\n6,0,nan,0,0,1e-6,1e-6\n8,0,3,0,0,1e-6,1e-6\n");
  const auto fails = testing::FieldsAre(1, testing::_, testing::ContainsRegex("event 4.*invalid.*9999"));
  EXPECT_THAT(standalone({"--hits", "input.csv", "--output", "local"}), fails);
  EXPECT_THAT(replay(server, {"--hits", "input.csv", "--output", "served"}), fails);
  EXPECT_THAT(read_file(folder / "local/events.csv"),
              testing::ContainsRegex("\n4,[0,]*invalid,0,0,1,1,4\n6,[0,]*invalid,0,0,1,1,6\n8,[01,]*ok,0,0,1,1,8\n$"));
  EXPECT_EQ(read_tables(folder / "served"), read_tables(folder / "local"));
}

TEST_F(HitsAsInput, TheClientLibraryGetsTheTracksAndVerticesOfTheRawData) {
  const ServerProcess server(sample.path());
  const Result of_raw = first_result();
  ASSERT_FALSE(of_raw.vertices.empty());
  const OwnedHits hits = as_input(of_raw.hits);
  Client client({.servers = server.address()});
  Result of_hits = client.submit({{.fragments = {}, .products = kEverything, .hits = hits.view()}}).get().result;
  EXPECT_EQ(of_hits.counts.hits, of_raw.counts.hits);
  // Only raw data can give these parts.
  of_hits.counts = of_raw.counts;
  of_hits.hits = of_raw.hits;
  of_hits.pixels = of_raw.pixels;
  EXPECT_TRUE(identical(of_hits, of_raw));
}

TEST_F(HitsAsInput, BadHitsAreInvalidAndTheirSavedEventsReplayWithTheSameCause) {
  const OwnedHits good = as_input(first_result().hits);
  OwnedHits unknown_module = good;
  unknown_module.module[1] = 1856;
  OwnedHits unequal = good;
  unequal.var_y.pop_back();
  OwnedHits infinite = good;
  infinite.z[2] = INFINITY;
  const std::vector<std::pair<Event, std::string>> cases = {
      {{.fragments = {}, .hits = unknown_module.view()}, "1856"},
      {{.fragments = {}, .hits = unequal.view()}, "var_y"},
      {{.fragments = {}, .hits = infinite.view()}, "finite"},
      {{.fragments = sample.events()[0].fragments(), .hits = good.view()}, "both"}};

  std::map<std::string, std::string> message_by_event;
  {
    const ServerProcess server(sample.path(), "", {"--save-failed", folder / "saved"});
    Client client({.servers = server.address()});
    for (const auto& [event, cause] : cases) {
      const std::uint64_t number = message_by_event.size();
      const Result result = client.submit({.event = event, .event_number = number}).get().result;
      EXPECT_EQ(result.status, Status::kInvalid);
      EXPECT_THAT(result.message, HasSubstr(cause));
      message_by_event["run0-lumi0-event" + std::to_string(number)] = result.message;
    }
  }
  for (const auto& saved : std::filesystem::directory_iterator(folder / "saved")) {
    const std::string name = saved.path().filename();
    const auto expected = message_by_event.extract(name.substr(0, name.rfind('-')));
    ASSERT_TRUE(expected) << name;
    EXPECT_THAT(run({program("standalone"), "--replay", saved.path()}).err, HasSubstr(expected.mapped()));
  }
  EXPECT_THAT(message_by_event, testing::IsEmpty()) << "these were not saved";
}

TEST_F(HitsAsInput, TheLimitOnARequestsSizeCoversHits) {
  const ServerProcess server(sample.path(), "server.max_request_bytes = 400000");
  Client client({.servers = server.address()});
  const auto result_of = [&](std::size_t count) {
    const OwnedHits hits = as_input(std::vector<Hit>(count, {.var_x = 1e-6F, .var_y = 1e-6F, .x = 3}));
    return client.submit({{.fragments = {}, .hits = hits.view()}}).get().result;
  };
  // A hit takes 28 bytes, so the first request is also over the limit for the fields that are no columns.
  EXPECT_EQ(result_of(14'000).counts.hits, 14'000);
  EXPECT_THAT(result_of(15'000).message, HasSubstr("server.max_request_bytes"));
}

}  // namespace
}  // namespace pixeltrack::test
