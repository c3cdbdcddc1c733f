// FRD files as the programs read and write them.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <vector>

#include "engine/formats/owned_event.h"
#include "engine/system/binary_file.h"
#include "pixeltrack/frd_file.h"

namespace pixeltrack {

/// Reads several files as one, and numbers their events from 1. Throws `Error` as `FrdFileReader` does.
class FrdFilesReader {
 public:
  /// A missing file is reported here, and not only once its turn has come.
  explicit FrdFilesReader(std::vector<std::filesystem::path> files);

  /// Replaces `event` with the next one, or returns false after the last file.
  bool read(OwnedEvent& event);
  std::uint64_t bytes_passed() const { return bytes_before_ + (reader_ ? reader_->bytes_read() : 0); }

 private:
  std::vector<std::filesystem::path> files_;
  std::size_t next_file_ = 0;
  std::optional<FrdFileReader> reader_;
  FrdEvent event_;
  std::uint64_t bytes_before_ = 0;  ///< in the files before that of `reader_`
  std::uint64_t events_read_ = 0;
};

/// Writes simulated events, numbered from 1, with the newest version of each header. Every method throws `Error`.
class FrdFileWriter {
 public:
  FrdFileWriter(const std::filesystem::path& file, RunTime time);

  /// Each fragment must state its own FED and length, since the format has no other place for them.
  void write(const RawEvent& event);
  /// Without this call, the file reads as cut short.
  void close();

 private:
  void write_header(std::uint64_t file_bytes);

  OutputFile file_;
  RunTime time_;
  std::uint32_t events_ = 0;
  std::uint64_t bytes_;
};

}  // namespace pixeltrack
