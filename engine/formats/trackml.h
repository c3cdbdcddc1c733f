// Reads the files of the TrackML challenge (Amrouche et al., arXiv:1904.06778) as a detector and its events of hits.
// Only the pixel volumes are kept, and millimetres become centimetres. The truth is never opened. See docs/trackml.md.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <vector>

#include "engine/conditions/conditions.h"
#include "engine/formats/csv_reader.h"
#include "engine/formats/owned_event.h"

namespace pixeltrack {

inline constexpr const char* kTrackmlName = "trackml";

/// The folder's detectors.csv or detectors.csv.gz, if it has either.
std::optional<std::filesystem::path> find_trackml_detectors(const std::filesystem::path& folder);
/// Likewise, but it throws `Error` if the folder has neither.
std::filesystem::path needed_trackml_detectors(const std::filesystem::path& folder);

/// The modules of a detectors.csv. Ours are numbered layer by layer, and within a layer by TrackML's `module_id`.
class TrackmlDetector {
 public:
  /// What TrackML calls a module.
  struct Address {
    std::uint32_t volume = 0;
    std::uint32_t layer = 0;
    std::uint32_t module = 0;

    auto operator<=>(const Address&) const = default;  // NOLINT(modernize-use-nullptr): it misreads the 0 of <=>
  };

  /// Throws `Error` with the file, the line and the cause.
  explicit TrackmlDetector(const std::filesystem::path& folder, const ReadObserver& observer = nullptr,
                           const Warn& warn = nullptr);

  const Conditions& conditions() const { return conditions_; }

  /// Our number for the module in the current row of `hits`, or nothing if it is in the strips. Throws `Error` if
  /// there is no such module.
  std::optional<std::uint32_t> find(const Address& address, const CsvReader& hits) const;

 private:
  std::filesystem::path file_;
  Conditions conditions_;
  std::map<Address, std::optional<std::uint32_t>> numbers_;
};

/// Reads the events of a folder one at a time, in the order of their numbers. Every method throws `Error`.
class TrackmlReader {
 public:
  /// detectors.csv is taken from `detector_folder` if that has one, and else from `folder`.
  TrackmlReader(const std::filesystem::path& folder, const std::filesystem::path& detector_folder, Warn warn = nullptr);

  std::size_t event_count() const { return hit_files_.size(); }

  /// Replaces `event` with the next event, whose hits are sorted by `hit_id`, or returns false after the last.
  bool read(OwnedEvent& event);

 private:
  Warn warn_;
  std::vector<std::pair<std::uint64_t, std::filesystem::path>> hit_files_;  ///< with their events' numbers
  TrackmlDetector detector_;
  std::size_t next_ = 0;
  bool warned_of_cells_ = false;
};

/// Throws `Error` if writing `file` would replace one of the challenge's own files.
void expect_no_trackml_input(const std::filesystem::path& file);

}  // namespace pixeltrack
