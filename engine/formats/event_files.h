// The events of a data-set folder, and the counts that they are expected to give.
#pragma once

#include <cstdint>
#include <filesystem>
#include <new>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/system/binary_file.h"
#include "pixeltrack/raw_file.h"
#include "pixeltrack/result.h"

namespace pixeltrack {

inline constexpr const char* kRawFileName = "raw.bin";

/// The folder's raw.bin. Throws `Error` with the flag to give, if the folder has its events in another form instead.
std::filesystem::path raw_file_in(const std::filesystem::path& folder);

/// The first `most` events of the folder. Throws `Error`, also if there is none.
std::vector<RawEvent> read_events(const std::filesystem::path& folder, std::uint64_t most = UINT64_MAX);

/// Throws the `Error` for a file whose events do not all fit in memory.
[[noreturn]] void fail_as_too_many_events(const std::filesystem::path& file, const std::bad_alloc& error,
                                          std::size_t fitted);

/// Appends one event to a raw.bin.
void write_event(OutputFile& file, std::span<const Fragment> fragments);

/// Writes the three count files, which hold all counts but `tracks` and `errors`.
void write_expected_counts(const std::filesystem::path& folder, std::span<const Counts> counts);

/// Holds results against a folder's count files.
class Validator {
 public:
  /// Throws `Error` unless each count file covers the first `events` events of raw.bin.
  Validator(const std::filesystem::path& folder, std::uint64_t events);

  /// Says how the result falls short, if it does. `index` is the event's place in raw.bin, from 0.
  std::optional<std::string> check(std::uint64_t index, const Result& result) const;

 private:
  std::vector<Counts> expected_;
};

}  // namespace pixeltrack
