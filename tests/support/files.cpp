#include "tests/support/files.h"

#include <cstdlib>
#include <fstream>
#include <sstream>
#include <stdexcept>

#include "engine/system/binary_file.h"

namespace pixeltrack::test {

TemporaryFolder::TemporaryFolder() {
  std::string pattern = std::filesystem::temp_directory_path() / "pixeltrack-test-XXXXXX";
  if (mkdtemp(pattern.data()) == nullptr) throw std::runtime_error("cannot make " + pattern);
  path_ = pattern;
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string read_file(const std::filesystem::path& file) {
  std::ifstream stream(file, std::ios::binary);
  if (!stream) throw std::runtime_error("cannot read " + file.string());
  std::ostringstream content;
  content << stream.rdbuf();
  return content.str();
}

void write_file(const std::filesystem::path& file, std::string_view content) {
  OutputFile output(file);
  output.write_text(content);
  output.close();
}

std::string read_tables(const std::filesystem::path& folder) {
  std::string text;
  for (const char* table : {"events.csv", "hits.csv", "tracks.csv", "vertices.csv"}) text += read_file(folder / table);
  return text;
}

std::filesystem::path source_path(const std::filesystem::path& relative) {
  return PIXELTRACK_SOURCE_DIR / relative;
}

std::filesystem::path build_path(const std::filesystem::path& relative) {
  return PIXELTRACK_BINARY_DIR / relative;
}

std::filesystem::path reference_data() {
  const char* named = std::getenv("PIXELTRACK_TEST_DATA");
  return named != nullptr ? named : source_path("../shared/data");
}

}  // namespace pixeltrack::test
