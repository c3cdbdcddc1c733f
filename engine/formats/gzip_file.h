// Files that may be gzipped, through zlib. Every method throws `Error` on failure.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

struct gzFile_s;  // NOLINT(readability-identifier-naming): zlib's name

namespace pixeltrack {

using GzipHandle = std::unique_ptr<gzFile_s, int (*)(gzFile_s*)>;

/// Unpacks a gzipped file, and reads any other file as it is. Its errors leave it to the caller to name the file.
class GzipInput {
 public:
  explicit GzipInput(const std::filesystem::path& path);

  /// The next `bytes` bytes, or fewer at the end of the file.
  std::string read(unsigned bytes);

  /// The bytes of the file for each byte that has come out of it so far: 1 unless it is gzipped.
  double packing_ratio() const;

 private:
  GzipHandle file_;
};

/// Packs what it writes if the file's name ends in .gz.
class GzipOutput {
 public:
  /// Makes the file's folder if it is missing, and replaces the file if it is there.
  explicit GzipOutput(std::filesystem::path path);

  /// Hands the text to the system at once.
  void write(std::string_view text);
  void close();

 private:
  [[noreturn]] void fail() const;

  std::filesystem::path path_;
  GzipHandle file_;
};

}  // namespace pixeltrack
