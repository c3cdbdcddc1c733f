// pixeltrack-standalone as a process.
#include <algorithm>
#include <csignal>
#include <sstream>
#include <thread>

#include "client/local/cpu_comparison.h"
#include "tests/support/engine.h"
#include "tests/support/process.h"
#include "tests/support/reference_cases.h"

namespace pixeltrack::test {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using Flags = std::vector<std::string>;

Outcome run_standalone(const std::filesystem::path& data, const Flags& flags, const std::filesystem::path& in = {}) {
  Flags command = {program("standalone"), "--data", data};
  command.insert(command.end(), flags.begin(), flags.end());
  return run(command, in);
}

class Standalone : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_EQ(
        run({program("sim"), "--output", folder / "data", "--events", "3", "--pileup", "3", "--seed", "1"}).status, 0);
  }

  Outcome standalone(const Flags& flags) const { return run_standalone(folder / "data", flags, folder.path()); }

  void expect_failure(const Flags& flags, int status, const std::string& message) const {
    const Outcome outcome = standalone(flags);
    EXPECT_EQ(outcome.status, status) << flags.front();
    EXPECT_THAT(outcome.err, HasSubstr(message));
  }

  /// They must be those of a run that was asked for just as many events.
  void expect_whole_and_incomplete(const std::string& tables, const std::string& cause) const {
    const auto events = std::ranges::count(read_file(folder / tables / "events.csv"), '\n') - 1;
    ASSERT_GT(events, 0);
    ASSERT_EQ(standalone({"--maxEvents", std::to_string(events), "--output", "whole"}).status, 0);
    EXPECT_TRUE(read_tables(folder / tables) == read_tables(folder / "whole"));
    EXPECT_THAT(read_file(folder / tables / "incomplete.txt"), HasSubstr(cause));
    EXPECT_FALSE(exists(folder / "whole/incomplete.txt"));
  }

  TemporaryFolder folder;
};

TEST_F(Standalone, EndsWithTheLineThatScriptsRead) {
  for (const auto& [flags, events] : std::vector<std::pair<Flags, std::string>>{
           {{"--validation", "--transfer"}, "3"},
           {{"--maxEvents", "8", "--warmupEvents", "5", "--numberOfThreads", "0", "--validation"}, "8"},
           {{"--maxEvents", "2", "--runForMinutes", "-1", "--backend", "cpu"}, "2"},
           {{"--maxEvents", "-1", "--empty"}, "3"},
           {{"--maxEvents", "0", "--warmupEvents", "1"}, "0"},
           {{"--runForMinutes", "0.005"}, "[1-9][0-9]*"}}) {
    const Outcome outcome = standalone(flags);
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    EXPECT_THAT(outcome.out, ContainsRegex("\nProcessed " + events +
                                           " events in [0-9]\\.[0-9]{6}e[-+][0-9]+ seconds, throughput [0-9.e+]+ "
                                           "events/s, CPU usage per thread: [0-9]+\\.[0-9]%\n$"));
  }
}

TEST_F(Standalone, TablesDoNotDependOnThreadsOrStreams) {
  ASSERT_EQ(standalone({"--maxEvents", "20", "--output", "one"}).status, 0);
  ASSERT_EQ(
      standalone({"--maxEvents", "20", "--output", "many", "--numberOfThreads", "4", "--numberOfStreams", "7"}).status,
      0);
  EXPECT_THAT(read_file(folder / "one/vertices.csv"), HasSubstr("\n20,"));
  EXPECT_TRUE(read_tables(folder / "one") == read_tables(folder / "many"));
}

TEST_F(Standalone, AfterCtrlCTheTablesAreWholeAndSayThatTheyAreIncomplete) {
  Process process({"env", "--default-signal=INT", program("standalone"), "--data", "data", "--runForMinutes", "1",
                   "--numberOfThreads", "2", "--output", "cut"},
                  folder.path());
  const auto has_rows = [&] {
    return exists(folder / "cut/events.csv") && read_file(folder / "cut/events.csv").find("\n3,") != std::string::npos;
  };
  while (process.running() && !has_rows()) std::this_thread::sleep_for(std::chrono::milliseconds(2));
  process.signal(SIGINT);
  EXPECT_EQ(process.wait().status, 128 + SIGINT);
  expect_whole_and_incomplete("cut", "SIGINT");
}

TEST_F(Standalone, AtALimitOnTheSizeOfFilesTheTablesAreWholeAndSayThatTheyAreIncomplete) {
  const Outcome outcome = run(
      {"prlimit", "--fsize=2000000", program("standalone"), "--data", "data", "--maxEvents", "1000", "--output", "cut"},
      folder.path());
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, HasSubstr("File too large"));
  expect_whole_and_incomplete("cut", "File too large");
}

