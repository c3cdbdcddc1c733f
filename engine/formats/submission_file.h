// Writes results in the submission format of the TrackML challenge: `event_id,hit_id,track_id` (docs/trackml.md).
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "engine/formats/gzip_file.h"
#include "engine/formats/owned_event.h"
#include "pixeltrack/result.h"

namespace pixeltrack {

/// For each of `hit_count` hits, the number of its track, from 1, or 0 for none. Only good tracks count. A hit that
/// several tracks share goes to the track with the most hits, and then the least chi2.
std::vector<std::uint32_t> assign_hits_to_tracks(std::size_t hit_count, const Result& result);

/// Writes events in the order in which they were expected, whatever the order in which their results come. Any thread
/// may call any method, and each throws `Error` if the file cannot be written.
class SubmissionFile {
 public:
  /// The file is gzipped if its name ends in .gz.
  explicit SubmissionFile(const std::filesystem::path& file);

  /// Announces the event at `place` in the run. A run that goes round its events must announce each only once.
  void expect(std::uint64_t place, const OwnedEvent& event);

  /// Does nothing if `place` was not announced. An event without a result has all its hits on no track.
  void add(std::uint64_t place, const Result& result);

  /// Writes the results that still wait for earlier ones.
  void close();

 private:
  struct Entry {
    std::uint64_t event = 0;
    std::vector<std::uint64_t> hit_ids;
    std::optional<std::vector<std::uint32_t>> tracks = std::nullopt;  ///< by hit, once the result has come
  };

  void write(const Entry& entry);

  std::mutex mutex_;
  GzipOutput file_;
  std::map<std::uint64_t, Entry> waiting_;  ///< by place
};

}  // namespace pixeltrack
