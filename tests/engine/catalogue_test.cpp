// Sets of conditions by run, their reloading, and the events that are saved with them.
#include "engine/catalogue/catalogue.h"

#include <sys/resource.h>

#include <csignal>
#include <future>

#include "backends/registry.h"
#include "engine/catalogue/event_saver.h"
#include "engine/formats/conditions_files.h"
#include "engine/formats/result_tables.h"
#include "engine/settings/settings_file.h"
#include "tests/support/engine.h"
#include "tests/support/process.h"

namespace pixeltrack::test {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;

class Catalogues : public testing::Test {
 protected:
  Catalogues() {
    moved.beam_spot.z += 1;
    write_conditions(folder / "a", nominal());
    write_conditions(folder / "b", moved);
    write_file(
        folder / "farm.toml",
        "runtime = {backend = 'cpu,checked', devices = '0'}\n"
        "[[presets]]\nname = 'four'\nfile = '" +
            source_path("config/quadruplets.toml").string() +
            "'\n"
            "[[conditions]]\nname = 'late'\nfolder = 'b'\nfirst_run = 7\nfirst_lumisection = 11\nlast_run = 9\n"
            "[[conditions]]\nname = 'early'\nfolder = 'a'\nfirst_run = 5\nlast_run = 7\nlast_lumisection = 10\n");
    settings = read_settings(folder / "farm.toml");
    backends = open_backends(settings);
  }

  Result reconstruct(const Event& event, const NamedSetup& selection, std::size_t backend = 0) const {
    Result result;
    backends[backend]->make_worker()->reconstruct(
        std::array{Work{&event, &result, selection.on_backend[backend].get()}});
    return result;
  }

  TemporaryFolder folder;
  Conditions moved = nominal();
  Settings settings;
  Backends backends;
  const RawEvent raw = simulate({.pileup = 1});
};

TEST_F(Catalogues, FindTheSetOfEachRunAndNoneOutside) {
  const Catalogue catalogue(backends, settings);
  for (const auto& [time, expected] : std::vector<std::pair<RunTime, std::string>>{{{0, 0}, ""},
                                                                                   {{4, UINT32_MAX}, ""},
                                                                                   {{5, 0}, "early"},
                                                                                   {{6, 999}, "early"},
                                                                                   {{7, 10}, "early"},
                                                                                   {{7, 11}, "late"},
                                                                                   {{9, UINT32_MAX}, "late"},
                                                                                   {{10, 0}, ""}}) {
    const auto found = catalogue.find(0, time);
    EXPECT_EQ(found ? found->conditions.name : "", expected) << time.run << " " << time.lumisection;
  }
  EXPECT_EQ(catalogue.sets()[0].covers, "run 5 to run 7 lumisection 10");
  EXPECT_EQ(catalogue.find_preset(""), 0);
  EXPECT_EQ(catalogue.find_preset("pixeltrack"), 0);
  EXPECT_EQ(catalogue.find_preset("five"), std::nullopt);
  ASSERT_EQ(catalogue.find_preset("four"), 1);

  Settings quadruplets = cpu_settings();
  quadruplets.reconstruction.quadruplets = true;
  for (const std::size_t backend : {0, 1}) {
    EXPECT_TRUE(identical(reconstruct({raw.fragments(), {}, kEverything}, *catalogue.find(1, {8, 1}), backend),
                          Engine(read_conditions(folder / "b"), quadruplets)(raw)));
  }

  const Outcome sum =
      run({"sh", "-c", "cat fedIds.bin beamspot.bin cablingMap.bin gain.bin cpefast.bin | sha256sum"}, folder / "a");
  EXPECT_EQ(catalogue.sets()[0].hash, sum.out.substr(0, 16));
}

TEST_F(Catalogues, AReloadPreparesOnlyWhatHasChangedAndABadOneLeavesNothing) {
  const Catalogue first(backends, settings);
  moved.beam_spot.x += 0.5F;
  write_conditions(folder / "b", moved);
  const Catalogue second(backends, settings, &first);
  EXPECT_EQ(second.find(1, {5, 1})->on_backend, first.find(1, {5, 1})->on_backend);
  EXPECT_NE(second.find(1, {9, 1})->on_backend[1], first.find(1, {9, 1})->on_backend[1]);
  EXPECT_NE(second.sets()[1].hash, first.sets()[1].hash);

  settings.presets[0].reconstruction.fit.max_hits = 5;
  EXPECT_NE(Catalogue(backends, settings, &first).find(1, {5, 1})->on_backend[0], first.find(1, {5, 1})->on_backend[0]);

  const std::int64_t live = backends[1]->memory_use()[0].live_bytes;
  fs::resize_file(folder / "b/gain.bin", 1204);
  EXPECT_THAT(
      [&] { Catalogue(backends, settings, &second); },
      testing::AllOf(fails_with("the conditions `late` cannot be used: "), fails_with("gain.bin: it ends after 1204")));
  EXPECT_EQ(backends[1]->memory_use()[0].live_bytes, live);
  EXPECT_EQ(reconstruct({raw.fragments()}, *second.find(0, {9, 1}), 1).status, Status::kOk);
}

TEST_F(Catalogues, SetsMayOverlapOnlyIfTheirDetectorsDiffer) {
  Detector other = nominal().detector;
  other.name = "other";
  write_conditions(folder / "c", {other, std::nullopt, {}});
  settings.presets[0].reconstruction.detector = "other";
  settings.conditions.push_back({"toy", folder / "c", {6, 0}, {20, 0}});
  const Catalogue catalogue(backends, settings);
  EXPECT_EQ(catalogue.find(0, {8, 1})->conditions.name, "late");
  EXPECT_EQ(catalogue.find(1, {8, 1})->conditions.name, "toy");
  EXPECT_EQ(catalogue.find(0, {10, 1}), nullptr);
  EXPECT_THAT(catalogue.why_not_found(1, {5, 1}), HasSubstr("for the detector `other` of the preset `four`"));
  EXPECT_EQ(Catalogue(backends, settings, &catalogue).find(1, {8, 1})->on_backend,
            catalogue.find(1, {8, 1})->on_backend);
  EXPECT_EQ(narrow_settings(settings, "", {8, 1}).conditions.at(0).name, "late");
  EXPECT_EQ(narrow_settings(settings, "four", {8, 1}).conditions.at(0).name, "toy");

  settings.conditions[0].first = {7, 10};
  EXPECT_THAT([&] { Catalogue(backends, settings); },
              fails_with("farm.toml:5: in `[[conditions]]`, `late` (run 7 lumisection 10 to run 9) overlaps `early` "
                         "(run 5 to run 7 lumisection 10)"));
  EXPECT_THAT(
      [&] {
        narrow_settings(settings, "", {7, 10});
      },
      fails_with("farm.toml:11: in `[[conditions]]`, `early` (run 5 to run 7 lumisection 10) overlaps `late`"));
}

TEST_F(Catalogues, TheDataFlagCoversEveryRunAndExcludesAList) {
  EXPECT_THAT([&] { apply_data_flag(folder / "a", settings); }, fails_with("cannot be combined"));
  settings.conditions.clear();
  EXPECT_THAT([&] { Catalogue(backends, settings); }, fails_with("there are no conditions"));
  apply_data_flag(folder / "a", settings);
  const Catalogue catalogue(backends, settings);
  EXPECT_EQ(catalogue.sets().at(0).covers, "every run");
  EXPECT_NE(catalogue.find(0, {0, 0}), nullptr);
  EXPECT_NE(catalogue.find(0, {UINT32_MAX, UINT32_MAX}), nullptr);
}

class SavedEvents : public Catalogues {
 protected:
  /// Returns the outcomes: a folder, or why there is none.
  std::vector<std::string> save(int count, std::int64_t max_bytes = 1 << 30) {
    std::vector<std::string> outcomes;
    const auto note = [&](bool saved, const std::string& detail) {
      outcomes.push_back(saved ? detail : "dropped: " + detail);
    };
    {
      EventSaver saver({folder / "saved", max_bytes, note}, settings);
      for (int i = 0; i < count; ++i) saver.save(event, failure, *selection, {8, 3}, UINT64_MAX);
    }
    return outcomes;
  }

