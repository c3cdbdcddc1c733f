// The events of a replay, read one at a time from a raw.bin, FRD files, a file of hits or a folder of TrackML's events.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <utility>
#include <variant>
#include <vector>

#include "engine/formats/frd_files.h"
#include "engine/formats/hit_file.h"
#include "engine/formats/owned_event.h"
#include "engine/formats/trackml.h"
#include "pixeltrack/raw_file.h"

namespace pixeltrack::client {

struct EventFile {
  enum class Kind : std::uint8_t { kRaw, kHits, kTrackml, kFrd };

  std::vector<std::filesystem::path> paths;  ///< only FRD files can be several
  Kind kind = Kind::kRaw;
  std::filesystem::path detector_folder = {};  ///< where to look first for TrackML's detectors.csv
};

/// Throws `Error` if the file is missing, empty or cut short.
class EventSource {
 public:
  /// Gives `events` events, going round the file as often as that takes; or, without a number, each event once.
  EventSource(EventFile file, std::optional<std::uint64_t> events, Warn warn = nullptr);

  /// The next event, valid until the next call; or null after the last. The events' numbers rise, also across passes.
  const OwnedEvent* next();

  /// Keeps the bytes of the latest event alive and unchanged. It is null if the next event will overwrite them.
  std::shared_ptr<const void> owner() const { return gives_kept_events() ? kept_ : nullptr; }

  /// How many events it has given.
  std::uint64_t given() const { return given_; }
  /// Whether it is on its second or a later pass through the file.
  bool is_repeating() const { return pass_ > 0; }
  /// How many events it will give in all. Without a number of events, that is estimated from the size of the file.
  std::uint64_t expected() const;

 private:
  using Reader = std::variant<RawFileReader, HitFileReader, TrackmlReader, FrdFilesReader>;

  bool gives_kept_events() const { return pass_ > 1 && !kept_->empty(); }
  Reader open(Warn warn) const;
  /// Reads `event_`, with the number that it has in the file, or returns false at the end of the file.
  bool read();
  /// Returns the next event of the file, with the number that it has there, or null at the end of the file.
  OwnedEvent* next_on_pass();

  EventFile file_;
  std::optional<std::uint64_t> events_;
  Reader reader_;
  OwnedEvent event_;
  /// Reading an event costs as much as sending it. So a file of up to this size is kept in memory on the second pass,
  /// with the events' own numbers, and the later passes read nothing.
  static constexpr std::uint64_t kMostKeptFileBytes = 256 << 20;
  using KeptEvents = std::vector<std::pair<std::uint64_t, OwnedEvent>>;
  std::shared_ptr<KeptEvents> kept_ = std::make_shared<KeptEvents>();
  std::uint64_t given_ = 0;
  std::uint64_t given_on_this_pass_ = 0;
  std::uint64_t pass_ = 0;
  std::uint64_t first_number_ = 0;  ///< in the file
  std::uint64_t last_number_ = 0;
  std::uint64_t file_bytes_ = 0;  ///< 0 if unknown, as for a pipe
  std::uint64_t bytes_given_ = 0;
};

/// The number of events in the file, but no more than `most`.
std::uint64_t count_events(const EventFile& file, std::uint64_t most);

}  // namespace pixeltrack::client
