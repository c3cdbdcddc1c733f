#include <set>

#include "backends/registry.h"
#include "engine/io/setting_keys.h"
#include "engine/io/settings_file.h"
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
  for (const SettingKey& key : setting_keys(settings)) {
    std::visit(
        [&]<class T>(T* value) {
          EXPECT_TRUE(fields.insert(value).second) << key.name;
          if constexpr (std::is_same_v<T, std::string>) {
            *value = "a \"quoted\" word";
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

TEST(SettingsFile, TakesSectionsWholeNumbersAndWindowsText) {
  const Settings settings =
      parse("\xEF\xBB\xBF[reconstruction.doublets]\r\nmax_z0 = 10\r\npairs.1-4.min_z = 9.5\r\n[limits]\r\n");
  EXPECT_EQ(settings.reconstruction.doublets.max_z0, 10);
  EXPECT_EQ(settings.reconstruction.doublets.pairs[4].min_z, 9.5);
}

TEST(SettingsFile, MistakesGetTheirLineAndCause) {
  for (const auto& mistake : std::vector<std::pair<std::string, std::string>>{
           {"\n[reconstruction]\nquadruplet = true",
            "my.toml:3: there is no setting `reconstruction.quadruplet`. The nearest is `reconstruction.quadruplets`."},
           {"quadruplets = true", "The nearest is `reconstruction.quadruplets`"},
           {"[nothing]", "there is no setting `nothing`"},
           {"[reconstruction.doublets.pairs.0-9]\nenabled = true", "my.toml:2: there is no setting"},
           {"reconstruction.quadruplets = 1", "must be true or false"},
           {"reconstruction.field = nan", "`reconstruction.field` must be a number from"},
           {"reconstruction.field = '3.8'", "must be a number"},
           {"reconstruction.fit.max_hits = 6", "must be a whole number from 4 to 5"},
           {"reconstruction.fit.max_hits = 4.5", "must be a whole number"},
           {"runtime.backend = 3", "must be text in quotes"},
           {"reconstruction.doublets.pairs.0-1.min_z = 21", "`min_z` is above `max_z`"},
           {"reconstruction.calibration.max_charge = 99", "`min_charge` is above `max_charge`"},
           {"\n\nfield 3", "my.toml:3: "}}) {
    EXPECT_THAT([&] { parse(mistake.first); }, fails_with(mistake.second));
  }
  EXPECT_THAT([] { read_settings("missing.toml"); }, fails_with("missing.toml: cannot open it"));
  EXPECT_THAT([] { read_settings(source_path("config")); }, fails_with("Is a directory"));
}

TEST(Settings, UnknownBackEndsAndInstructionSetsAreRefused) {
  EXPECT_THAT([] { make_backend(nominal(), parse("runtime.backend = 'abacus'")); }, fails_with("no back end `abacus`"));
  EXPECT_THAT([] { make_backend(nominal(), parse("runtime = {backend = 'cpu', instruction_set = 'mmx'}")); },
              fails_with("is `mmx`"));
}

}  // namespace
}  // namespace pixeltrack::test
