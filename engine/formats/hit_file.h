// Reads events of hits from a CSV file, such as the hits.csv of `--output` (docs/formats.md).
#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

#include "engine/formats/csv_reader.h"
#include "engine/formats/owned_event.h"

namespace pixeltrack {

/// Reads one event at a time. It throws `Error` if the file is no table of hits. Whether the hits make sense is for
/// the engine to say.
class HitFileReader {
 public:
  /// `warn` is told if the file may have been cut short within its last value.
  explicit HitFileReader(const std::filesystem::path& file, Warn warn = nullptr);

  /// Replaces `event` with the next event, or returns false at the end of the file.
  bool read(OwnedEvent& event);

  /// How much of the file the events so far have taken, roughly.
  std::uint64_t bytes_passed() const { return csv_.bytes_passed(); }

 private:
  void order_by_hit_numbers(OwnedEvent& event);

  CsvReader csv_;
  bool has_row_;                            ///< whether `csv_` is at the first row of another event
  std::vector<std::uint32_t> hit_numbers_;  ///< of the event's rows, if the file has that column
};

/// Throws `Error` if result tables in the folder `output` would replace `file`.
void expect_to_be_spared(const std::filesystem::path& file, const std::filesystem::path& output);

}  // namespace pixeltrack
