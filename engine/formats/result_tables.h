// The CSV tables of `--output` (docs/formats.md).
#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <filesystem>
#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "engine/formats/event_name.h"
#include "engine/system/binary_file.h"
#include "pixeltrack/event.h"
#include "pixeltrack/result.h"

namespace pixeltrack {

inline constexpr const char* kHitTableName = "hits.csv";

/// Stands beside the tables from before they are begun until they are complete. It says why they are not.
inline constexpr const char* kIncompleteFileName = "incomplete.txt";

/// What made a result. It is empty for an event that reached no worker.
struct Provenance {
  std::string version = {};
  std::string conditions = {};
  std::string conditions_hash = {};
  std::string preset = {};
  std::string preset_hash = {};
  std::chrono::duration<double> wait_time = {};
  std::chrono::duration<double> work_time = {};
};

/// Writes results in the order of their events, whatever the order in which they come. Any thread may call any method.
///
/// If a write fails, the tables are cut back to the last whole event, and `Error` is thrown. After that, and after
/// `close` or `abandon`, every method does nothing.
class ResultTables {
 public:
  /// What to ask for, so that the tables are complete.
  static constexpr Products kProducts = {.hits = true, .rejected_tracks = true, .track_details = true};

  explicit ResultTables(std::filesystem::path folder);

  /// `event` is the first column of every table. Call this before that event is added, or its place stands for both.
  void set_name(std::uint64_t place, std::uint64_t event, const EventName& name);

  /// `place` is the event's place in the input, from 1. A result that comes early is kept until those before it have
  /// come.
  void add(std::uint64_t place, const Result& result, const Provenance& provenance = {});

  /// Writes what is still kept, even if earlier events never came, and declares the tables complete.
  void close();

  /// Ends the tables as incomplete. Each event up to the place `last_sent` gets a row, as `failed` if its result has
  /// not come.
  void abandon(std::string_view cause, std::uint64_t last_sent = 0);

 private:
  static constexpr std::array kTableNames = {"events.csv", kHitTableName, "tracks.csv", "vertices.csv",
                                             "provenance.csv"};
  /// The text for each table.
  using Rows = std::array<std::string, kTableNames.size()>;
  struct Kept {
    Result result;
    Provenance provenance = {};
  };

  // These need the mutex.
  void write(std::uint64_t place, const Result& result, const Provenance& provenance);
  void append_whole(const Rows& rows);
  void end_as_incomplete(std::string_view cause);

  const std::filesystem::path folder_;
  std::mutex mutex_;
  std::vector<OutputFile> files_;  ///< in the order of `Rows`; none once the tables have ended
  std::array<std::uintmax_t, kTableNames.size()> whole_bytes_ = {};  ///< of each file, up to the last whole event
  std::uint64_t next_place_ = 1;
  std::map<std::uint64_t, Kept> early_;  ///< by place
  std::map<std::uint64_t, std::pair<std::uint64_t, EventName>>
      names_;  ///< by place, from `set_name` until the event is written
};

}  // namespace pixeltrack
