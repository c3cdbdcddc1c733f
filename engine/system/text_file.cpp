#include "engine/system/text_file.h"

#include <fmt/core.h>

#include <algorithm>
#include <sstream>
#include <utility>

#include "engine/system/binary_file.h"
#include "pixeltrack/error.h"

namespace pixeltrack {
namespace {

constexpr const char* kSpaceAroundTokens = " \t\r\n\f\v";

/// Returns `token` without the white space around it.
std::string checked_token(std::string token, const std::filesystem::path& path) {
  constexpr std::size_t kMaxBytes = 4096;  // gRPC takes 8 KiB of metadata
  token.erase(token.find_last_not_of(kSpaceAroundTokens) + 1).erase(0, token.find_first_not_of(kSpaceAroundTokens));
  // Given a value with any other character, gRPC would log the secret, and then abort.
  const auto visible = [](char letter) { return letter > ' ' && letter <= '~'; };
  if (token.empty() || token.size() > kMaxBytes || !std::all_of(token.begin(), token.end(), visible)) {
    throw Error(
        fmt::format("{}: a token must be one word of 1 to {} printable ASCII characters, in a file saved as UTF-8.",
                    path.string(), kMaxBytes));
  }
  return token;
}

}  // namespace

std::string read_text_file(const std::filesystem::path& path, const ReadObserver& observer,
                           std::size_t most_mebibytes) {
  InputFile file(path, observer);
  std::string text;
  while (!file.at_end()) {
    if (text.size() == most_mebibytes << 20) {
      file.fail(fmt::format("it is over {} MiB, which is too large for what it should hold.", most_mebibytes));
    }
    text += file.read<char>("the text");
  }
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (text.starts_with(kByteOrderMark)) text.erase(0, kByteOrderMark.size());
  return text;
}

std::string read_token(const std::filesystem::path& path) {
  return checked_token(read_text_file(path), path);
}

std::vector<std::string> read_tokens(const std::filesystem::path& path) {
  std::vector<std::string> tokens;
  std::istringstream lines(read_text_file(path));
  for (std::string line; std::getline(lines, line);) {
    if (line.find_first_not_of(kSpaceAroundTokens) != line.npos) tokens.push_back(checked_token(std::move(line), path));
  }
  if (tokens.empty() || tokens.size() > 2) {
    throw Error(fmt::format("{}: it has {} lines of text, but must hold one token, or two on a line each.",
                            path.string(), tokens.size()));
  }
  return tokens;
}

}  // namespace pixeltrack
