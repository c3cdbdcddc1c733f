// The folder of a saved event: raw.bin, event.toml, settings.toml and perhaps hits.bin (docs/formats.md).
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "engine/model/owned_hits.h"
#include "engine/model/settings.h"
#include "engine/system/binary_file.h"
#include "pixeltrack/event.h"

namespace pixeltrack {

inline constexpr const char* kSavedEventFile = "event.toml";
inline constexpr const char* kSavedSettingsFile = "settings.toml";
inline constexpr const char* kSavedHitsFile = "hits.bin";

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
};

std::string format_saved_event(SavedEvent saved);
/// Throws `Error`.
SavedEvent read_saved_event(const std::filesystem::path& folder);

/// hits.bin keeps hits exactly as a request had them. A CSV file could not, if their columns are of unequal lengths.
void write_saved_hits(OutputFile& file, const HitInput& hits);
std::size_t saved_hits_bytes(const HitInput& hits);
/// Throws `Error`.
OwnedHits read_saved_hits(const std::filesystem::path& folder);

/// Parses "X,Y,Z". Values that are not finite are read too, as a request may have had them.
std::optional<BeamSpot> parse_beam_spot(std::string_view text);

}  // namespace pixeltrack
