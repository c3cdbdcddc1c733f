#include "engine/formats/saved_event.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <vector>

#include "engine/settings/settings_file.h"
#include "pixeltrack/error.h"

namespace pixeltrack {
namespace {

constexpr std::uint32_t kSavedHitsVersion = 1;

/// Those fields of a `SavedEvent` that need another type in a TOML file.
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
          {"products.rejected_tracks", &saved.products.rejected_tracks},
          {"products.long_tracks", &saved.products.long_tracks},
          {"has_hits", &saved.has_hits}};
}

}  // namespace

std::string format_saved_event(SavedEvent saved) {
  // The message may quote a client, whose bytes need not be UTF-8.
  std::replace_if(
      saved.message.begin(), saved.message.end(), [](char c) { return c < ' ' || c > '~'; }, '?');
  FileFields fields = {saved.time.run, saved.time.lumisection};
  if (saved.beam_spot)
    fields.beam_spot = fmt::format("{},{},{}", saved.beam_spot->x, saved.beam_spot->y, saved.beam_spot->z);
  std::vector<SettingKey> keys = event_keys(saved, fields);
  // Release 0.1 refuses these keys. So it replays raw data, and does not take an event of hits for an empty event.
  std::erase_if(keys, [](const SettingKey& key) {
    return (key.name == "has_hits" || key.name == "products.long_tracks") && !*std::get<bool*>(key.value);
  });
  return "# To reconstruct it again: pixeltrack-standalone --replay THIS_FOLDER\n" + format_keys(keys);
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

void write_saved_hits(OutputFile& file, const HitInput& hits) {
  file.write(kSavedHitsVersion);
  file.write<std::uint32_t>(hits.from_beam_spot ? 1 : 0);
  columns::for_each(columns::kHitInput, [&](const auto& column) {
    file.write(static_cast<std::uint32_t>(column.value(hits).size()));
    file.write_array(column.value(hits));
  });
}

std::size_t saved_hits_bytes(const HitInput& hits) {
  constexpr std::size_t kColumns = std::tuple_size_v<decltype(columns::kHitInput)>;
  static_assert(kColumns == 7, "another column needs another version of hits.bin");
  return (2 + kColumns) * sizeof(std::uint32_t) + bytes_of_columns(hits);
}

OwnedHits read_saved_hits(const std::filesystem::path& folder) {
  InputFile file(folder / kSavedHitsFile);
  if (const auto version = file.read<std::uint32_t>("the version"); version != kSavedHitsVersion) {
    file.fail(fmt::format("it has version {}, but this release reads only version {}.", version, kSavedHitsVersion));
  }
  OwnedHits hits = {.from_beam_spot = file.read<std::uint32_t>("the header") != 0};
  columns::for_each(columns::kHitInput, [&](const auto& column) {
    const std::string what = fmt::format("the column `{}`", column.name);
    file.read_into(column.value(hits), file.read<std::uint32_t>(what), what);
  });
  file.expect_end();
  return hits;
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
