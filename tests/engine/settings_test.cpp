#include <set>

#include "backends/registry.h"
#include "engine/catalogue/catalogue.h"
#include "engine/settings/setting_names.h"
#include "engine/settings/settings_file.h"
#include "tests/support/engine.h"
#include "tests/support/files.h"

namespace pixeltrack::test {
namespace {

Settings parse(const std::string& text) {
  const TemporaryFolder folder;
  write_file(folder / "my.toml", text);
  return read_settings(folder / "my.toml");
}

TEST(SettingsFile, TheShippedOneHasEveryKeyAtItsDefault) {
  const std::filesystem::path file = source_path("config/default.toml");
  EXPECT_EQ(format_settings(read_settings(file)), format_settings({}));
  const std::string text = read_file(file);
  Settings settings;
  for (const SettingKey& key : setting_keys(settings)) {
    if (key.name.starts_with("checks.")) continue;  // internal
    EXPECT_THAT(text, testing::ContainsRegex("[\n ]" + key.name.substr(key.name.rfind('.') + 1) + " = ")) << key.name;
  }
}

TEST(SettingsFile, EachKeyHasAFieldOfItsOwnAndIsReadBack) {
  Settings settings;
  std::set<const void*> fields;
  settings.reconstruction.layers = {{3}};
  for (const SettingKey& key : all_setting_keys(settings)) {
    if (key.name == "reconstruction.detector") continue;            // another name would put the pairs in another order
    if (key.name == "reconstruction.classifier.weights") continue;  // it must name a file; see `ClassifierFile`
    std::visit(
        [&]<class T>(T* value) {
          EXPECT_TRUE(fields.insert(value).second) << key.name;
          if constexpr (std::is_same_v<T, std::string>) {
            *value = "a \"quoted\" word";
          } else if constexpr (std::is_same_v<T, std::vector<std::int32_t>>) {
            *value = {0, static_cast<std::int32_t>(key.max)};
          } else if constexpr (std::is_enum_v<T>) {
            *value = static_cast<T>(choices(*value).size() - 1);
          } else {
            *value = std::is_same_v<T, bool> ? !*value : static_cast<T>(key.max);
          }
        },
        key.value);
  }
  EXPECT_EQ(format_settings(parse(format_settings(settings))), format_settings(settings));
}

TEST(SettingsFile, WhatIsPrintedLeavesOutDefaultsOnRequestAndInternalOnesAlways) {
  const Settings settings = parse("checks.seed = 2\nruntime.team_sizes.find_links = 64");
  EXPECT_EQ(format_changed_settings(settings), "checks.seed = 2\nruntime.team_sizes.find_links = 64\n");
  EXPECT_THAT(format_settings(settings), testing::HasSubstr("checks.seed = 2\n"));
  EXPECT_THAT(format_settings({}), testing::Not(testing::HasSubstr("checks.")));
}

TEST(SettingsFile, TheTeamSizesThatTheFirstReleaseTunedStillOpen) {
  for (const char* kernel :
       {"decode_words",   "index_pixels",  "join_pixels",   "chain_pixels", "keep_clusters", "number_hits",
        "make_hits",      "list_pixels",   "bin_hits",      "sort_hits",    "find_links",    "find_doublets",
        "kill_fishbones", "find_ntuplets", "fit_3_hits",    "fit_4_hits",   "fit_5_hits",    "claim_doublets",
        "claim_hits",     "keep_tracks",   "number_tracks", "write_tracks", "find_vertices"}) {
    const std::string line = std::string("runtime.team_sizes.") + kernel + " = 64\n";
    EXPECT_EQ(format_changed_settings(parse(line)), line);
  }
}

TEST(SettingsFile, TakesSectionsWholeNumbersAndWindowsText) {
  const Settings settings =
      parse("\xEF\xBB\xBF[reconstruction.doublets]\r\nmax_z0 = 10\r\npairs.1-4.min_z = 9.5\r\n[limits]\r\n");
  EXPECT_EQ(settings.reconstruction.doublets.max_z0, 10);
  EXPECT_EQ(settings.reconstruction.pairs[4].min_z, 9.5);
}

TEST(SettingsFile, TheMaskedModulesHoldForEveryPresetOfTheirDetector) {
  Settings settings = parse("reconstruction.masked_modules = [7, 3, 7]\n[[presets]]\nname = 'run3'");
  EXPECT_THAT(settings.reconstruction.masked_modules, testing::ElementsAre(3, 7));
  const std::array<const char*, 2> environment = {"PIXELTRACK_RECONSTRUCTION_MASKED_MODULES=9,3", nullptr};
  apply_environment(environment.data(), settings);
  EXPECT_THAT(all_presets(settings).at(1).reconstruction.masked_modules, testing::ElementsAre(3, 9));
  for (const auto& [preset, masks] : {std::pair{"run3", 2}, {"clean", 2}, {"phase2", 0}}) {
    Settings chosen = settings;
    choose_preset(chosen, preset);
    EXPECT_EQ(chosen.reconstruction.masked_modules.size(), masks) << preset;
  }
}

TEST(SettingsFile, MistakesGetTheirLineAndCause) {
  for (const auto& mistake : std::vector<std::pair<std::string, std::string>>{
           {"\n[reconstruction]\nquadruplet = true",
            "my.toml:3: there is no setting `reconstruction.quadruplet`. The nearest is `reconstruction.quadruplets`."},
           {"quadruplets = true", "The nearest is `reconstruction.quadruplets`"},
           {"[nothing]", "there is no setting `nothing`"},
           {"[reconstruction.doublets.pairs.0-9]\nenabled = true",
            "my.toml:1: the pair of layers 0-9 is a new one, so it needs a `max_delta_iphi`"},
           {"reconstruction.doublets.pairs.0-64.max_delta_iphi = 5", "there is no setting"},
           {"reconstruction.quadruplets = 1", "must be true or false"},
           {"reconstruction.field = nan", "`reconstruction.field` must be a number from"},
           {"reconstruction.field = '3.8'", "must be a number"},
           {"reconstruction.fit.max_hits = 7", "must be a whole number from 4 to 6"},
           {"reconstruction.fit.max_hits = 4.5", "must be a whole number"},
           {"runtime.backend = 3", "must be text in quotes"},
           {"reconstruction.masked_modules = '3, 4'", "must be a list of whole numbers, such as [3, 17]"},
           {"reconstruction.masked_modules = [3, -4]", "must be a whole number from 0 to"},
           {"reconstruction.doublets.pairs.0-1.min_z = 21", "`min_z` is above `max_z`"},
           {"reconstruction.calibration.max_charge = 99", "`min_charge` is above `max_charge`"},
           {"\n\nfield 3", "my.toml:3: "}}) {
    EXPECT_THAT([&] { parse(mistake.first); }, fails_with(mistake.second));
  }
  EXPECT_THAT([] { read_settings("missing.toml"); }, fails_with("missing.toml: cannot open it"));
  EXPECT_THAT([] { read_settings(source_path("config")); }, fails_with("Is a directory"));
}

TEST(SettingsFile, ListsAreRelativeToItAndAreReadBack) {
  const TemporaryFolder folder;
  write_file(folder / "few.toml", "reconstruction.fit.max_hits = 5\n[[presets]]\nname = 'loop'\nfile = 'few.toml'");
  write_file(folder / "my.toml",
             "reconstruction.quadruplets = true\n[[presets]]\nname = 'five.v-2_'\nfile = 'few.toml'\n"
             "[[conditions]]\nname = 'a'\nfolder = \"it's\"\nlast_run = 7\nhash = '0123456789abcdef'\n"
             "[[conditions]]\nname = 'b'\nfolder = '/b'\nfirst_run = 8\nfirst_lumisection = 3\n");
  const Settings settings = parse(format_settings(read_settings(folder / "my.toml")));
  ASSERT_EQ(settings.conditions.size(), 2);
  EXPECT_EQ(settings.conditions[0].folder, folder / "it's");
  EXPECT_EQ(settings.conditions[0].hash, "0123456789abcdef");
  EXPECT_EQ(settings.conditions[0].last, (RunTime{7, UINT32_MAX}));
  EXPECT_EQ(settings.conditions[1].folder, "/b");
  EXPECT_EQ(settings.conditions[1].first, (RunTime{8, 3}));
  EXPECT_EQ(settings.conditions[1].last, ConditionsSource::kEnd);
  ASSERT_EQ(settings.presets.size(), 1);
  EXPECT_EQ(settings.presets[0].reconstruction.fit.max_hits, 5);
  EXPECT_FALSE(settings.presets[0].reconstruction.quadruplets);
}

TEST(SettingsFile, MistakesInListsGetTheirLineAndCause) {
  const std::string set = "[[conditions]]\nname = 'a'\nfolder = 'a'\n";
  const std::string preset = "[[presets]]\nfile = '/dev/null'\nname = ";
  const std::vector<std::pair<std::string, std::string>> mistakes = {
      {set + "last_run = 5\n" + set + "first_run = 6",
       "my.toml:5: in this entry of `[[conditions]]`, the name `a` is taken"},
      {set + "first_run = 6\nlast_run = 5", "it ends before it begins"},
      {set + "first_lumisection = 6", "needs a `first_run`"},
      {set + "first_run = -1", "my.toml:4: `first_run` must be a whole number from 0"},
      {set + "frist_run = 1", "my.toml:4: there is no setting `frist_run`. The nearest is `first_run`"},
      {set + "hash = 'abc'", "its `hash` must be 16"},
      {"[[conditions]]\nname = 'a'", "it has no `folder`"},
      {"[conditions]\nname = 'a'", "start each entry with `[[conditions]]`"},
      {"[[preset]]\nname = 'a'", "there is no list `[[preset]]`"},
      {preset + "'pixeltrack'", "is taken by this file's own"},
      {preset + "'a'\n" + preset + "'a'", "my.toml:4: in this entry of `[[presets]]`, the name `a` is taken"},
      {preset + "'a\"b'", "must be 1 to 64 letters"},
      {preset + "'..'", "must be 1 to 64 letters"},
      {preset + "''", "it has no `name`"},
      {"[[presets]]\nname = 'a'\nfile = 'missing.toml'", "missing.toml: cannot open it"}};
  for (const auto& mistake : mistakes) {
    EXPECT_THAT([&] { parse(mistake.first); }, fails_with(mistake.second));
  }
}

TEST(SettingsFile, TheShippedPresetsServeAsSettingsToo) {
  const Settings all = read_settings(source_path("config/all-presets.toml"));
  ASSERT_EQ(all.presets.size(), 5);
  EXPECT_TRUE(all.presets[0].reconstruction.quadruplets);
  EXPECT_FALSE(all.presets[1].reconstruction.ideal_conditions);
  for (const Preset& preset : all.presets) {
    Settings expected;
    expected.reconstruction = preset.reconstruction;
    EXPECT_EQ(format_settings(read_settings(source_path("config/" + preset.name + ".toml"))),
              format_settings(expected));
  }
}

Settings with_variables(std::vector<const char*> variables) {
  variables.push_back(nullptr);
  Settings settings;
  apply_environment(variables.data(), settings);
  return settings;
}

TEST(Variables, SetEveryKindOfValue) {
  EXPECT_EQ(
      format_settings(with_variables({"PIXELTRACK_SERVER_THREADS=3", "PIXELTRACK_SERVER_LISTEN=[::1]:0",
                                      "PIXELTRACK_RECONSTRUCTION_QUADRUPLETS=true", "PIXELTRACK_LIMITS_HITS=1_000",
                                      "PIXELTRACK_RECONSTRUCTION_FIT_METHOD=riemann",
                                      "PIXELTRACK_RECONSTRUCTION_DOUBLETS_PAIRS_0_1_MIN_Z=-1.5"})),
      format_settings(parse("server = {threads = 3, listen = '[::1]:0'}\nlimits.hits = 1000\n[reconstruction]\n"
                            "quadruplets = true\nfit.method = 'riemann'\ndoublets.pairs.0-1.min_z = -1.5")));
}

TEST(Variables, MistakesNameTheVariable) {
  for (const auto& mistake : std::vector<std::pair<const char*, std::string>>{
           {"PIXELTRACK_SERVER_THREADS=many",
            "PIXELTRACK_SERVER_THREADS=many: `server.threads` must be a whole number"},
           {"PIXELTRACK_SERVER_THREADS=", "PIXELTRACK_SERVER_THREADS=: "},
           {"PIXELTRACK_SERVER_THREADS=1\nother = 2", "must be a whole number"},
           {"PIXELTRACK_RECONSTRUCTION_CALIBRATION_MAX_CHARGE=5", "_MAX_CHARGE: in `reconstruction.calibration`"},
           {"PIXELTRACK_SERVER_THREAD=1", "The nearest is PIXELTRACK_SERVER_THREADS."},
           {"PIXELTRACK_SEVER_THREADS=1", "The nearest is PIXELTRACK_SERVER_THREADS."},
           {"PIXELTRACK_server_threads=1", "The nearest is PIXELTRACK_SERVER_THREADS."},
           {"PIXELTRACK_BACKEND=cpu", "The nearest is PIXELTRACK_RUNTIME_BACKEND."}}) {
    EXPECT_THAT([&] { with_variables({mistake.first}); }, fails_with(mistake.second));
  }
}

TEST(Variables, ThoseOfKubernetesAndOfTheProjectAreLeftAlone) {
  EXPECT_EQ(
      format_settings(with_variables(
          {"PIXELTRACK_PORT=tcp://10.0.0.1:50051", "PIXELTRACK_SERVICE_HOST=10.0.0.1", "PIXELTRACK_SERVICE_PORT_GRPC=1",
           "PIXELTRACK_SERVER_SERVICE_HOST=10.0.0.1", "PIXELTRACK_SERVER_SERVICE_PORT=1",
           "PIXELTRACK_SERVER_PORT=tcp://", "PIXELTRACK_SERVER_PORT_50051_TCP_ADDR=10.0.0.1",
           "PIXELTRACK_SERVER_METRICS_PORT=tcp://", "PIXELTRACK_MODULE_PATH=/lib", "PIXELTRACK_TEST_DATA=/data",
           "PIXELTRACK_BACKENDS=cuda", "PIXELTRACK_SERVER=host:1", "PIXELTRACK_", "SERVER_THREADS=2"})),
      format_settings({}));
}

TEST(Settings, UnknownBackEndsAndInstructionSetsAreRefused) {
  EXPECT_THAT([] { make_backend(nominal(), parse("runtime.backend = 'abacus'")); }, fails_with("no back end `abacus`"));
  EXPECT_THAT([] { make_backend(nominal(), parse("runtime = {backend = 'cpu', instruction_set = 'mmx'}")); },
              fails_with("is `mmx`"));
}

}  // namespace
}  // namespace pixeltrack::test
