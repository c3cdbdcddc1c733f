// Noticing that files which belong together were replaced while they were being read.
#pragma once

#include <array>
#include <cstdint>
#include <filesystem>
#include <utility>
#include <vector>

namespace pixeltrack {

/// Add every file before the first is read, and call `expect_unchanged` after the last is read. If that passes, all the
/// files were read as they stood at one moment.
class FileStamps {
 public:
  /// Notes the file, and each folder and symbolic link on the way to it. The file need not exist.
  void add(const std::filesystem::path& file);

  /// Throws `Error` if any noted file, folder or link has since been written, replaced, made or removed. A link that
  /// was swapped and then swapped back counts too.
  void expect_unchanged() const;

 private:
  /// Device, inode, size, and the seconds and nanoseconds of the last change. All are 0 for what does not exist.
  using Stamp = std::array<std::uint64_t, 5>;

  static Stamp stamp_of(const std::filesystem::path& path);
  void add_each_part(const std::filesystem::path& path, int& links_left);

  std::vector<std::pair<std::filesystem::path, Stamp>> stamps_;
};

}  // namespace pixeltrack
