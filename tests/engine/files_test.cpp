// Readers and writers, and what they say about bad files.
#include <cmath>
#include <cstring>
#include <mutex>

#include "engine/formats/conditions_files.h"
#include "engine/formats/event_files.h"
#include "engine/formats/result_tables.h"
#include "tests/support/engine.h"
#include "tests/support/files.h"

namespace pixeltrack::test {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::Optional;

class ConditionsFiles : public testing::Test {
 protected:
  ConditionsFiles() { write_conditions(folder.path(), nominal()); }

  template <class T>
  void poke(const std::string& file, std::size_t offset, T value) {
    std::string bytes = read_file(folder / file);
    std::memcpy(&bytes.at(offset), &value, sizeof value);
    write_file(folder / file, bytes);
  }

  void expect_refused(const std::string& file, const std::string& cause) {
    EXPECT_THAT([&] { read_conditions(folder.path()); }, AllOf(fails_with(folder / file), fails_with(cause)));
  }

  template <class T>
  void expect_refused_with(const std::string& file, std::size_t offset, T value, const std::string& cause) {
    const std::string good = read_file(folder / file);
    poke(file, offset, value);
    expect_refused(file, cause);
    write_file(folder / file, good);
  }

  static constexpr std::size_t kColumn = 4 * 57600;  // of the cabling map
  static constexpr std::size_t kGainHeader = 8 + 2000 * 12;
  TemporaryFolder folder;
};

TEST_F(ConditionsFiles, MissingShortAndLongFilesAreNamed) {
  for (const char* file : {"fedIds.bin", "beamspot.bin", "cablingMap.bin", "gain.bin", "cpefast.bin"}) {
    const std::string good = read_file(folder / file);
    for (const std::size_t size : {std::size_t{0}, good.size() / 2, good.size() - 1}) {
      write_file(folder / file, good.substr(0, size));
      expect_refused(file, "cut short");
    }
    write_file(folder / file, good + "x");
    expect_refused(file, "should end after");
    std::filesystem::remove(folder / file);
    expect_refused(file, "No such file");
    write_file(folder / file, good);
  }
}

TEST_F(ConditionsFiles, ValuesOutOfBoundsAreNamed) {
  expect_refused_with("fedIds.bin", 0, UINT32_MAX, "the FED count is 4294967295");
  expect_refused_with("fedIds.bin", 4, 1350, "a FED id is 1350");
  expect_refused_with("fedIds.bin", 4, nominal().readout->feds[1], "more than once");
  expect_refused_with("beamspot.bin", 4, NAN, "the beam spot's y is not finite");
  expect_refused_with("cablingMap.bin", 5 * kColumn + 4, 1856, "the module of slot 1 is 1856");
  expect_refused_with("cablingMap.bin", 4 * kColumn + 4, 16, "the chip of slot 1 is 16");
  expect_refused_with("cablingMap.bin", 6 * kColumn + 57600, 57600, "the number of the last slot");
  expect_refused_with("cablingMap.bin", 6 * kColumn + 57600 + 128, UINT32_MAX, "do-not-unpack flags");
  expect_refused_with("gain.bin", 8 + 12 * 1855 + 4, UINT32_MAX, "the gain range of module 1855");
  expect_refused_with("gain.bin", 8, 1000, "the gain range of module 0");
  expect_refused_with("gain.bin", 8 + 8, 0, "the column count of module 0");
  expect_refused_with("gain.bin", kGainHeader + 20, INFINITY, "the gain step is not finite");
  expect_refused_with("gain.bin", kGainHeader + 24, 0, "rows per block");
  expect_refused_with("gain.bin", kGainHeader + 40, UINT32_MAX, "the table of 4294967295 bytes");
  expect_refused_with("cpefast.bin", 8, 0.F, "the pitch in x");
  expect_refused_with("cpefast.bin", 16, 1857, "the module count");
  expect_refused_with("cpefast.bin", 20 + 112 * 1855 + 64, NAN, "the centre of module 1855 is not finite");
  expect_refused_with("cpefast.bin", 20 + 40, -1.F, "a sigma of module 0");
  expect_refused_with("cpefast.bin", 20 + 76, 5.F, "the x axis of module 0");
  expect_refused_with("cpefast.bin", 20 + 112 * 1856 + 3560 + 4, 97, "the first module of layer 1");
}

TEST_F(ConditionsFiles, BytesThatDoNotCountMayHoldAnything) {
  poke("beamspot.bin", 12, NAN);
  poke("cablingMap.bin", 6 * kColumn + 57600, 57598);
  for (const std::size_t slot : {0, 57599}) {
    for (std::size_t column = 0; column < 6; ++column) poke("cablingMap.bin", column * kColumn + 4 * slot, 77777);
  }
  poke("cablingMap.bin", 6 * kColumn + 57600 + 4, UINT64_MAX);
  poke("gain.bin", 0, UINT64_MAX);
  poke("gain.bin", 8 + 12 * 1856, UINT64_MAX);
  poke("cpefast.bin", 20 + 6, std::uint16_t{0xFFFF});
  poke("cpefast.bin", 20 + 112 * 1856, NAN);
  const Conditions read = read_conditions(folder.path());
  EXPECT_TRUE(read.readout->cabling == nominal().readout->cabling && read.readout->gains == nominal().readout->gains &&
              read.readout->modules == nominal().readout->modules);
}

TEST_F(ConditionsFiles, ASetThatIsReplacedWhileItIsReadIsRefused) {
  namespace fs = std::filesystem;
  const auto turn = [&](const char* link, const char* target) {
    fs::create_symlink(target, folder / "turned");
    fs::rename(folder / "turned", folder / link);
  };
  for (const char* set : {"a", "b"}) write_conditions(folder / set, nominal());
  // As Kubernetes mounts a volume: each file is a link that leads through one link to the folder.
  fs::create_directory(folder / "mounted");
  for (const fs::path& file : fs::directory_iterator(folder / "a")) {
    fs::create_symlink("../current" / file.filename(), folder / "mounted" / file.filename());
  }
  const auto turn_to_b = [&] { turn("current", "b"); };
  const auto turn_and_back = [&] {
    fs::create_hard_link(folder / "current", folder / "kept");  // or the new link might get the old one's inode
    turn("current", "b");
    turn("current", "a");
  };
  const auto replace_a_file = [&] { fs::rename(folder / "gain.bin", folder / "a/gain.bin"); };
  const auto replace_the_folder = [&] {
    fs::rename(folder / "a", folder / "c");
    fs::rename(folder / "b", folder / "a");
  };
  using Case = std::pair<const char*, std::function<void()>>;
  for (const Case& test : {Case{"current", turn_to_b}, Case{"mounted", turn_to_b}, Case{"current", turn_and_back},
                           Case{"a", replace_a_file}, Case{"a", replace_the_folder}}) {
    turn("current", "a");
    EXPECT_NO_THROW(read_conditions(folder / test.first));
    const auto read_while_it_changes = [&] {
      std::once_flag once;
      read_conditions(folder / test.first, [&](std::span<const std::byte>) { std::call_once(once, test.second); });
    };
    EXPECT_THAT(read_while_it_changes, fails_with("changed while the files were being read"));
  }
}

TEST(RawFile, GivesBackEventsAndNamesTheOneThatIsCutShort) {
  const TemporaryFolder folder;
  const RawEvent event = simulate({.pileup = 1});
  OutputFile file(folder / "raw.bin");
  write_event(file, {});
  write_event(file, event.fragments());
  file.close();

  const std::vector<RawEvent> read = read_events(folder.path());
  ASSERT_EQ(read.size(), 2);
  EXPECT_TRUE(read[0].fragments().empty());
  EXPECT_TRUE(identical(Engine()(read[1]), Engine()(event)));

  std::string bytes = read_file(folder / "raw.bin");
  for (const std::size_t size : {std::size_t{6}, std::size_t{13}, bytes.size() - 1}) {
    write_file(folder / "raw.bin", bytes.substr(0, size));
    EXPECT_THAT([&] { read_events(folder.path()); }, AllOf(fails_with("raw.bin"), fails_with("within event 2")));
  }
  write_file(folder / "raw.bin", "");
  EXPECT_THAT([&] { read_events(folder.path()); }, fails_with("holds no events"));
}

TEST(RawFile, ACorruptCountIsRefusedEvenIfTheFileHasThatManyBytes) {
  const TemporaryFolder folder;
  const auto read_with = [&](std::uint32_t fragments, std::uint32_t size) {
    OutputFile file(folder / "raw.bin");
    file.write_array(std::array<std::uint32_t, 3>{fragments, 1200, size});
    file.close();
    std::filesystem::resize_file(folder / "raw.bin", 1 << 28);  // a hole, which takes no room
    read_events(folder.path(), 1);
  };
  EXPECT_THAT([&] { read_with(1, (1 << 27) + 1); }, fails_with("event 1 claims 134217729 bytes in a fragment"));
  EXPECT_THAT([&] { read_with((1 << 20) + 1, 0); }, fails_with("event 1 claims 1048577 fragments"));
  EXPECT_NO_THROW(read_with(1 << 20, 1 << 21));
}

TEST(InputFile, RefusesACountBeyondItsEndWithoutReading) {
  const TemporaryFolder folder;
  write_file(folder / "table", std::string(3 << 20, 'x'));
  std::size_t bytes_read = 0;
  InputFile file(folder / "table", [&](std::span<const std::byte> bytes) { bytes_read += bytes.size(); });
  EXPECT_THAT([&] { file.read_array<std::uint16_t>(2 << 20, "the table"); },
              fails_with("it ends after 3145728 bytes, within the table"));
  EXPECT_EQ(bytes_read, 0);
  EXPECT_EQ(file.read_array<std::uint16_t>(3 << 19, "the table").size(), 3 << 19);
}

TEST(Validator, AllowsJustTheStatedGaps) {
  const TemporaryFolder folder;
  const Counts expected = {.modules = 10, .words = 20, .hits = 30, .ntuplets = 1000, .vertices = 5};
  write_expected_counts(folder.path(), std::array{expected, Counts{}});
  const Validator validator(folder.path(), 2);
  const auto check = [&](std::uint32_t Counts::*count, std::uint32_t value) {
    Result result;
    result.counts = expected;
    result.counts.*count = value;
    return validator.check(0, result);
  };
  EXPECT_EQ(validator.check(1, {}), std::nullopt);
  EXPECT_EQ(check(&Counts::ntuplets, 1011), std::nullopt);
  EXPECT_EQ(check(&Counts::vertices, 4), std::nullopt);
  EXPECT_THAT(check(&Counts::ntuplets, 988), Optional(HasSubstr("988 n-tuplets where tracks.bin has 1000")));
  EXPECT_THAT(check(&Counts::vertices, 7), Optional(HasSubstr("vertices")));
  for (const auto count : {&Counts::modules, &Counts::words, &Counts::hits}) {
    EXPECT_THAT(check(count, expected.*count + 1), Optional(HasSubstr("digicluster.bin")));
  }
  EXPECT_THAT([&] { Validator(folder.path(), 3); }, fails_with("digicluster.bin: it has counts for 2 events, but 3"));
}

TEST(ResultTables, AreInOrderOfEventWhateverTheOrderOfResults) {
  const TemporaryFolder folder;
  Result first;
  first.counts = {1, 2, 3, 4, 5, 6, 7};
  first.tracks = {{.phi = 0.5,
                   .tip = 0.25,
                   .q_over_pt = -0.5,
                   .zip = 3,
                   .chi2 = 1.5,
                   .hits = {1, 2, 3},
                   .vertex = 0,
                   .hit_count = 3,
                   .fitted = true},
                  {.hits = {1, 2, 4, 5}, .hit_count = 4, .quality = Quality::kDuplicate, .grade = Grade::kEdup}};
  Result second;
  second.status = Status::kTooBusy;

  ResultTables tables(folder / "new");
  tables.set_name(2, 2, {{7, 8}, 9});
  tables.add(2, second, {"0.2.0", "a-1", "c0", "=1,\n2", "ff", std::chrono::microseconds(3), std::chrono::seconds(1)});
  tables.add(1, first);
  tables.close();

  EXPECT_THAT(
      read_file(folder / "new/events.csv"),
      testing::EndsWith("run,lumisection,number\n1,1,2,3,4,5,6,ok,7,0,1,1,1\n2,0,0,0,0,0,0,too_busy,0,0,7,8,9\n"));
  EXPECT_EQ(read_file(folder / "new/provenance.csv"),
            "event,version,conditions,conditions_hash,preset,preset_hash,wait_us,work_us\n"
            "1,,,,,,0,0\n2,0.2.0,a-1,c0,?1??2,ff,3,1000000\n");
  EXPECT_THAT(read_file(folder / "new/tracks.csv"),
              testing::EndsWith("layers\n1,1 2 3,good,-1,2,0,0.5,0.25,3,1.5,0,0,0,0,0,0,high_purity,-1,-1,0\n"
                                "1,1 2 4 5,duplicate,,,,,,,,,,,,,-1,edup,-1,-1,0\n"));
}

TEST(ResultTables, SayThatTheyAreIncompleteUntilTheyAreClosed) {
  const TemporaryFolder folder;
  const std::filesystem::path note = folder / kIncompleteFileName;
  ResultTables abandoned(folder.path());
  EXPECT_THAT(read_file(note), HasSubstr("incomplete"));
  abandoned.add(2, {});
  abandoned.abandon("a test", 3);
  abandoned.add(4, {});
  abandoned.close();
  EXPECT_THAT(read_file(note), testing::EndsWith("\nCause: a test\n"));
  EXPECT_THAT(read_file(folder / "events.csv"),
              testing::EndsWith("number\n1,0,0,0,0,0,0,failed,0,0,1,1,1\n2,0,0,0,0,0,0,ok,0,0,1,1,2\n"
                                "3,0,0,0,0,0,0,failed,0,0,1,1,3\n"));

  ResultTables(folder.path()).close();
  EXPECT_FALSE(exists(note));
}

TEST(ResultTables, HoldTheLongestNumbersWhole) {
  const TemporaryFolder folder;
  Result result;
  result.vertices = {{.z = -1.1754944e-38F, .weight = -1.2345679e15F, .chi2 = -0.00012345679F, .pt2 = -3.4028235e38F}};
  result.vertices[0].ndof = INT32_MIN;

  ResultTables tables(folder.path());
  tables.add(UINT64_MAX, result);
  tables.close();

  EXPECT_THAT(read_file(folder / "vertices.csv"),
              testing::EndsWith("\n18446744073709551615,0,-1.1754944e-38,-1234568000000000,-0.00012345679,"
                                "-2147483648,-3.4028235e+38\n"));
}

TEST(OutputFile, ReportsAFullDisk) {
  EXPECT_THAT([] { write_file("/dev/full", "x"); }, fails_with("/dev/full: cannot write it: No space left"));
}

}  // namespace
}  // namespace pixeltrack::test
