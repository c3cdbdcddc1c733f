// The four CSV tables of `--output` (docs/formats.md).
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>

#include "engine/io/binary_file.h"
#include "pixeltrack/event.h"
#include "pixeltrack/result.h"

namespace pixeltrack {

/// Writes results in the order of their events, whatever the order in which they come. Not thread-safe.
/// Every method throws `Error` on failure.
class ResultTables {
 public:
  /// What to ask for, so that the tables are complete.
  static constexpr Products kProducts = {.hits = true, .rejected_tracks = true};

  explicit ResultTables(const std::filesystem::path& folder);

  /// Events are numbered from 1. A result that comes early is kept until those before it have come.
  void add(std::uint64_t event, const Result& result);

  /// Writes what is still kept, even if earlier events never came, and flushes.
  void close();

 private:
  void write(std::uint64_t event, const Result& result);

  OutputFile events_;
  OutputFile hits_;
  OutputFile tracks_;
  OutputFile vertices_;
  std::uint64_t next_event_ = 1;
  std::map<std::uint64_t, Result> early_;
};

}  // namespace pixeltrack
