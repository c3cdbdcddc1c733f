#include "engine/formats/result_tables.h"

#include <fmt/compile.h>

#include <array>
#include <fstream>
#include <span>
#include <string>
#include <type_traits>
#include <utility>

#include "engine/model/results.h"
#include "pixeltrack/error.h"

// Floats are written with the fewest digits that read back to the same bits.
namespace pixeltrack {
namespace {

constexpr std::array kTableNames = {"events.csv", "hits.csv", "tracks.csv", "vertices.csv"};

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

ResultTables::ResultTables(std::filesystem::path folder) : folder_(std::move(folder)) {
  OutputFile note(folder_ / kIncompleteFileName);
  note.write_text("The tables in this folder are incomplete. They hold only the events that events.csv lists.\n");
  note.close();
  for (const char* name : kTableNames) files_.emplace_back(folder_ / name);
  append_whole({"event,modules,words,hits,ntuplets,tracks,vertices,status,errors\n",
                "event,hit,module,x_local,y_local,var_x,var_y,x,y,z,iphi,charge,size_x,size_y\n",
                "event,hits,quality,charge,pt,eta,phi,tip,zip,chi2,var_phi,var_tip,var_qpt,var_cot,var_zip,vertex\n",
                "event,vertex,z,weight,chi2,ndof,pt2\n"});
}

void ResultTables::add(std::uint64_t event, const Result& result) {
  const std::lock_guard lock(mutex_);
  if (files_.empty()) return;
  if (event != next_event_) {
    early_.emplace(event, result);
    return;
  }
  write(event, result);
  while (const auto kept = early_.extract(next_event_)) write(kept.key(), kept.mapped());
}

void ResultTables::close() {
  const std::lock_guard lock(mutex_);
  if (files_.empty()) return;
  for (const auto& [event, result] : early_) write(event, result);
  for (OutputFile& file : std::exchange(files_, {})) file.close();
  std::filesystem::remove(folder_ / kIncompleteFileName);
}

void ResultTables::abandon(std::string_view cause, std::uint64_t last_sent) {
  const std::lock_guard lock(mutex_);
  if (files_.empty()) return;
  Result failed;
  failed.status = Status::kFailed;
  while (next_event_ <= last_sent) {
    const auto kept = early_.extract(next_event_);
    write(next_event_, kept ? kept.mapped() : failed);
  }
  end_as_incomplete(cause);
}

void ResultTables::write(std::uint64_t event, const Result& result) {
  append_whole({event_row(event, result), hit_rows(event, result.hits), track_rows(event, result.tracks),
                vertex_rows(event, result.vertices)});
  next_event_ = event + 1;
}

void ResultTables::append_whole(const Rows& rows) {
  try {
    // events.csv comes last, so that even after a SIGKILL it lists only events whose rows are all there.
    for (std::size_t i = rows.size(); i-- > 0;) {
      files_[i].write_text(rows[i]);
      files_[i].flush();
    }
  } catch (const Error& error) {
    end_as_incomplete(error.what());
    throw;
  }
  for (std::size_t i = 0; i < rows.size(); ++i) whole_bytes_[i] += rows[i].size();
}

/// Trouble here is not reported: the caller has an earlier cause to tell, and the note is in place already.
void ResultTables::end_as_incomplete(std::string_view cause) {
  files_.clear();
  std::error_code ignored;
  for (std::size_t i = 0; i < kTableNames.size(); ++i) {
    std::filesystem::resize_file(folder_ / kTableNames[i], whole_bytes_[i], ignored);
  }
  std::ofstream(folder_ / kIncompleteFileName, std::ios::app) << "Cause: " << cause << '\n';
}

}  // namespace pixeltrack