TEST_F(Standalone, HistogramsHoldEveryEventAndHit) {
  ASSERT_EQ(standalone({"--histogram", "--output", "out", "--backend", "cpu"}).status, 0);
  std::istringstream lines(read_file(folder / "histograms_cpu.txt"));
  std::vector<std::string> names;
  std::map<std::string, std::int64_t> entries;
  for (std::string line; std::getline(lines, line);) {
    std::istringstream words(line);
    std::size_t bins = 0;
    double limit = 0;
    words >> names.emplace_back() >> bins >> limit >> limit;
    for (std::int64_t count = 0; words >> count; --bins) entries[names.back()] += count;
    EXPECT_EQ(bins, 0) << line;
  }
  EXPECT_EQ(names.size(), 33);
  EXPECT_TRUE(std::is_sorted(names.begin(), names.end()));
  const std::string hits = read_file(folder / "out/hits.csv");
  EXPECT_EQ(entries["hit_gz"], std::count(hits.begin(), hits.end(), '\n') - 1);
  EXPECT_THAT(lines.str(), HasSubstr("\nhit_n 202 5000 25000 3 0 "));
  EXPECT_THAT(lines.str(), HasSubstr("\ntrack_quality 8 0 6 0 0 0 " + std::to_string(entries["track_pt"]) + " 0 "));
}

TEST_F(Standalone, ComparesWithCpuRoundAndRoundTheFile) {
  const Outcome outcome = standalone({"--compare-with-cpu", "--backend", "checked", "--maxEvents", "7"});
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.out, HasSubstr("All 7 events have the bits of the cpu back end"));
}

TEST(CpuComparison, NamesTheFirstPartWithOtherBits) {
  Result expected;
  expected.tracks.resize(3);
  expected.vertices.resize(1);
  expected.hits.resize(2);
  const auto difference_after = [&](auto change) {
    Result result = expected;
    change(result);
    return first_difference(result, expected).value_or("none");
  };
  EXPECT_EQ(difference_after([](Result&) {}), "none");
  EXPECT_EQ(difference_after([](Result& r) { r.hits[1].z = -0.F; }), "hit 1");
  EXPECT_EQ(difference_after([](Result& r) { r.hits[0].charge = 1; }), "hit 0");
  EXPECT_EQ(difference_after([](Result& r) { r.tracks[2].chi2 = -0.F; }), "track 2");
  EXPECT_EQ(difference_after([](Result& r) { r.tracks.resize(1); }), "track 1");
  EXPECT_EQ(difference_after([](Result& r) { r.vertices[0].pt2 = -0.F; }), "vertex 0");
  EXPECT_EQ(difference_after([](Result& r) { r.counts.modules = 1; }), "the counts");
}

TEST_F(Standalone, ProfilesTheStagesOrKernels) {
  EXPECT_THAT(standalone({"--profile", "--backend", "cpu"}).out, ContainsRegex("\n  links +[0-9]+\\.[0-9]{2}\n"));
  EXPECT_THAT(standalone({"--profile", "--backend", "checked"}).out,
              ContainsRegex("\n  find_links +[0-9]+\\.[0-9]{2}\n"));
}

TEST_F(Standalone, VariablesOverrideTheFileAndFlagsOverrideBoth) {
  write_file(folder / "my.toml", "runtime = {team_size = 1, streams = 1, batch_size = 1}");
  const Outcome outcome =
      run({"env", "PIXELTRACK_RUNTIME_STREAMS=2", "PIXELTRACK_RUNTIME_BATCH_SIZE=2", program("standalone"), "--config",
           folder / "my.toml", "--batch-size", "3", "--check-config"});
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  for (const char* line : {"runtime.team_size = 1\n", "runtime.streams = 2\n", "runtime.batch_size = 3\n"}) {
    EXPECT_THAT(outcome.out, HasSubstr(line));
  }
  expect_failure({"--check-config", "--backend", "abacus"}, 1, "no back end `abacus`");
}

TEST_F(Standalone, FailsWithTheCause) {
  expect_failure({"--fast"}, 2, "--fast");
  expect_failure({"--numberOfThreads", "-1"}, 2, "--threads");
  expect_failure({"--maxEvents", "5", "--runForMinutes", "1"}, 2, "excludes");
  expect_failure({"--runForMinutes", "nan"}, 2, "--runForMinutes");
  expect_failure({"--backend", "abacus"}, 1, "no back end `abacus`");
  expect_failure({"--output", "data/raw.bin"}, 1, "data/raw.bin");

  write_file(folder / "strict.toml", "reconstruction.quadruplets = true");
  expect_failure({"--config", "strict.toml", "--validation"}, 1, "event 1 fails the validation");
  write_file(folder / "small.toml", "limits.hits = 10");
  expect_failure({"--config", "small.toml"}, 1, "event 1 has no result (too_busy)");
  write_file(folder / "data/tracks.bin", "1234");
  expect_failure({"--validation"}, 1, "tracks.bin: it has counts for 1 events, but 3");
  write_file(folder / "data/raw.bin", "12");
  expect_failure({"--transfer"}, 1, "raw.bin: it ends after 2 bytes");
}

TEST(StandaloneOnReferenceData, GivesTheExpectedTables) {
  PIXELTRACK_SKIP_WITHOUT_REFERENCE_DATA();
  for (const ReferenceCase& reference : reference_cases()) {
    SCOPED_TRACE(reference.expected);
    const TemporaryFolder folder;
    write_file(folder / "settings.toml", reference.settings);
    Flags flags = {"--config", folder / "settings.toml", "--output", folder.path(), "--numberOfThreads", "2"};
    if (reference.validates) flags.emplace_back("--validation");
    const Outcome outcome = run_standalone(reference.data, flags);
    ASSERT_EQ(outcome.status, 0) << outcome.err;
    const Outcome comparison = compare_tables(reference, folder.path());
    EXPECT_EQ(comparison.status, 0) << comparison.out << comparison.err;
  }
}

}  // namespace
}  // namespace pixeltrack::test
