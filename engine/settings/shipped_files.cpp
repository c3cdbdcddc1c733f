#include "engine/settings/shipped_files.h"

#include <fmt/core.h>

#include <algorithm>

#include "engine/system/text_file.h"
#include "pixeltrack/error.h"

namespace pixeltrack {
namespace {

constexpr std::string_view kShippedFolder = "shipped:/";

struct ShippedFile {
  std::string_view path;  ///< within config/
  const char* text;
};

// NOLINTNEXTLINE(modernize-avoid-c-arrays): the build makes the list, and so its length
constexpr ShippedFile kShippedFiles[] = {
#include <shipped_files.inc>
};

const char* shipped_text(std::string_view relative) {
  const auto* const file = std::ranges::find(kShippedFiles, relative, &ShippedFile::path);
  return file == std::end(kShippedFiles) ? nullptr : file->text;
}

}  // namespace

bool is_shipped(const std::filesystem::path& path) {
  return path.native().starts_with(kShippedFolder);
}

std::optional<std::filesystem::path> find_shipped(const std::string& relative) {
  if (shipped_text(relative) == nullptr) return std::nullopt;
  return std::string(kShippedFolder) + relative;
}

std::vector<std::string> shipped_presets() {
  std::vector<std::string> names;
  for (const ShippedFile& file : kShippedFiles) {
    const std::filesystem::path path = file.path;
    // This file only lists other presets.
    if (!path.has_parent_path() && path != "all-presets.toml") names.push_back(path.stem());
  }
  std::ranges::sort(names);
  return names;
}

std::filesystem::path path_from(const std::filesystem::path& base, const std::filesystem::path& path) {
  if (is_shipped(path)) return path;
  return is_shipped(base / path) ? base / path : std::filesystem::absolute(base / path);
}

std::string read_shipped_or_file(const std::filesystem::path& path, const ReadObserver& observer,
                                 std::size_t most_mebibytes) {
  if (!is_shipped(path)) return read_text_file(path, observer, most_mebibytes);
  const char* const found = shipped_text(path.native().substr(kShippedFolder.size()));
  if (found == nullptr) throw Error(fmt::format("{}: this release ships no such file.", path.string()));
  std::string text = found;
  if (observer) observer(std::as_bytes(std::span(text)));
  return text;
}

}  // namespace pixeltrack