  Outcome standalone(std::vector<std::string> flags) const {
    flags.insert(flags.begin(), program("standalone"));
    return run(flags, folder.path());
  }

  std::shared_ptr<const NamedSetup> selection = Catalogue(backends, settings).find(1, {8, 3});
  Event event = {raw.fragments(), BeamSpot{0.1F / 3, -1e-20F, 0.7F}, ResultTables::kProducts};
  Result failure = [] {
    Result result;
    result.status = Status::kFailed;
    result.message = "a client's \"text\"\n\xff";
    return result;
  }();
};

TEST_F(SavedEvents, ReplayExactlyAndOnlyWithTheSameConditions) {
  ResultTables live(folder / "live");
  live.set_name(1, 1, {{8, 3}, 1});
  live.add(1, reconstruct(event, *selection));
  live.close();
  const std::string saved = save(1).at(0);
  EXPECT_THAT(saved, HasSubstr("saved/run8-lumi3-event18446744073709551615-"));

  ASSERT_EQ(standalone({"--replay", saved, "--output", "replay"}).status, 0);
  EXPECT_TRUE(read_tables(folder / "replay") == read_tables(folder / "live"));
  const Outcome by_flags =
      standalone({"--data", saved, "--config", "farm.toml", "--run", "8", "--lumisection", "3", "--preset", "four",
                  "--beam-spot", "0.033333335,-1e-20,0.7", "--output", "flags"});
  EXPECT_THAT(by_flags.out, HasSubstr("Conditions late with the hash " + selection->conditions.hash));
  EXPECT_TRUE(read_tables(folder / "flags") == read_tables(folder / "live"));

  fs::rename(folder / "b", folder / "copy");
  EXPECT_EQ(standalone({"--replay", saved, "--conditions", "copy"}).status, 0);
  EXPECT_THAT(standalone({"--replay", saved, "--conditions", "a"}).err,
              HasSubstr("the settings ask for " + selection->conditions.hash));
}

TEST_F(SavedEvents, KeepTheirRegionsAndTheirPresetsWeights) {
  fs::copy(source_path("config/classifiers/clean.toml"), folder / "weights.toml");
  write_file(folder / "scored.toml", "reconstruction.classifier.weights = \"weights.toml\"\n");
  settings.reconstruction = read_settings(folder / "scored.toml").reconstruction;
  selection = Catalogue(backends, settings).find(0, {8, 3});
  const std::array regions = {Region{0, 1, 2, 1}, Region{1, -2, 1, 1, -7, 7}};
  event.regions = regions;
  ResultTables live(folder / "live");
  const Result result = reconstruct(event, *selection);
  EXPECT_GT(std::ranges::max(result.tracks, {}, &Track::score).score, 0.5);
  live.set_name(1, 1, {{8, 3}, 1});
  live.add(1, result);
  live.close();
  const std::string saved = save(1).at(0);
  fs::remove(folder / "weights.toml");
  ASSERT_EQ(standalone({"--replay", saved, "--output", "replay"}).status, 0);
  EXPECT_TRUE(read_tables(folder / "replay") == read_tables(folder / "live"));
}

TEST_F(SavedEvents, ReplayTheirRefusal) {
  settings.limits.hits = 10;
  EXPECT_THAT(standalone({"--replay", save(1).at(0)}).err, HasSubstr("`limits.hits`, which is 10"));
  event.beam_spot->y = NAN;
  EXPECT_THAT(standalone({"--replay", save(1).at(0)}).err, HasSubstr("the beam spot must be finite"));
}

TEST_F(SavedEvents, TheStandaloneProgramNeverGuessesTheConditions) {
  const std::string saved = save(1).at(0);
  EXPECT_THAT(standalone({"--data", saved, "--config", "farm.toml"}).err, HasSubstr("--run: is needed"));
  EXPECT_THAT(standalone({"--data", "a", "--config", "farm.toml", "--run", "4"}).err,
              HasSubstr("covers run 4, lumisection 1"));
  EXPECT_THAT(standalone({"--data", "a", "--preset", "four"}).err,
              HasSubstr("no preset `four`. The settings have: pixeltrack. "));
  EXPECT_EQ(standalone({"--data", "a", "--beam-spot", "1,2"}).status, 2);

  const Outcome checked = standalone({"--config", "farm.toml", "--check-config"});
  EXPECT_THAT(checked.out, HasSubstr("late have the hash " + selection->conditions.hash));
  write_file(folder / "printed.toml", checked.out);
  EXPECT_EQ(format_settings(read_settings(folder / "printed.toml")), format_settings(settings));
  fs::remove(folder / "a/gain.bin");
  EXPECT_EQ(standalone({"--config", "farm.toml", "--check-config"}).status, 1);
}

TEST_F(SavedEvents, TheCapCountsWhatEarlierProcessesLeft) {
  std::int64_t each = 0;
  for (const auto& file : fs::directory_iterator(save(1).at(0))) each += static_cast<std::int64_t>(file.file_size());
  const auto is_saved = testing::StartsWith(folder.path().string());
  EXPECT_THAT(save(3, 3 * each), ElementsAre(is_saved, is_saved, HasSubstr("would exceed its cap")));

  const fs::path abandoned = folder / "saved/.unfinished-run1";
  fs::create_directory(abandoned);
  write_file(abandoned / "raw.bin", "half");
  fs::last_write_time(abandoned, fs::file_time_type::clock::now() - std::chrono::hours(2));
  EXPECT_THAT(save(1, 4 * each), ElementsAre(is_saved));
}

TEST_F(SavedEvents, AFullDiskOrAFolderThatCannotBeMadeLeavesNothing) {
  rlimit usual = {};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit tight = {1000, usual.rlim_max};
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &tight);
  const std::vector<std::string> outcomes = save(1);
  setrlimit(RLIMIT_FSIZE, &usual);
  std::signal(SIGXFSZ, handler);
  EXPECT_THAT(outcomes, ElementsAre(HasSubstr("raw.bin: cannot write it")));
  ASSERT_TRUE(fs::remove(folder / "saved"));

  write_file(folder / "saved", "a file");
  EXPECT_THAT(save(1), ElementsAre(testing::StartsWith("dropped: ")));
}

TEST_F(SavedEvents, ASlowDiskHoldsUpNoCaller) {
  std::promise<void> disk;
  const std::shared_future<void> unstuck = disk.get_future();
  const std::thread::id caller = std::this_thread::get_id();
  std::size_t dropped_at_once = 0;
  const auto stall = [&](bool, const std::string&) {
    if (std::this_thread::get_id() == caller) {
      ++dropped_at_once;
    } else {
      unstuck.wait();
    }
  };
  EventSaver saver({folder / "saved", 0, stall}, settings);
  for (std::size_t i = 0; i < EventSaver::kMostWaitingEvents + 10; ++i) saver.save(event, failure, *selection, {}, i);
  EXPECT_THAT(dropped_at_once, testing::AnyOf(9, 10));
  disk.set_value();
}

}  // namespace
}  // namespace pixeltrack::test
