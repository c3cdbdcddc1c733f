// The file of a classifier's weights, and how a preset names it.
#include "engine/settings/classifier_file.h"

#include <cstring>

#include "engine/settings/settings_file.h"
#include "tests/support/engine.h"
#include "tests/support/files.h"

namespace pixeltrack::test {
namespace {

TEST(ClassifierFile, IsReadBackAsItWasWritten) {
  const TemporaryFolder folder;
  const std::string text = format_network(shipped_preset("clean").network);
  write_file(folder / "weights.toml", text);
  write_file(folder / "preset.toml", "reconstruction.classifier.weights = \"weights.toml\"\n");
  const ReconstructionSettings preset = read_settings(folder / "preset.toml").reconstruction;
  EXPECT_TRUE(preset.classifier.has_weights);
  EXPECT_EQ(format_network(preset.network), text);
}

TEST(ClassifierFile, AMistakeIsNamedWithItsLine) {
  const TemporaryFolder folder;
  const std::string text = format_network({});
  const auto read_with = [&](const std::string& from, const std::string& to) {
    return [=, file = folder / "weights.toml"] {
      write_file(file, std::string(text).replace(text.find(from), from.size(), to));
      read_network(file);
    };
  };
  EXPECT_THAT(read_with("version = 1", "version = 2"),
              fails_with("weights.toml:1: this release reads only `version = 1`"));
  EXPECT_THAT(read_with("\"tip_pull\"", "\"charge\""), fails_with("weights.toml:2: `features` must be [\"chi2\""));
  EXPECT_THAT(read_with("[0, 0,", "[0,"),
              fails_with("weights.toml:4: a unit of `first_layer` must be a list of its bias and 19"));
  EXPECT_THAT(read_with("[0, 0,", "[0, nan,"), fails_with("weights.toml:4: a weight must be a number"));
  EXPECT_THAT(read_with("output", "outlet"), fails_with("it has no `output`"));
}

}  // namespace
}  // namespace pixeltrack::test
