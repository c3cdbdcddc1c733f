#include "engine/io/result_tables.h"

#include <fmt/compile.h>

#include <array>
#include <span>
#include <string>
#include <type_traits>

#include "engine/model/results.h"

// Floats are written with the fewest digits that read back to the same bits.
namespace pixeltrack {
namespace {

/// Appends the numbers with commas between them, and then `end`. This takes half the time of one format string.
template <class... Numbers>
void append(std::string& text, char end, Numbers... numbers) {
  static_assert((std::is_arithmetic_v<Numbers> && ...));
  constexpr std::size_t kMostLetters = 32;
  std::array<char, kMostLetters * sizeof...(Numbers)> letters;
  char* next = letters.data();
  ((next = fmt::format_to(next, FMT_COMPILE("{}"), numbers), *next++ = ','), ...);
  next[-1] = end;
  text.append(letters.data(), next);
}

std::string event_row(std::uint64_t event, const Result& result) {
  const Counts& c = result.counts;
  return fmt::format("{},{},{},{},{},{},{},{},{}\n", event, c.modules, c.words, c.hits, c.ntuplets, c.tracks,
                     c.vertices, name(result.status), c.errors);
}

std::string hit_rows(std::uint64_t event, std::span<const Hit> hits) {
  std::string text;
  for (std::size_t i = 0; i < hits.size(); ++i) {
    const Hit& h = hits[i];
    append(text, '\n', event, i, h.module, h.x_local, h.y_local, h.var_x, h.var_y, h.x, h.y, h.z, h.iphi, h.charge,
           h.size_x, h.size_y);
  }
  return text;
}

std::string track_rows(std::uint64_t event, std::span<const Track> tracks) {
  std::string text;
  for (const Track& t : tracks) {
    append(text, ',', event);
    for (int i = 0; i < t.hit_count; ++i) append(text, ' ', t.hits[i]);
    if (t.hit_count > 0) text.pop_back();
    text.append(",").append(name(t.quality)).append(",");
    if (t.fitted) {
      append(text, ',', t.charge(), t.pt(), t.eta(), t.phi, t.tip, t.zip, t.chi2, t.variance(0), t.variance(1),
             t.variance(2), t.variance(3), t.variance(4));
    } else {
      text += ",,,,,,,,,,,,";
    }
    append(text, '\n', t.vertex);
  }
  return text;
}

std::string vertex_rows(std::uint64_t event, std::span<const Vertex> vertices) {
  std::string text;
  for (std::size_t i = 0; i < vertices.size(); ++i) {
    const Vertex& v = vertices[i];
    append(text, '\n', event, i, v.z, v.weight, v.chi2, v.ndof, v.pt2);
  }
  return text;
}

}  // namespace

ResultTables::ResultTables(const std::filesystem::path& folder)
    : events_(folder / "events.csv"),
      hits_(folder / "hits.csv"),
      tracks_(folder / "tracks.csv"),
      vertices_(folder / "vertices.csv") {
  events_.write_text("event,modules,words,hits,ntuplets,tracks,vertices,status,errors\n");
  hits_.write_text("event,hit,module,x_local,y_local,var_x,var_y,x,y,z,iphi,charge,size_x,size_y\n");
  tracks_.write_text(
      "event,hits,quality,charge,pt,eta,phi,tip,zip,chi2,var_phi,var_tip,var_qpt,var_cot,var_zip,vertex\n");
  vertices_.write_text("event,vertex,z,weight,chi2,ndof,pt2\n");
}

void ResultTables::add(std::uint64_t event, const Result& result) {
  if (event != next_event_) {
    early_.emplace(event, result);
    return;
  }
  write(next_event_++, result);
  while (const auto kept = early_.extract(next_event_)) write(next_event_++, kept.mapped());
}

void ResultTables::close() {
  for (const auto& [event, result] : early_) write(event, result);
  early_.clear();
  for (OutputFile* file : {&events_, &hits_, &tracks_, &vertices_}) file->close();
}

void ResultTables::write(std::uint64_t event, const Result& result) {
  events_.write_text(event_row(event, result));
  hits_.write_text(hit_rows(event, result.hits));
  tracks_.write_text(track_rows(event, result.tracks));
  vertices_.write_text(vertex_rows(event, result.vertices));
}

}  // namespace pixeltrack
