#include "engine/formats/saved_event.h"

#include <fmt/format.h>

#include <algorithm>
#include <sstream>

#include "engine/settings/event_options.h"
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
  std::string regions = {};  ///< with spaces between them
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
          {"products.least_grade", &saved.products.least_grade},
          {"products.track_details", &saved.products.track_details},
          {"products.track_hits", &saved.products.track_hits},
          {"products.vertex_positions", &saved.products.vertex_positions},
          {"products.stop_after_hits", &saved.products.stop_after_hits},
          {"regions", &fields.regions},
          {"has_hits", &saved.has_hits}};
}

/// Release 0.1 knows this many of the first keys.
constexpr std::size_t kKeysOfFirstRelease = 10;

}  // namespace

std::string format_saved_event(SavedEvent saved) {
  // The message may quote a client, whose bytes need not be UTF-8.
  std::replace_if(
      saved.message.begin(), saved.message.end(), [](char c) { return c < ' ' || c > '~'; }, '?');
  FileFields fields = {saved.time.run, saved.time.lumisection};
  if (saved.beam_spot) fields.beam_spot = format_beam_spot(*saved.beam_spot);
  for (const Region& region : saved.regions)
    fields.regions += (fields.regions.empty() ? "" : " ") + format_region(region);
  SavedEvent plain;
  FileFields no_fields;
  const std::vector<SettingKey> keys = event_keys(saved, fields);
  const std::vector<SettingKey> defaults = event_keys(plain, no_fields);
  std::string text = "# To reconstruct it again: pixeltrack-standalone --replay THIS_FOLDER\n";
  // Release 0.1 refuses the later keys, which are left out at their defaults. So it replays just what it understands.
  for (std::size_t i = 0; i < keys.size(); ++i) {
    const std::string line = format_keys({&keys[i], 1});
    if (i < kKeysOfFirstRelease || line != format_keys({&defaults[i], 1})) text += line;
  }
  return text;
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
  std::istringstream regions(fields.regions);
  for (std::string word; regions >> word;) {
    const std::optional<Region> region = parse_region(word);
    if (!region) throw Error(fmt::format("{}: each of `regions` must be {}.", file.string(), kRegionForm));
    saved.regions.push_back(*region);
  }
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

}  // namespace pixeltrack
