#include "engine/system/file_stamps.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include <system_error>

#include "pixeltrack/error.h"

namespace pixeltrack {

void FileStamps::add(const std::filesystem::path& file) {
  int links_left = 40;  // Linux follows no more, so a loop of links fails when the file is opened
  add_each_part(file, links_left);
}

void FileStamps::expect_unchanged() const {
  for (const auto& [path, stamp] : stamps_) {
    if (stamp_of(path) == stamp) continue;
    throw Error(fmt::format(
        "{}: it changed while the files were being read, so they may not belong together. Try again.", path.string()));
  }
}

FileStamps::Stamp FileStamps::stamp_of(const std::filesystem::path& path) {
  struct stat status = {};
  if (lstat(path.c_str(), &status) != 0) return {};
  // Only files and links are stamped with their time. A folder's changes with any of its entries, and a pipe's with
  // every write.
  if (!S_ISREG(status.st_mode) && !S_ISLNK(status.st_mode)) return {status.st_dev, status.st_ino};
  return {status.st_dev, status.st_ino, static_cast<std::uint64_t>(status.st_size),
          static_cast<std::uint64_t>(status.st_ctim.tv_sec), static_cast<std::uint64_t>(status.st_ctim.tv_nsec)};
}

void FileStamps::add_each_part(const std::filesystem::path& path, int& links_left) {
  std::filesystem::path so_far;
  for (const std::filesystem::path& part : path) {
    so_far /= part;
    stamps_.emplace_back(so_far, stamp_of(so_far));
    std::error_code no_link;
    const std::filesystem::path target = std::filesystem::read_symlink(so_far, no_link);
    if (!no_link && links_left-- > 0) add_each_part(so_far.parent_path() / target, links_left);
  }
}

}  // namespace pixeltrack
