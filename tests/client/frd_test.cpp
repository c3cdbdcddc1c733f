// FRD files through a server. tests/python/test_frd.py tests the readers themselves.
#include <gmock/gmock.h>

#include "engine/formats/frd_files.h"
#include "tests/service/fixtures.h"
#include "tests/support/reference_cases.h"

namespace pixeltrack::test {
namespace {

using testing::HasSubstr;

TEST(ReplayFrd, SendsEachEventWithItsOwnRunAndRefusesASpoiltOneAlone) {
  const Sample sample(2);
  const TemporaryFolder folder;
  for (const std::uint32_t run : {4, 5}) {
    FrdFileWriter file(folder / (std::to_string(run) + ".raw"), {run, 9});
    for (const RawEvent& event : sample.events()) file.write(event);
    file.close();
  }
  std::string spoilt = read_file(folder / "5.raw");
  spoilt[100] ^= 1;
  write_file(folder / "5.raw", spoilt);
  ServerProcess server({}, "[[conditions]]\nname = 'a'\nfirst_run = 5\nfolder = '" + sample.path().string() + "'\n");

  // It goes round the files three times, the last from memory.
  const Outcome replay = run({program("client"), "replay", "--server", server.address(), "--frd", "4.raw", "5.raw",
                              "--events", "12", "--output", "replayed"},
                             folder.path());
  run({program("standalone"), "--config", server.settings_file(), "--frd", "4.raw", "5.raw", "--events", "12",
       "--output", "direct"},
      folder.path());

  EXPECT_EQ(replay.status, 1);
  EXPECT_THAT(replay.err, HasSubstr("event 11 (run 5, lumisection 9, number 1): no result (invalid): in 5.raw, its "
                                    "checksum is "));
  EXPECT_THAT(replay.err, HasSubstr("9 of the 12 events have no result."));
  EXPECT_THAT(server.process().err(), HasSubstr("run 4 lumisection 9 event 2: no_conditions"));
  EXPECT_THAT(read_file(folder / "replayed/events.csv"), testing::ContainsRegex("\n12,[0-9,]+ok,[0-9,]+,5,9,2\n$"));
  EXPECT_TRUE(read_tables(folder / "replayed") == read_tables(folder / "direct"));
}

TEST(ReplayFrd, TheReferenceFileGivesTheExpectedTablesDirectlyAndThroughAServer) {
  PIXELTRACK_SKIP_WITHOUT_REFERENCE_DATA();
  const ReferenceCase cms = reference_cases().front();
  const ServerProcess server(cms.data);
  for (Words command : {Words{program("standalone"), "--data", cms.data}, replay_command(server.address(), cms.data)}) {
    const TemporaryFolder output;
    command.insert(command.end(),
                   {"--frd", reference_data() / "frd/two-events.raw", "--validation", "--output", output.path()});
    const Outcome outcome = run(command);
    ASSERT_EQ(outcome.status, 0) << outcome.err;
    const Outcome comparison = compare_tables(cms, output.path());
    EXPECT_EQ(comparison.status, 0) << comparison.out;
    EXPECT_THAT(read_file(output / "events.csv"), testing::ContainsRegex(",320822,1,101\n2,.*,320822,1,102\n$"));
  }
}

}  // namespace
}  // namespace pixeltrack::test
