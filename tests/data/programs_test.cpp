// pixeltrack-sim and scripts/fetch-data, as real processes. The script only ever gets file:// addresses.

#include <algorithm>
#include <sstream>

#include "data/simulator.h"
#include "engine/formats/conditions_files.h"
#include "engine/formats/event_files.h"
#include "tests/support/engine.h"
#include "tests/support/process.h"

namespace pixeltrack::test {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using Words = std::vector<std::string>;

Words split(const std::string& text, char separator) {
  Words parts;
  std::istringstream stream(text);
  for (std::string part; std::getline(stream, part, separator);) parts.push_back(part);
  return parts;
}

Words names_in(const fs::path& folder) {
  Words names;
  for (const auto& entry : fs::directory_iterator(folder)) names.push_back(entry.path().filename());
  std::ranges::sort(names);
  return names;
}

void expect_failure(const Outcome& outcome, int status, const std::string& cause) {
  EXPECT_EQ(outcome.status, status) << cause;
  EXPECT_THAT(outcome.err, HasSubstr(cause));
}

class SimProgram : public testing::Test {
 protected:
  Outcome simulate(Words flags) {
    flags.insert(flags.begin(), program("sim"));
    return run(flags, folder.path());
  }

  /// Holds a table's header, its length and its last row against what they should be.
  void expect_table(const std::string& name, const std::string& header, std::size_t rows, const std::string& word,
                    const std::vector<double>& numbers) {
    const Words lines = split(read_file(folder / "set" / name), '\n');
    ASSERT_EQ(lines.size(), rows + 1) << name;
    EXPECT_EQ(lines.front(), header);
    Words fields = split(lines.back(), ',');
    std::erase(fields, word);
    ASSERT_EQ(fields.size(), numbers.size()) << lines.back();
    for (std::size_t i = 0; i < fields.size(); ++i) EXPECT_NEAR(std::stod(fields[i]), numbers[i], 6e-4) << lines.back();
  }

  TemporaryFolder folder;
};

TEST_F(SimProgram, WritesTheLibrarysEventsAsADataSetThatValidates) {
  const Outcome outcome = simulate({"--output", "set", "--events", "2", "--pileup", "1.5", "--seed", "010"});
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.out, HasSubstr("Wrote 2 events to set"));

  const std::vector<RawEvent> events = read_events(folder / "set");
  ASSERT_EQ(events.size(), 2);
  const sim::Simulator simulator(nominal(), {.seed = 10, .pileup = 1.5});
  const Engine engine(read_conditions(folder / "set"));
  const Validator validator(folder / "set", 2);
  for (int index = 0; index < 2; ++index) {
    EXPECT_TRUE(std::ranges::equal(events[index].bytes(), simulator.simulate(index + 1).raw.bytes()));
    EXPECT_EQ(validator.check(index, engine(events[index])), std::nullopt);
  }
}

TEST_F(SimProgram, ShootsMuonsWithPileUpOnlyIfAsked) {
  sim::SimulationSettings settings{.pileup = 0,
                                   .hard_collision = false,
                                   .gun = {.muons = 5, .min_pt = 2, .max_pt = 3, .min_eta = -1, .max_eta = -0.5},
                                   .material = sim::Material::kFitModel};
  const auto expect_same = [&](const std::string& more) {
    const std::string flags = "--output set --events 1 --muons 5 --muon-pt 2 3 --muon-eta -1 -0.5 " + more;
    const Outcome outcome = simulate(split(flags, ' '));
    ASSERT_EQ(outcome.status, 0) << outcome.err;
    EXPECT_TRUE(std::ranges::equal(read_events(folder / "set").front().bytes(),
                                   sim::Simulator(nominal(), settings).simulate(1).raw.bytes()));
  };
  expect_same("--material fit");
  settings.pileup = 3;
  settings.material = sim::Material::kDetector;
  expect_same("--pileup 3");
}

