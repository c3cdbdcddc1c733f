// Conditions that state their own calibration factors, and the warning about factors that do not fit.
#include <algorithm>
#include <cmath>

#include "backends/registry.h"
#include "engine/catalogue/catalogue.h"
#include "engine/formats/conditions_files.h"
#include "engine/formats/event_files.h"
#include "tests/support/engine.h"
#include "tests/support/process.h"

namespace pixeltrack::test {
namespace {

using testing::HasSubstr;
using testing::Optional;

constexpr const char* kFactorsOfRun3 = "layer0_factor = 1\nlayer0_offset = 0\nfactor = 1\noffset = 0\n";
constexpr const char* kFactorsOf2018 = "layer0_factor = 50\nlayer0_offset = -670\nfactor = 47\noffset = -60\n";

class StatedCalibration : public testing::Test {
 protected:
  StatedCalibration() { write_data_set(nominal()); }

  void write_data_set(const Conditions& conditions) const {
    write_conditions(folder.path(), conditions);
    OutputFile file(folder / kRawFileName);
    write_event(file, raw.fragments());
    file.close();
  }

  void state(const std::string& text) const { write_file(folder / "calibration.toml", text); }

  Outcome run_on_folder() const { return run({program("standalone"), "--data", folder.path(), "--backend", "cpu"}); }

  TemporaryFolder folder;
  RawEvent raw = simulate({.pileup = 2});
};

TEST_F(StatedCalibration, ReplacesThatOfEveryPresetOnEveryBackEnd) {
  state(kFactorsOf2018);
  Settings settings;
  settings.runtime.backend = "cpu,checked";
  settings.runtime.devices = "0";
  settings.conditions = {covering_every_run(folder.path())};
  settings.reconstruction.calibration.layer0 = settings.reconstruction.calibration.others = {1, 0};
  settings.presets = {{"other", "", settings.reconstruction}};
  const Backends backends = open_backends(settings);
  const Catalogue catalogue(backends, settings);

  const Result expected = Engine()(raw);
  const Event event = {.fragments = raw.fragments(), .products = kEverything};
  for (const std::size_t preset : {0, 1}) {
    const std::shared_ptr<const NamedSetup> selection = catalogue.find(preset, {});
    EXPECT_EQ(selection->charge_watch->check(raw.fragments()), std::nullopt);
    for (std::size_t backend = 0; backend < backends.size(); ++backend) {
      Result result;
      backends[backend]->make_worker()->reconstruct(
          std::array{Work{&event, &result, selection->on_backend[backend].get()}});
      EXPECT_TRUE(identical(result, expected)) << "preset " << preset << ", back end " << backend;
    }
  }
}

TEST_F(StatedCalibration, JoinsTheHash) {
  Settings settings;
  settings.conditions = {covering_every_run(folder.path())};
  state(kFactorsOfRun3);
  const std::string files = "fedIds.bin beamspot.bin cablingMap.bin gain.bin cpefast.bin calibration.toml";
  const Outcome sum = run({"sh", "-c", "cat " + files + " | sha256sum"}, folder.path());
  EXPECT_EQ(Catalogue({}, settings).sets().front().hash, sum.out.substr(0, 16));
}

TEST_F(StatedCalibration, IsWrittenWithItsConditionsAndRemovedWithThem) {
  Conditions conditions = nominal();
  conditions.readout->charge_scales = {{1.1F, -2}, {3, 4e-5F}};
  write_conditions(folder.path(), conditions);
  EXPECT_EQ(read_conditions(folder.path()).readout->charge_scales, conditions.readout->charge_scales);
  write_conditions(folder.path(), nominal());
  EXPECT_EQ(read_conditions(folder.path()).readout->charge_scales, std::nullopt);
}

TEST_F(StatedCalibration, MustBeWhole) {
  const auto reading = [&] { read_conditions(folder.path()); };
  for (const auto& [text, cause] : {std::pair{"", "calibration.toml: it lacks `layer0_factor`"},
                                    {"layer0_factor = 1\nlayer0_offset = 0\nfactor = 1", "it lacks `offset`"},
                                    {"factor = nan", "calibration.toml:1: `factor` must be a number from 0"},
                                    {"facter = 1", "The nearest is `factor`"},
                                    {"[reconstruction.calibration]\nfactor = 1", "under no [section]"},
                                    {"version = 2", "`version` must be a whole number from 1 to 1"}}) {
    state(text);
    EXPECT_THAT(reading, fails_with(cause));
  }
  std::filesystem::remove(folder / "calibration.toml");
  std::filesystem::create_symlink("elsewhere", folder / "calibration.toml");
  EXPECT_THAT(reading, fails_with("calibration.toml: cannot open it"));
}

TEST_F(StatedCalibration, EndsTheStandaloneProgramsWarning) {
  EXPECT_EQ(run_on_folder().err, "");
  state(kFactorsOfRun3);
  EXPECT_THAT(run_on_folder().err, HasSubstr("of the pixels have under 500 electrons"));

  Conditions in_electrons = nominal();
  in_electrons.readout->gain_scale.gain_step *= 47;
  write_data_set(in_electrons);
  const Outcome saturated = run_on_folder();
  EXPECT_EQ(saturated.status, 0);
  EXPECT_THAT(saturated.err, testing::ContainsRegex("warning: in event 1, about (9.|100) % of the pixels saturate"));
  state(kFactorsOfRun3);
  EXPECT_EQ(run_on_folder().err, "");
}

TEST_F(StatedCalibration, LetsTheSimulatorWriteGainsInElectrons) {
  Conditions in_electrons = nominal();
  in_electrons.readout->gain_scale.gain_step *= 47;
  in_electrons.readout->charge_scales = {{1, 0}, {1, 0}};
  const Result result = Engine(in_electrons)(sim::Simulator(in_electrons, {.pileup = 2}).simulate(1).raw);
  const Result expected = Engine()(raw);
  EXPECT_NEAR(result.counts.hits, expected.counts.hits, 0.01 * expected.counts.hits);
  EXPECT_NEAR(result.counts.tracks, expected.counts.tracks, 0.03 * expected.counts.tracks);
}

TEST(ChargeWatch, WarnsOnceAMinuteIfOverHalfOfThePixelsSaturate) {
  const RawEvent raw = simulate({.pileup = 2});
  std::vector<Pixel> pixels = Engine()(raw).pixels;
  std::ranges::sort(pixels, std::greater(), &Pixel::charge);
  const auto watch_saturating = [&](double share) {
    ReconstructionSettings settings;
    settings.calibration.max_charge = pixels[std::lround(share * static_cast<double>(pixels.size()))].charge;
    return ChargeWatch(make_chip_gains(nominal()), settings);
  };
  EXPECT_EQ(watch_saturating(0.45).check(raw.fragments()), std::nullopt);

  const ChargeWatch watch = watch_saturating(0.55);
  const auto after = [](int seconds) { return ChargeWatch::Clock::time_point(std::chrono::seconds(seconds)); };
  EXPECT_EQ(watch.check({}, after(0)), std::nullopt);
  EXPECT_THAT(watch.check(raw.fragments(), after(0)), Optional(testing::ContainsRegex("about 5. % of the pixels")));
  EXPECT_EQ(watch.check(raw.fragments(), after(59)), std::nullopt);
  EXPECT_THAT(watch.check(raw.fragments(), after(60)), Optional(HasSubstr("saturate")));
}

}  // namespace
}  // namespace pixeltrack::test
