// The folder of a saved event: raw.bin, event.toml, settings.toml and perhaps hits.bin and classifier.toml
// (docs/formats.md).
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "engine/model/owned_hits.h"
#include "engine/model/settings.h"
#include "engine/system/binary_file.h"
#include "pixeltrack/event.h"

namespace pixeltrack {

inline constexpr const char* kSavedEventFile = "event.toml";
inline constexpr const char* kSavedSettingsFile = "settings.toml";
inline constexpr const char* kSavedHitsFile = "hits.bin";
inline constexpr const char* kSavedWeightsFile = "classifier.toml";

/// What event.toml holds.
struct SavedEvent {
  RunTime time;
  std::optional<BeamSpot> beam_spot;
  Products products;
  // These four are for people, and a replay does not use them.
  std::string event;
  std::string preset;
  std::string status;
  std::string message;

  bool has_hits = false;  ///< whether the folder has a hits.bin
  std::vector<Region> regions = {};
};

std::string format_saved_event(SavedEvent saved);
/// Throws `Error`.
SavedEvent read_saved_event(const std::filesystem::path& folder);

/// hits.bin keeps hits exactly as a request had them. A CSV file could not, if their columns are of unequal lengths.
void write_saved_hits(OutputFile& file, const HitInput& hits);
std::size_t saved_hits_bytes(const HitInput& hits);
/// Throws `Error`.
OwnedHits read_saved_hits(const std::filesystem::path& folder);

}  // namespace pixeltrack
