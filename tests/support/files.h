// Files and folders for tests.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace pixeltrack::test {

/// A new, empty folder that goes away with this object.
class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path operator/(const std::filesystem::path& name) const { return path_ / name; }

 private:
  std::filesystem::path path_;
};

/// Throws if the file cannot be read.
std::string read_file(const std::filesystem::path& file);
void write_file(const std::filesystem::path& file, std::string_view content);

/// The four result tables, one after another.
std::string read_tables(const std::filesystem::path& folder);

/// A path in the repository.
std::filesystem::path source_path(const std::filesystem::path& relative);
/// A path in the build tree.
std::filesystem::path build_path(const std::filesystem::path& relative);

/// The folder of reference data sets, which are not part of the repository: $PIXELTRACK_TEST_DATA, or else
/// ../shared/data beside the checkout.
std::filesystem::path reference_data();

}  // namespace pixeltrack::test

#define PIXELTRACK_SKIP_WITHOUT_REFERENCE_DATA()                      \
  if (!std::filesystem::exists(::pixeltrack::test::reference_data())) \
  GTEST_SKIP() << "no reference data at " << ::pixeltrack::test::reference_data() << "; set PIXELTRACK_TEST_DATA"
