#include "engine/io/result_tables.h"

#include <fmt/format.h>

#include <iterator>
#include <span>
#include <string>

#include "engine/model/results.h"

// Floats are written with the fewest digits that read back to the same bits.
namespace pixeltrack {
namespace {

std::string event_row(std::uint64_t event, const Result& result) {
  const Counts& c = result.counts;
  return fmt::format("{},{},{},{},{},{},{},{},{}\n", event, c.modules, c.words, c.hits, c.ntuplets, c.tracks,
                     c.vertices, name(result.status), c.errors);
}

std::string hit_rows(std::uint64_t event, std::span<const Hit> hits) {
  std::string text;
  for (std::size_t i = 0; i < hits.size(); ++i) {
    const Hit& h = hits[i];
    fmt::format_to(std::back_inserter(text), "{},{},{},{},{},{},{},{},{},{},{},{},{},{}\n", event, i, h.module,
                   h.x_local, h.y_local, h.var_x, h.var_y, h.x, h.y, h.z, h.iphi, h.charge, h.size_x, h.size_y);
  }
  return text;
}

std::string track_rows(std::uint64_t event, std::span<const Track> tracks) {
  std::string text;
  const auto out = std::back_inserter(text);
  for (const Track& t : tracks) {
    fmt::format_to(out, "{},{},{},", event, fmt::join(std::span(t.hits).first(t.hit_count), " "), name(t.quality));
    if (t.fitted) {
      fmt::format_to(out, "{},{},{},{},{},{},{},{},{},{},{},{},", t.charge(), t.pt(), t.eta(), t.phi, t.tip, t.zip,
                     t.chi2, t.variance(0), t.variance(1), t.variance(2), t.variance(3), t.variance(4));
    } else {
      text += ",,,,,,,,,,,,";
    }
    fmt::format_to(out, "{}\n", t.vertex);
  }
  return text;
}

std::string vertex_rows(std::uint64_t event, std::span<const Vertex> vertices) {
  std::string text;
  for (std::size_t i = 0; i < vertices.size(); ++i) {
    const Vertex& v = vertices[i];
    fmt::format_to(std::back_inserter(text), "{},{},{},{},{},{},{}\n", event, i, v.z, v.weight, v.chi2, v.ndof, v.pt2);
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
