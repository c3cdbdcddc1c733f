// The files of config/ are compiled in, so that they can be named wherever a program or the library has been put.
// Their paths start with "shipped:/", as in "shipped:/classifiers/clean.toml".
#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/system/binary_file.h"

namespace pixeltrack {

bool is_shipped(const std::filesystem::path& path);

/// The path of config/`relative`, if there is such a file.
std::optional<std::filesystem::path> find_shipped(const std::string& relative);

/// Each of these is config/NAME.toml.
std::vector<std::string> shipped_presets();

/// The absolute form of a `path` that a file in the folder `base` names. Either may be shipped. Symbolic links are not
/// resolved, so that a reload follows a link that has been pointed elsewhere.
std::filesystem::path path_from(const std::filesystem::path& base, const std::filesystem::path& path);

/// Like `read_text_file`, but it also reads a shipped file.
std::string read_shipped_or_file(const std::filesystem::path& path, const ReadObserver& observer = nullptr,
                                 std::size_t most_mebibytes = 1);

}  // namespace pixeltrack
