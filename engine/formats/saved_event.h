// The folder of a saved event: raw.bin, event.toml and settings.toml (docs/formats.md).
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "engine/model/settings.h"
#include "pixeltrack/event.h"

namespace pixeltrack {

inline constexpr const char* kSavedEventFile = "event.toml";
inline constexpr const char* kSavedSettingsFile = "settings.toml";

/// What event.toml holds.
struct SavedEvent {
  RunTime time;
  std::optional<BeamSpot> beam_spot;
  Products products;
  // For people.
  std::string event;
  std::string preset;
  std::string status;
  std::string message;
};

std::string format_saved_event(SavedEvent saved);
/// Throws `Error`.
SavedEvent read_saved_event(const std::filesystem::path& folder);

/// From "X,Y,Z". Values that are not finite are read too, as a request may have had them.
std::optional<BeamSpot> parse_beam_spot(std::string_view text);

}  // namespace pixeltrack
