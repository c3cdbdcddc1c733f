#include "engine/formats/saved_event.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <vector>

#include "engine/settings/settings_file.h"
#include "pixeltrack/error.h"

namespace pixeltrack {
namespace {

/// The fields of a `SavedEvent` whose types a file does not have.
struct FileFields {
  std::int64_t run = 0;
  std::int64_t lumisection = 0;
  std::string beam_spot = {};
};

std::vector<SettingKey> event_keys(SavedEvent& saved, FileFields& fields) {
  return {{"status", &saved.status},
          {"message", &saved.message},
          {"run", &fields.run, 0, UINT32_MAX},
          {"lumisection", &fields.lumisection, 0, UINT32_MAX},
          {"event", &saved.event},
          {"preset", &saved.preset},
          {"beam_spot", &fields.beam_spot},
          {"products.hits", &saved.products.hits},
          {"products.pixels", &saved.products.pixels},
          {"products.rejected_tracks", &saved.products.rejected_tracks}};
}

}  // namespace

std::string format_saved_event(SavedEvent saved) {
  // It may quote a client, whose bytes need not be UTF-8.
  std::replace_if(
      saved.message.begin(), saved.message.end(), [](char c) { return c < ' ' || c > '~'; }, '?');
  FileFields fields = {saved.time.run, saved.time.lumisection};
  if (saved.beam_spot)
    fields.beam_spot = fmt::format("{},{},{}", saved.beam_spot->x, saved.beam_spot->y, saved.beam_spot->z);
  return "# To reconstruct it again: pixeltrack-standalone --replay THIS_FOLDER\n" +
         format_keys(event_keys(saved, fields));
}

SavedEvent read_saved_event(const std::filesystem::path& folder) {
  const std::filesystem::path file = folder / kSavedEventFile;
  SavedEvent saved;
  FileFields fields;
  read_keys(file, event_keys(saved, fields));
  saved.time = {static_cast<std::uint32_t>(fields.run), static_cast<std::uint32_t>(fields.lumisection)};
  saved.beam_spot = parse_beam_spot(fields.beam_spot);
  if (!saved.beam_spot && !fields.beam_spot.empty())
    throw Error(file.string() + ": `beam_spot` must be \"X,Y,Z\", or empty.");
  return saved;
}

std::optional<BeamSpot> parse_beam_spot(std::string_view text) {
  BeamSpot spot;
  const char* next = text.data();
  const char* const end = next + text.size();
  for (float* const value : {&spot.x, &spot.y, &spot.z}) {
    if (value != &spot.x && (next == end || *next++ != ',')) return std::nullopt;
    const std::from_chars_result read = std::from_chars(next, end, *value);
    if (read.ec != std::errc()) return std::nullopt;
    next = read.ptr;
  }
  return next == end ? std::optional(spot) : std::nullopt;
}

}  // namespace pixeltrack
