// The events of a replay, read from a raw.bin one at a time.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>

#include "pixeltrack/raw_file.h"

namespace pixeltrack::client {

/// Throws `Error` if the file is missing, empty or cut short.
class EventSource {
 public:
  /// Gives `events` events, going round the file as often as that takes; or, without a number, each event once.
  EventSource(std::filesystem::path file, std::optional<std::uint64_t> events);

  /// The next event, valid until the next call; or null after the last.
  const RawEvent* next();

  /// How many events it has given.
  std::uint64_t given() const { return given_; }
  /// How many it will give in all. Without a number of events, that is estimated from the size of the file.
  std::uint64_t expected() const;

 private:
  std::filesystem::path file_;
  std::optional<std::uint64_t> events_;
  RawFileReader reader_;
  RawEvent event_;
  std::uint64_t given_ = 0;
  std::uint64_t file_bytes_ = 0;  ///< 0 if unknown, as for a pipe
  std::uint64_t bytes_given_ = 0;
};

/// The number of events in the file, but no more than `most`.
std::uint64_t count_events(const std::filesystem::path& file, std::uint64_t most);

}  // namespace pixeltrack::client
