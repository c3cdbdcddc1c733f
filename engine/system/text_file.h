// Small files that people write: settings, certificates, keys and tokens.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "engine/system/binary_file.h"

namespace pixeltrack {

/// Returns the file's text without any byte-order mark. Throws `Error` if the file cannot be read or is too large.
std::string read_text_file(const std::filesystem::path& path, const ReadObserver& observer = nullptr,
                           std::size_t most_mebibytes = 1);

/// The file's one word, without the white space around it. Throws `Error`, which never quotes the file.
std::string read_token(const std::filesystem::path& path);
/// The tokens that a server accepts: one, or during a rotation two, each on a line of its own.
std::vector<std::string> read_tokens(const std::filesystem::path& path);

}  // namespace pixeltrack