TEST_F(SimProgram, WritesTheTruth) {
  ASSERT_EQ(simulate({"--output", "set", "--events", "1", "--pileup", "0"}).status, 0);
  const sim::Truth truth = sim::Simulator(nominal(), {.pileup = 0}).simulate(1).truth;
  const auto row = [](auto... values) { return std::vector<double>{static_cast<double>(values)...}; };

  const sim::TrueCollision& collision = truth.collisions.back();
  expect_table("true_collisions.csv", "event,collision,kind,x,y,z", 1, "hard",
               row(1, 0, collision.x, collision.y, collision.z));
  const sim::TrueParticle& p = truth.particles.back();
  expect_table("true_particles.csv", "event,particle,collision,process,pdg,charge,pt,eta,phi,tip,zip,layers",
               truth.particles.size(), Words{"primary", "decay", "conversion", "nuclear"}[static_cast<int>(p.process)],
               row(1, truth.particles.size() - 1, 0, p.pdg, p.charge, p.pt, p.eta, p.phi, p.tip, p.zip, p.layers));
  const sim::TrueCrossing& c = truth.crossings.back();
  expect_table("true_crossings.csv", "event,particle,module,x_local,y_local,length_x,length_y", truth.crossings.size(),
               "", row(1, c.particle, c.module, c.x_local, c.y_local, c.length_x, c.length_y));
}

TEST_F(SimProgram, UsesTheGivenConditionsAndLeavesThemAlone) {
  Conditions given = nominal();
  given.readout->feds.resize(50);
  write_conditions(folder / "given", given);

  ASSERT_EQ(simulate({"--output", "set", "--events", "1", "--pileup", "0", "--conditions", "given"}).status, 0);
  EXPECT_EQ(read_conditions(folder / "set").readout->feds, given.readout->feds);
  EXPECT_EQ(read_events(folder / "set").front().fragments().size(), 50);

  expect_failure(simulate({"--output", "given/.", "--conditions", "given"}), 1, "would be overwritten");
  EXPECT_FALSE(fs::exists(folder / "given" / kRawFileName));
}

TEST_F(SimProgram, NamesWhatIsWrongAndWritesNothing) {
  expect_failure(simulate({}), 2, "--output is required");
  expect_failure(simulate({"--output", "set", "--colour"}), 2, "--colour");
  expect_failure(simulate({"--output", "set", "--events", "0"}), 2, "--events");
  expect_failure(simulate({"--output", "set", "--seed", "-1"}), 2, "--seed");
  expect_failure(simulate({"--output", "set", "--seed", "99999999999999999999"}), 2, "--seed");
  expect_failure(simulate({"--output", "set", "--pileup", "many"}), 2, "--pileup");
  expect_failure(simulate({"--output", "set", "--pileup", "301"}), 1, "pile-up is 301, but must be from 0 to 300");
  expect_failure(simulate({"--output", "set", "--conditions", "nowhere"}), 1, "nowhere/fedIds.bin");
  expect_failure(simulate({"--output", "set", "--pileup", "nan"}), 1, "pile-up is nan");
  expect_failure(simulate({"--output", "set", "--material", "lead"}), 2, "--material");
  expect_failure(simulate({"--output", "set", "--muons", "4294967297"}), 2, "--muons");
  expect_failure(simulate({"--output", "set", "--muon-pt", "1", "2"}), 2, "--muon-pt requires --muons");
  expect_failure(simulate({"--output", "set", "--muons", "1", "--muon-pt", "1"}), 2, "--muon-pt");
  expect_failure(simulate({"--output", "set", "--muons", "1", "--muon-pt", "2", "1"}), 1, "highest pT is 1");
  expect_failure(simulate({"--output", "set", "--muons", "1", "--muon-pt", "nan", "1"}), 1, "lowest pT is nan");
  expect_failure(simulate({"--output", "set", "--muons", "1", "--muon-eta", "0", "nan"}), 1, "highest eta is nan");
  EXPECT_TRUE(fs::is_empty(folder.path()));

  write_file(folder / "file", "");
  expect_failure(simulate({"--output", "file/set"}), 1, "file/set: cannot make this folder");
}

TEST_F(SimProgram, HelpHasAnExample) {
  const Outcome outcome = simulate({"--help"});
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.out, HasSubstr("pixeltrack-sim --output"));
}

