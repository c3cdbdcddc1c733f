// Files of hits: as the result tables have them, as other programs save them again, and broken.
#include "engine/formats/hit_file.h"

#include "engine/formats/saved_event.h"
#include "tests/support/engine.h"
#include "tests/support/files.h"

namespace pixeltrack::test {
namespace {

using testing::ElementsAre;

class HitFile : public testing::Test {
 protected:
  std::vector<OwnedEvent> read(const std::string& text) {
    write_file(folder / "hits.csv", text);
    HitFileReader reader(folder / "hits.csv", [this](const std::string& warning) { warnings.push_back(warning); });
    std::vector<OwnedEvent> events;
    for (OwnedEvent event; reader.read(event);) events.push_back(event);
    return events;
  }

  TemporaryFolder folder;
  std::vector<std::string> warnings;
  const std::string header = "event,hit,module,x,y,z,var_x,var_y,size_y\n";
};

TEST_F(HitFile, GivesTheSameHitsHoweverItWasSaved) {
  for (const std::string& text : std::vector<std::string>{
           header + "3,0,7,1.5,-2,0.25,1e-06,2e-06,8\n3,1,9,4,5,6,7,8,-16\n10,0,1,1,1,1,1,1,1\n",
           // In another order of hits, and of columns.
           header + "3,1,9,4,5,6,7,8,-16\n3,0,7,1.5,-2,0.25,1e-06,2e-06,8\n10,0,1,1,1,1,1,1,1\n",
           std::string("size_y,var_y,var_x,z,y,x,module,event\n") +
               "8,2e-06,1e-06,.25,-2,+1.5,7,3\n-16,8,7,6,5,4,9,3\n1,1,1,1,1,1,1,10\n",
           // From pandas, with its index and with integers as floats.
           "," + header + "0,3.0,0,7.0,1.5,-2.0,0.25,1e-06,2e-06,8.0\n1,3,1,9,4,5,6,7,8,-16.0\n2,10,0,1,1,1,1,1,1,1\n",
           // From a spreadsheet.
           std::string("\xEF\xBB\xBFHits, by event and module;;\r\n\r\n") +
               "\"Event\";HIT; Module ;X;Y;Z;var_x;var_y;size_y;note;\r\n"
               "3;0;7;1,5;-2;\"0,25\";1,00E-06;2E-06;8;\"a; \"\"b\"\"\r\nc\";\r\n;;;;\r\n3;1;9;4;5;6;7;8;-16;;\r\n"
               "10;0;1;1;1;1;1;1;1;;\r\n\r\n",
           std::string("event\tmodule\tx\ty\tz\tvar_x\tvar_y\tsize_y\r") +
               "3\t7\t1.5\t-2\t0.25\t1e-06\t2e-06\t8\r3\t9\t4\t5\t6\t7\t8\t-16\r"
               "10\t1\t1\t1\t1\t1\t1\t1\r"}) {
    SCOPED_TRACE(text);
    const std::vector<OwnedEvent> events = read(text);
    ASSERT_EQ(events.size(), 2);
    EXPECT_EQ(std::pair(events[0].number, events[1].number), std::pair(3UL, 10UL));
    EXPECT_THAT(*events[0].hits,
                testing::FieldsAre(ElementsAre(7, 9), ElementsAre(1.5F, 4), ElementsAre(-2, 5), ElementsAre(0.25F, 6),
                                   ElementsAre(1e-6F, 7), ElementsAre(2e-6F, 8), ElementsAre(8, -16), true));
    EXPECT_THAT(events[1].hits->module, ElementsAre(1));
  }
  EXPECT_THAT(warnings, testing::IsEmpty());
}

TEST_F(HitFile, MayLackTheClustersSizes) {
  EXPECT_THAT(read("event,module,x,y,z,var_x,var_y\n0,1,2,3,4,5,6\n").at(0).hits->size_y, testing::IsEmpty());
}

TEST_F(HitFile, IsReadAcrossItsBlocksWithTheRightLineNumbers) {
  constexpr std::uint32_t kRows = 20'000;
  std::string text = header;
  std::vector<std::uint32_t> modules;
  for (std::uint32_t row = 0; row < kRows; ++row) {
    text += "1," + std::to_string(row) + "," + std::to_string(modules.emplace_back(7 * row)) + ",1,2,3,4,5,6\r\n";
  }
  EXPECT_EQ(read(text).at(0).hits->module, modules);
  EXPECT_THAT([&] { read(text + "oops\n"); }, fails_with("line 20002: "));
}

TEST_F(HitFile, ABrokenFileGetsItsCause) {
  const std::string row = "1,0,7,1,2,3,4,5,6\n";
  for (const auto& [text, cause] : std::vector<std::pair<std::string, std::string>>{
           {"", "no header with the columns event, module, x, y, z, var_x, var_y,"},
           {std::string("\xFF\xFE\x65\0", 4), "not text in UTF-8"},
           {"title\nevent,module,x,y,var_x\n", "the header on line 2 lacks these columns: z, var_y."},
           {"X," + header, "has the column `x` twice"},
           {header + row + "1,1,7,1,2", "line 3: the row has 5 cells, but the header has 9. The file is cut short."},
           {header + "1,0,7,1,5,2,3,4,5,6\n", "line 2: the row has 10 cells"},
           {header + "1,0,7,,2,3,4,5,6\n", "`x` is empty"},
           {header + "1,0,7,1 cm,2,3,4,5,6\n", "`x` is `1 cm`"},
           {header + "1,0,7,1e99,2,3,4,5,6\n", "`x` is `1e99`, but must be a number that fits a 32-bit float"},
           {header + "1,0,-7,1,2,3,4,5,6\n", "`module` is `-7`, but must be a whole number from 0 to 4294967295"},
           {header + "1,0,7.5,1,2,3,4,5,6\n", "`module` is `7.5`"},
           {header + "1,0,\"1,000\",1,2,3,4,5,6\n", "`module` is `1,000`"},
           {header + "2,0,7,1,2,3,4,5,6\n" + row, "line 3: event 1 comes after event 2"},
           {std::string(header).append(row).append(row), "event 1 has hit 0 twice"},
           {header + row + "1,2,7,1,2,3,4,5,6\n", "event 1 lacks hit 1"},
           {header + '"' + std::string(2 << 20, '1'), "the row on line 2 is over 1 MiB long"}}) {
    EXPECT_THAT(([&, &text = text] { read(text); }), testing::AllOf(fails_with("hits.csv: "), fails_with(cause)));
  }
  EXPECT_THAT([&] { HitFileReader(folder / "none.csv"); }, fails_with("none.csv: cannot open it"));
  EXPECT_THAT([&] { HitFileReader(folder.path()); }, fails_with("cannot read it"));
}

TEST_F(HitFile, ACutWithinTheLastRowIsAlwaysNoticed) {
  const std::string row = "1,0,7,1.5,2,3,4,5,-16";
  for (std::size_t length = 1; length <= row.size(); ++length) {
    warnings.clear();
    try {
      read(header + row.substr(0, length));
      EXPECT_THAT(warnings, ElementsAre(testing::HasSubstr("may be cut short"))) << length;
    } catch (const Error& error) {
      EXPECT_THAT(error.what(), testing::HasSubstr("cut short"));
    }
  }
}

TEST_F(HitFile, TheTablesOfAnUnfinishedRunAreRefused) {
  write_file(folder / "incomplete.txt", "");
  EXPECT_THAT([&] { read(header); }, fails_with("did not finish"));
}

TEST(EventNumbers, CountOnWhenAProgramGoesRoundTheFile) {
  EXPECT_EQ(number_on_pass(5, 0, 3, 10), 5);
  EXPECT_EQ(number_on_pass(3, 1, 3, 10), 11);
  EXPECT_EQ(number_on_pass(10, 2, 3, 10), 26);
  EXPECT_THAT([] { number_on_pass(0, 1, 0, UINT64_MAX); }, fails_with("exceed 64 bits"));
}

TEST(SavedHits, KeepColumnsOfUnequalLengthsAndNoticeACut) {
  const TemporaryFolder folder;
  const OwnedHits hits = {.module = {1, 2}, .x = {3}, .size_y = {-4, 5, 6}, .from_beam_spot = true};
  OutputFile file(folder / kSavedHitsFile);
  write_saved_hits(file, hits.view());
  file.close();
  const std::string bytes = read_file(folder / kSavedHitsFile);
  EXPECT_EQ(bytes.size(), saved_hits_bytes(hits.view()));
  EXPECT_THAT(read_saved_hits(folder.path()),
              testing::FieldsAre(hits.module, hits.x, hits.y, hits.z, hits.var_x, hits.var_y, hits.size_y, true));

  write_file(folder / kSavedHitsFile, bytes.substr(0, bytes.size() - 1));
  EXPECT_THAT([&] { read_saved_hits(folder.path()); }, fails_with("the column `size_y`"));
  write_file(folder / kSavedHitsFile, '\2' + bytes.substr(1));
  EXPECT_THAT([&] { read_saved_hits(folder.path()); }, fails_with("it has version 2"));
}

}  // namespace
}  // namespace pixeltrack::test
