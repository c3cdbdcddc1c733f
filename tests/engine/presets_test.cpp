// The shipped presets by name, and the hash of a preset.
#include <set>

#include "engine/catalogue/catalogue.h"
#include "engine/formats/conditions_files.h"
#include "engine/settings/classifier_file.h"
#include "engine/settings/preset_hash.h"
#include "engine/settings/settings_file.h"
#include "engine/settings/shipped_files.h"
#include "pixeltrack/pixeltrack.h"
#include "tests/support/engine.h"
#include "tests/support/files.h"

namespace pixeltrack::test {
namespace {

std::string hash_of_chosen(Settings settings, const std::string& name) {
  choose_preset(settings, name);
  return preset_hash(settings.reconstruction);
}

TEST(ShippedPresets, AreTheFilesOfConfigAndAllDiffer) {
  std::set<std::string> hashes;
  for (const std::string& name : shipped_presets()) {
    EXPECT_EQ(hash_of_chosen({}, name), preset_hash(shipped_preset(name))) << name;
    EXPECT_TRUE(hashes.insert(hash_of_chosen({}, name)).second) << name;
  }
  EXPECT_THAT(shipped_presets(), testing::IsSupersetOf({"clean", "heavy-ion", "quadruplets", "trackml"}));
  EXPECT_THAT([] { hash_of_chosen({}, "claen"); },
              fails_with("no preset `claen`. The settings have: pixeltrack. Shipped are: clean, "));
}

TEST(ShippedPresets, CanBeListedByNameAndPrintedSettingsReadBack) {
  const TemporaryFolder folder;
  const std::string clean = hash_of_chosen({}, "clean");
  EXPECT_EQ(hash_of_chosen(read_settings("all-presets"), "clean"), clean);
  write_file(folder / "printed.toml", format_settings(read_settings("clean")));
  EXPECT_EQ(hash_of_chosen(read_settings(folder / "printed.toml"), ""), clean);

  write_file(folder / "list.toml", "[[presets]]\nname = 'clean'\n[[presets]]\nname = 'run3'\nfile = 'printed.toml'\n");
  const Settings listed = read_settings(folder / "list.toml");
  EXPECT_EQ(preset_hash(listed.presets.at(0).reconstruction), clean);
  EXPECT_EQ(hash_of_chosen(listed, "run3"), clean) << "a listed preset goes before the shipped one of its name";

  write_file(folder / "list.toml", "\n[[presets]]\nname = 'mine'\n");
  EXPECT_THAT([&] { read_settings(folder / "list.toml"); },
              fails_with("list.toml:2: in this entry of `[[presets]]`, it has no `file`, and `mine` is none of"));
  EXPECT_THAT([&] { read_settings(folder / "clean"); }, fails_with("clean: cannot open it"));
  EXPECT_THAT([] { read_settings("shipped:/none.toml"); }, fails_with("ships no such file"));
}

TEST(PresetHash, ChangesWithEachSettingOfTheReconstructionAndWithNoOther) {
  Settings settings;
  const std::string at_first = preset_hash(settings.reconstruction);
  EXPECT_THAT(at_first, testing::MatchesRegex("[0-9a-f]{16}"));
  for (const SettingKey& key : setting_keys(settings)) {
    const auto hash_when_changed = [&]<class T>(T* value) {
      const T before = *value;
      if constexpr (std::is_same_v<T, std::string>) {
        *value += "1";
      } else if constexpr (std::is_same_v<T, float>) {
        *value = std::nextafter(before, INFINITY);
      } else {
        *value = static_cast<T>(before == T() ? 1 : 0);
      }
      std::string hash = preset_hash(settings.reconstruction);
      *value = before;
      return hash;
    };
    const bool counts = key.name.starts_with("reconstruction.") && key.name != "reconstruction.classifier.weights";
    EXPECT_EQ(std::visit(hash_when_changed, key.value) != at_first, counts) << key.name;
  }
}

TEST(PresetHash, FollowsTheWeightsAndNotTheirPlace) {
  const TemporaryFolder folder;
  std::filesystem::copy(source_path("config"), folder.path(), std::filesystem::copy_options::recursive);
  const ReconstructionSettings copy = read_settings(folder / "clean.toml").reconstruction;
  EXPECT_EQ(preset_hash(copy), hash_of_chosen({}, "clean"));
  Network network = copy.network;
  network.output_bias += 1;
  write_file(folder / "classifiers/clean.toml", format_network(network));
  EXPECT_NE(hash_of_chosen(read_settings(folder / "clean.toml"), ""), preset_hash(copy));
}

TEST(ShippedPresets, TheLibraryTakesThemAndGivesTheHashesOfAServer) {
  const TemporaryFolder folder;
  write_conditions(folder.path(), nominal());
  const Reconstructor reconstructor({.data = folder.path(), .backend = "cpu", .preset = "quadruplets"});
  Settings settings = cpu_settings();
  settings.reconstruction.quadruplets = true;
  apply_data_flag(folder.path(), settings);
  const auto setup = Catalogue({}, settings).find(0, {});
  EXPECT_EQ(reconstructor.conditions_hash(), setup->conditions.hash);
  EXPECT_EQ(reconstructor.preset_hash(), setup->preset.hash);

  const RawEvent raw = simulate({.pileup = 1});
  Result result;
  reconstructor.reconstruct({raw.fragments(), {}, kEverything}, result);
  EXPECT_TRUE(identical(result, Engine(read_conditions(folder.path()), settings)(raw)));
}

}  // namespace
}  // namespace pixeltrack::test
