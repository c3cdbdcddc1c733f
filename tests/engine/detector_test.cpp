// detector.toml, and presets for other detectors than the default one.
#include "engine/formats/conditions_files.h"
#include "engine/runtime/tracking_tables.h"
#include "engine/settings/settings_file.h"
#include "pixeltrack/pixeltrack.h"
#include "tests/support/engine.h"
#include "tests/support/files.h"
#include "tests/support/toy_detector.h"

namespace pixeltrack::test {
namespace {

class DetectorFile : public testing::Test {
 protected:
  Conditions read(const std::string& text) const {
    write_file(folder / "detector.toml", text);
    return read_conditions(folder.path());
  }

  const std::string head = "version = 1\nname = 'one'\n";
  const std::string layer = "[[layers]]\nkind = 'disk'\nmodules = [[0, 0, 9, 1, 0, 0, 0, 1, 0]]\n";
  TemporaryFolder folder;
};

TEST_F(DetectorFile, Phase1AndTheLargestDetectorAreReadBackBitForBit) {
  for (const Detector& detector : {nominal().detector, ToyDetector(1, kMaxLayers).conditions.detector}) {
    write_conditions(folder.path(), {detector, std::nullopt, nominal().beam_spot});
    const Conditions back = read_conditions(folder.path());
    EXPECT_TRUE(back.detector == detector);
    EXPECT_EQ(back.beam_spot.z, nominal().beam_spot.z);
    EXPECT_FALSE(back.readout);
  }
}

TEST_F(DetectorFile, MayComeFromWindows) {
  const Conditions clean = read(head + layer);
  const std::string saved =
      "\xEF\xBB\xBF# mine\r\n\r\nversion = 1\r\nname = \"one\"\r\n[[layers]]\r\nkind = \"disk\"\r\n"
      "modules = [\r\n  [0.0, 0, 9e0, 1, 0, 0, 0, 1, 0],\r\n]";
  EXPECT_TRUE(read(saved).detector == clean.detector);
  EXPECT_EQ(clean.detector.modules.at(0).centre[2], 9);
}

TEST_F(DetectorFile, NamesTheLineAndTheCauseOfAMistake) {
  const std::string barrel = head + "[[layers]]\nkind = 'barrel'\n";
  const std::string disk = head + "[[layers]]\nkind = 'disk'\ninner_radius = 3\n";
  std::string too_many = head;
  for (int i = 0; i <= kMaxLayers; ++i) too_many += layer;
  for (const auto& [text, cause] : std::vector<std::pair<std::string, const char*>>{
           {"", "`version` is missing"},
           {"version = 2", "detector.toml:1: `version` must be 1"},
           {"version = 1\nname = 'a b'\n" + layer, "detector.toml:2: its `name` is `a b`"},
           {head, "`layers` is missing"},
           {head + "beamspot = [0, 0, 0]\n" + layer, "detector.toml:3: there is no key `beamspot` here"},
           {head + "beam_spot = [0, nan, 0]\n" + layer, "`beam_spot` must be a list of 3 numbers"},
           {head + "[layers]\nkind = 'disk'", "start each entry with `[[layers]]`"},
           {head + "[[layers]]\nkind = 'ring'", "detector.toml:4: `kind` must be \"barrel\" or \"disk\""},
           {barrel + "modules = []", "has no modules"},
           {barrel + "modules = [[1, 2, 3]]",
            "detector.toml:5: module 0 (its centre, x axis and y axis) must be a list of 9"},
           {barrel + "modules = [[0, 0, 0, 2, 0, 0, 0, 1, 0]]", "the x axis of module 0 has the length 2"},
           {barrel + "modules = [[0, 0, 0, 1, 0, 0, 1, 0, 0]]", "not at a right angle"},
           {head + layer + layer + "unreliable_sizes = [0]", "this layer's modules, which are 1 to 1"},
           {barrel + "radius = 3\nhalf_length = 9\nladders = 8", "`modules_per_ladder` is missing"},
           {barrel + "radius = '3'", "detector.toml:5: `radius` must be a number from 0.01"},
           {barrel + "radius = 3\nhalf_length = 9\nladders = 2", "detector.toml:7: `ladders` must be a whole number"},
           {barrel + "radius = 3\nhalf_length = 9\nladders = 65536\nmodules_per_ladder = 65536",
            "at most 65536 modules"},
           {barrel + "rings = [8]", "there is no key `rings` here, only `radius`"},
           {disk + "outer_radius = 3", "`outer_radius` must be more than `inner_radius`"},
           {disk + "outer_radius = 9\nrings = [8, 8.5]", "each of `rings` must be a whole number"},
           {disk + "outer_radius = 9\nrings = 8\nz = []", "`z` is an empty list"},
           {head + layer + "sigma = [0, 1]", "`sigma` must be a list of 2 numbers"},
           {too_many, "at most 64 layers"}}) {
    const std::string& given = text;
    EXPECT_THAT([&] { read(given); }, fails_with(cause));
  }
}

TEST_F(DetectorFile, IsRefusedBesideTheFilesOfAReadout) {
  write_conditions(folder.path(), nominal());
  EXPECT_THAT([&] { read(head + layer); }, fails_with("holds both detector.toml and fedIds.bin"));
}

TEST_F(DetectorFile, AndAPresetFileTakeTheLibraryFromHitsToTracks) {
  ToyDetector toy(5, 14);
  Settings settings = cpu_settings();
  settings.reconstruction = toy.preset;
  write_conditions(folder.path(), toy.conditions);
  write_file(folder / "toy.toml", format_changed_settings(settings));
  const HitColumns hits = toy.simulate(200);
  Result result;
  Reconstructor({.data = folder.path(), .config = folder / "toy.toml"})
      .reconstruct({.fragments = {}, .hits = hits.input()}, result);
  EXPECT_GT(result.counts.tracks, 30);
  EXPECT_TRUE(identical(result, Engine(toy.conditions, settings)(hits.input(), {})));

  const auto with_default_preset = [&] { Reconstructor({.data = folder.path(), .backend = "cpu"}); };
  EXPECT_THAT(with_default_preset,
              fails_with("describe the detector `toy`, but a preset's `reconstruction.detector` is `cms-phase1`"));
}

TEST(Preset, IsRefusedIfASettingLacksWhatItNeeds) {
  const auto check = [](auto change) {
    return [=] {
      ReconstructionSettings preset;
      change(preset);
      check_preset(nominal().detector, preset);
    };
  };
  EXPECT_THAT(check([](auto& preset) { preset.selection.pick_up.max_distance = 0.01F; }), fails_with("\"ranked\""));
  EXPECT_THAT(check([](auto& preset) { preset.layers = {{.layer = 1, .material = 0.01F}}; }),
              fails_with("fit.layer_material"));
  EXPECT_THAT(check([](auto& preset) { preset.selection.by_length[0].max_missing_layers = 0; }),
              fails_with("`active_min`"));
  EXPECT_THAT(check([](auto& preset) { preset.selection.ranking.missing_layer_cost = 1; }), fails_with("`active_min`"));
}

TEST(Preset, IsRefusedIfNoSearchCanUseItsPairs) {
  const ToyDetector toy(1, 40);
  std::vector<LayerPair> fan;
  for (int outer = 1; outer <= kMaxNeighbours; ++outer) fan.push_back({0, outer});
  ReconstructionSettings preset = toy.preset;
  const auto check = [&] { check_preset(toy.conditions.detector, preset); };
  preset.pairs = fan;
  EXPECT_NO_THROW(check());
  fan.push_back({0, kMaxNeighbours + 1});
  for (const auto& [pairs, cause] : std::vector<std::pair<std::vector<LayerPair>, const char*>>{
           {{}, "lists no pair"},
           {{{0, 1}, {0, 1}}, "the pair of layers 0-1 twice"},
           {{{3, 3}}, "in a cycle: 3 to 3"},
           {{{0, 1}, {1, 2}, {2, 5}, {5, 1}}, "in a cycle: 1 to 2 to 5 to 1"},
           {{{0, 40}}, "`reconstruction.doublets.pairs.0-40`, but the layers of `toy` are 0 to 39"},
           {fan, "pairs layer 0 with more than 32 outer layers"}}) {
    preset.pairs = pairs;
    EXPECT_THAT(check, fails_with(cause));
  }
  preset = toy.preset;
  preset.layers.push_back({41});
  EXPECT_THAT(check, fails_with("`reconstruction.layers.41`"));
}

}  // namespace
}  // namespace pixeltrack::test