class FetchData : public testing::Test {
 protected:
  void SetUp() override {
    fs::create_directories(source / "outer/inner");
    write_file(source / "outer/inner/raw.bin", "abc");
    write_file(source / "outer/inner/gain.bin", "a");
    write_file(source / "outer/inner/unlisted", "");
    write_file(source / "sums",
               "900150983cd24fb0d6963f7d28e17f72  raw.bin\n0cc175b9c0f1b6a831c399e269772661 *gain.bin\n");
  }

  void pack(const fs::path& from = "outer/inner", const std::string& what = ".") {
    ASSERT_EQ(run({"tar", "czf", source / "data.tar.gz", "-C", source / from, what}).status, 0);
  }

  Outcome fetch_with(const Words& flags) {
    Words command = {source_path("scripts/fetch-data"), "--url=file://" + (source / "data.tar.gz").string()};
    command.insert(command.end(), flags.begin(), flags.end());
    return run(command, target.path());
  }
  Outcome fetch() { return fetch_with({"--output", "my data", "--sums", source / "sums"}); }

  void expect_fetched() {
    const Outcome outcome = fetch();
    ASSERT_EQ(outcome.status, 0) << outcome.err;
    EXPECT_THAT(names_in(target.path()), ElementsAre("my data"));
    EXPECT_THAT(names_in(target / "my data"), ElementsAre("gain.bin", "raw.bin"));
    EXPECT_EQ(read_file(target / "my data/raw.bin"), "abc");
  }

  void expect_nothing_fetched(const std::string& cause) {
    expect_failure(fetch(), 1, cause);
    EXPECT_TRUE(fs::is_empty(target.path())) << cause;
  }

  TemporaryFolder source;
  TemporaryFolder target;
};

TEST_F(FetchData, TakesFilesFromTheTopAndDoesNotFetchThemTwice) {
  pack();
  expect_fetched();
  fs::remove(source / "data.tar.gz");
  expect_fetched();
}

TEST_F(FetchData, TakesFilesFromOneFolderIntoAnEmptyOne) {
  pack("outer", "inner");
  fs::create_directory(target / "my data");
  expect_fetched();
}

TEST_F(FetchData, KeepsNothingOfABadDownload) {
  expect_nothing_fetched("cannot download");
  pack(".", "outer");
  expect_nothing_fetched("none of the expected files");
  pack();
  fs::resize_file(source / "data.tar.gz", fs::file_size(source / "data.tar.gz") - 10);
  expect_nothing_fetched("cannot unpack");
  write_file(source / "outer/inner/raw.bin", "abd");
  pack();
  expect_nothing_fetched("raw.bin has the MD5 sum");
  fs::remove(source / "outer/inner/gain.bin");
  pack();
  expect_nothing_fetched("gain.bin is missing");
}

TEST_F(FetchData, LeavesAnOccupiedFolderAlone) {
  pack();
  fs::create_directory(target / "my data");
  write_file(target / "my data/raw.bin", "mine");
  expect_failure(fetch(), 1, "holds something else");
  EXPECT_EQ(read_file(target / "my data/raw.bin"), "mine");
}

TEST_F(FetchData, NamesABadFlagOrSumsFile) {
  pack();
  expect_failure(fetch_with({}), 2, "--output DIR is required");
  expect_failure(fetch_with({"--output"}), 2, "--output needs a value");
  expect_failure(fetch_with({"--colour"}), 2, "unknown argument '--colour'");
  write_file(source / "sums", "123  raw.bin\n");
  expect_nothing_fetched("is not an MD5 sum");
  write_file(source / "sums", "");
  expect_nothing_fetched("lists nothing");
  fs::remove(source / "sums");
  expect_nothing_fetched("cannot read the sums");
}

TEST_F(FetchData, ExpectsThePublishedSumsByDefault) {
  PIXELTRACK_SKIP_WITHOUT_REFERENCE_DATA();
  // These three are the published files.
  const Words published = {"beamspot.bin", "cpefast.bin", "fedIds.bin"};
  for (const std::string& name : published) fs::copy(reference_data() / "cms" / name, source / "outer/inner");
  pack();
  const Outcome outcome = fetch_with({"--output", "set"});
  expect_failure(outcome, 1, "raw.bin has the MD5 sum");
  for (const std::string& name : published) EXPECT_THAT(outcome.err, Not(HasSubstr(name)));
}

}  // namespace
}  // namespace pixeltrack::test
