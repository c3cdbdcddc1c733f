#include "engine/formats/result_tables.h"

#include <fmt/compile.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <fstream>
#include <span>
#include <string>
#include <type_traits>
#include <utility>

#include "engine/model/columns.h"
#include "engine/model/results.h"
#include "pixeltrack/error.h"

// Floats are written with the fewest digits that read back to the same bits.
namespace pixeltrack {
namespace {

/// No number and no name of an enumeration's value is longer, with its separator.
constexpr std::size_t kMostLettersInACell = 32;

template <class Value>
char* format_cell(char* out, Value value) {
  if constexpr (std::is_enum_v<Value>) {
    return std::ranges::copy(name(value), out).out;
  } else {
    static_assert(std::is_arithmetic_v<Value>, "a column with several entries for each row needs a rule of its own");
    return fmt::format_to(out, FMT_COMPILE("{}"), value);
  }
}

/// Appends each value and a separator after it. This takes half the time of one format string.
template <char kSeparator = ',', class... Values>
void append(std::string& text, Values... values) {
  if constexpr (sizeof...(Values) > 0) {
    std::array<char, kMostLettersInACell * sizeof...(Values)> letters;
    char* next = letters.data();
    ((next = format_cell(next, values), *next++ = kSeparator), ...);
    text.append(letters.data(), next);
  }
}

/// Appends the row's entry in each column of `list`, and turns the last separator into the end of the line.
template <class Columns, class Row>
void finish_row(std::string& text, const Columns& list, const Row& row) {
  std::apply([&](const auto&... column) { append(text, column.value(row)...); }, list);
  text.back() = '\n';
}

template <class Columns>
std::string header(std::string first_names, const Columns& list) {
  columns::for_each(list, [&](const auto& column) { first_names.append(",").append(column.name); });
  return first_names + '\n';
}

/// For hits and vertices, whose rows are the event's number, the row's number in the event, and the table's columns.
template <class Table, class Row>
std::string numbered_rows(std::uint64_t event, const Table& table, const std::vector<Row>& rows) {
  std::string text;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    append(text, event, i);
    finish_row(text, table.all(), rows[i]);
  }
  return text;
}

// events.csv and tracks.csv begin with columns of their own choice and order, in place of their tables' fixed columns.

constexpr const char* kFirstEventColumns = "event,modules,words,hits,ntuplets,tracks,vertices,status,errors";

std::string event_header() {
  std::string text = header(kFirstEventColumns, columns::kCounts.added);
  text.back() = ',';
  return text + "run,lumisection,number\n";
}

std::string event_row(std::uint64_t event, const EventName& name, const Result& result) {
  const Counts& c = result.counts;
  std::string text;
  append(text, event, c.modules, c.words, c.hits, c.ntuplets, c.tracks, c.vertices, result.status, c.errors);
  columns::for_each(columns::kCounts.added, [&](const auto& column) { append(text, column.value(c)); });
  return text + fmt::format("{},{},{}\n", name.time.run, name.time.lumisection, name.number);
}

constexpr const char* kProvenanceHeader =
    "event,version,conditions,conditions_hash,preset,preset_hash,wait_us,work_us\n";

/// A server's names have only the characters of `check_name`. Any other could end a cell or start a formula.
std::string as_cell(std::string name) {
  for (char& letter : name) {
    const bool is_inner_mark = &letter != name.data() && (letter == '-' || letter == '.' || letter == '_');
    if (!is_inner_mark && std::isalnum(static_cast<unsigned char>(letter)) == 0) letter = '?';
  }
  return name;
}

std::string provenance_row(std::uint64_t event, const Provenance& of) {
  return fmt::format("{},{},{},{},{},{},{:.0f},{:.0f}\n", event, as_cell(of.version), as_cell(of.conditions),
                     as_cell(of.conditions_hash), as_cell(of.preset), as_cell(of.preset_hash),
                     1e6 * of.wait_time.count(), 1e6 * of.work_time.count());
}

constexpr const char* kFirstTrackColumns =
    "event,hits,quality,charge,pt,eta,phi,tip,zip,chi2,var_phi,var_tip,var_qpt,var_cot,var_zip,vertex";

std::string track_rows(std::uint64_t event, const Result& result) {
  std::string text;
  for (const Track& t : result.tracks) {
    append(text, event);
    for (const std::uint32_t hit : result.hits_of(t)) append<' '>(text, hit);
    if (t.hit_count > 0) text.pop_back();
    text += ',';
    if (t.fitted) {
      append(text, t.quality, t.charge(), t.pt(), t.eta(), t.phi, t.tip, t.zip, t.chi2, t.variance(0), t.variance(1),
             t.variance(2), t.variance(3), t.variance(4));
    } else {
      append(text, t.quality);
      text += ",,,,,,,,,,,,";
    }
    append(text, t.vertex);
    finish_row(text, columns::kTracks.added, t);
  }
  return text;
}

}  // namespace

ResultTables::ResultTables(std::filesystem::path folder) : folder_(std::move(folder)) {
  OutputFile note(folder_ / kIncompleteFileName);
  note.write_text("The tables in this folder are incomplete. They hold only the events that events.csv lists.\n");
  note.close();
  for (const char* name : kTableNames) files_.emplace_back(folder_ / name);
  append_whole({event_header(), header("event,hit", columns::kHits.all()),
                header(kFirstTrackColumns, columns::kTracks.added), header("event,vertex", columns::kVertices.all()),
                kProvenanceHeader});
}

void ResultTables::set_name(std::uint64_t place, std::uint64_t event, const EventName& name) {
  const std::lock_guard lock(mutex_);
  if (!files_.empty()) names_[place] = {event, name};
}

void ResultTables::add(std::uint64_t place, const Result& result, const Provenance& provenance) {
  const std::lock_guard lock(mutex_);
  if (files_.empty()) return;
  if (place != next_place_) {
    early_.emplace(place, Kept{result, provenance});
    return;
  }
  write(place, result, provenance);
  while (const auto kept = early_.extract(next_place_))
    write(kept.key(), kept.mapped().result, kept.mapped().provenance);
}

void ResultTables::close() {
  const std::lock_guard lock(mutex_);
  if (files_.empty()) return;
  for (const auto& [place, kept] : early_) write(place, kept.result, kept.provenance);
  for (OutputFile& file : std::exchange(files_, {})) file.close();
  std::filesystem::remove(folder_ / kIncompleteFileName);
}

void ResultTables::abandon(std::string_view cause, std::uint64_t last_sent) {
  const std::lock_guard lock(mutex_);
  if (files_.empty()) return;
  Kept failed = {};
  failed.result.status = Status::kFailed;
  while (next_place_ <= last_sent) {
    const auto kept = early_.extract(next_place_);
    const Kept& event = kept ? kept.mapped() : failed;
    write(next_place_, event.result, event.provenance);
  }
  end_as_incomplete(cause);
}

void ResultTables::write(std::uint64_t place, const Result& result, const Provenance& provenance) {
  const auto named = names_.extract(place);
  const auto [event, name] = named ? named.mapped() : std::pair(place, EventName{.number = place});
  append_whole({event_row(event, name, result), numbered_rows(event, columns::kHits, result.hits),
                track_rows(event, result), numbered_rows(event, columns::kVertices, result.vertices),
                provenance_row(event, provenance)});
  next_place_ = place + 1;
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
