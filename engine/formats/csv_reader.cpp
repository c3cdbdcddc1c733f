#include "engine/formats/csv_reader.h"

#include <csv.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>
#include <new>
#include <optional>
#include <system_error>
#include <type_traits>
#include <utility>

#include "engine/formats/gzip_file.h"
#include "pixeltrack/error.h"

namespace pixeltrack {
namespace {

/// The file is read in blocks of this size, and the header must lie within the first.
constexpr unsigned kCsvBlockBytes = 64 << 10;
/// A longer row means that a quote was left open, or that the file is no table.
constexpr std::size_t kMaxCsvRowBytes = 1 << 20;

bool is_name(std::string_view cell, std::string_view lower_case) {
  const auto lower = [](char letter) { return letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : +letter; };
  return std::ranges::equal(cell, lower_case, {}, lower);
}

/// A cell's text as an error may quote it: short, and harmless on a terminal.
std::string quoted_cell(std::string_view cell) {
  constexpr std::size_t kLongest = 40;
  std::string shown(cell.substr(0, kLongest));
  std::ranges::replace_if(
      shown, [](char letter) { return letter < ' ' || letter > '~'; }, '?');
  return fmt::format("`{}{}`", shown, cell.size() > kLongest ? "..." : "");
}

template <class Number>
std::optional<Number> parse_cell(std::string_view text) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  Number value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  const std::string_view rest = text.substr(end - text.data());
  if (rest.empty()) return error == std::errc() ? std::optional(value) : std::nullopt;
  if constexpr (std::is_integral_v<Number>) {
    // pandas and spreadsheets may write 12 as 12.0. Three zeros are refused, since 12,000 may mean thousands.
    const bool zeros_follow = (rest[0] == '.' || rest[0] == ',') && rest.size() != 4 &&
                              rest.find_first_not_of('0', 1) == std::string_view::npos;
    return error == std::errc() && zeros_follow ? std::optional(value) : std::nullopt;
  } else {
    // A comma is taken for a decimal comma. One that grouped thousands would have a decimal point after it, which
    // is refused.
    if (rest[0] != ',' || std::ranges::count(text, ',') > 1) return std::nullopt;
    std::string with_point(text);
    std::ranges::replace(with_point, ',', '.');
    return parse_cell<Number>(with_point);
  }
}

}  // namespace

/// A file's text, block by block. Its errors do not name the file.
struct CsvReader::Source {
  std::string read_block() {
    std::string block = file.read(kCsvBlockBytes);
    if (observer) observer(std::as_bytes(std::span(block)));
    return block;
  }

  GzipInput file;
  ReadObserver observer;
};

/// The rows of a text as libcsv splits them. libcsv pushes the cells of a whole block at us, so they are kept until
/// `next` has passed over them.
class CsvReader::Rows {
 public:
  /// The text is `head` and then, if there is a `source`, what is left of that.
  Rows(std::string head, std::optional<Source> source, char separator)
      : block_(std::move(head)), source_(std::move(source)) {
    csv_init(&parser_, CSV_REPALL_NL);
    csv_set_delim(&parser_, separator);
  }
  Rows(const Rows&) = delete;
  Rows& operator=(const Rows&) = delete;
  ~Rows() { csv_free(&parser_); }

  /// Moves to the next row with a cell that is not empty, or returns false. Its errors do not name the file.
  bool next() {
    while (next_row_ == rows_.size()) {
      if (ended_) return false;
      parse_block();
    }
    row_ = rows_[next_row_++];
    return true;
  }

  std::size_t size() const { return row_.end - row_.begin; }
  std::string_view operator[](std::size_t cell) const {
    const std::size_t index = row_.begin + cell;
    return std::string_view(text_).substr(cell_starts_[index], cell_starts_[index + 1] - cell_starts_[index]);
  }
  std::uint64_t line() const { return row_.line; }
  bool is_unterminated() const { return row_.unterminated; }
  std::uint64_t bytes_passed() const {
    const auto unpacked = static_cast<double>(bytes_parsed_ - (text_.size() - cell_starts_[row_.end]));
    return static_cast<std::uint64_t>(unpacked * (source_ ? source_->file.packing_ratio() : 1));
  }

 private:
  struct Row {
    std::size_t begin = 0;  ///< its cells, in `cell_starts_`
    std::size_t end = 0;
    std::uint64_t line = 0;
    bool unterminated = false;
  };

  void parse_block() {
    forget_finished_rows();
    if (text_.size() + cell_starts_.size() + csv_get_buffer_size(&parser_) > kMaxCsvRowBytes) {
      throw Error(fmt::format("the row on line {} is over 1 MiB long. Is a quote left open?", line_));
    }
    const auto on_cell = [](void* text, std::size_t size, void* self) {
      static_cast<Rows*>(self)->add_cell({static_cast<const char*>(text), size});
    };
    const auto on_row_end = [](int end, void* self) { static_cast<Rows*>(self)->end_row(end); };
    if (block_.empty() && source_) block_ = source_->read_block();
    ended_ = block_.empty();
    if (ended_) {
      csv_fini(&parser_, on_cell, on_row_end, this);
    } else if (csv_parse(&parser_, block_.data(), block_.size(), on_cell, on_row_end, this) != block_.size()) {
      throw std::bad_alloc();  // libcsv has no other reason to stop, as it is not in its strict mode
    }
    bytes_parsed_ += block_.size();
    block_.clear();
  }

  /// Keeps only the cells of the row that the last block ended in.
  void forget_finished_rows() {
    const std::size_t finished_bytes = cell_starts_[open_row_];
    text_.erase(0, finished_bytes);
    cell_starts_.erase(cell_starts_.begin(), cell_starts_.begin() + static_cast<std::ptrdiff_t>(open_row_));
    for (std::size_t& start : cell_starts_) start -= finished_bytes;
    rows_.clear();
    row_ = {.line = row_.line};
    open_row_ = next_row_ = 0;
  }

  void add_cell(std::string_view cell) {
    // libcsv leaves the spaces within quotes.
    cell.remove_prefix(std::min(cell.find_first_not_of(' '), cell.size()));
    text_ += cell.substr(0, cell.find_last_not_of(' ') + 1);
    cell_starts_.push_back(text_.size());
  }

  /// `end` is CR, LF, or -1 at the end of the file. The LF of a CR LF ends a row of its own, which has no cells.
  void end_row(int end) {
    const std::size_t cells_end = cell_starts_.size() - 1;
    if (text_.size() > cell_starts_[open_row_]) rows_.push_back({open_row_, cells_end, line_, end == -1});
    if (end != CSV_LF || last_end_ != CSV_CR || cells_end > open_row_) ++line_;
    last_end_ = end;
    open_row_ = cells_end;
  }

  csv_parser parser_ = {};
  std::string block_;
  std::optional<Source> source_;
  bool ended_ = false;
  std::uint64_t bytes_parsed_ = 0;

  std::string text_;                            ///< the cells one after another
  std::vector<std::size_t> cell_starts_ = {0};  ///< in `text_`, and then the end of the last cell
  std::vector<Row> rows_;
  std::size_t open_row_ = 0;  ///< the first cell of the row that has not ended yet
  std::uint64_t line_ = 1;    ///< of that row
  int last_end_ = 0;

  std::size_t next_row_ = 0;
  Row row_;
};

CsvReader::CsvReader(std::filesystem::path path, std::vector<Column> columns, Warn warn, const ReadObserver& observer)
    : path_(std::move(path)), columns_(std::move(columns)), warn_(std::move(warn)) {
  try {
    find_header(observer);
  } catch (const Error& error) {
    fail(error.what());
  }
}

CsvReader::CsvReader(CsvReader&&) noexcept = default;
CsvReader& CsvReader::operator=(CsvReader&&) noexcept = default;
CsvReader::~CsvReader() = default;

/// The header is the row, under any of the separators, that has most of the columns' names.
void CsvReader::find_header(const ReadObserver& observer) {
  Source source = {GzipInput(path_), observer};
  std::string head = source.read_block();
  constexpr std::string_view kByteOrderMark = "\xEF\xBB\xBF";
  if (head.starts_with(kByteOrderMark)) head.erase(0, kByteOrderMark.size());
  if (head.find('\0') != std::string::npos) throw Error("it is not text in UTF-8. Save it as CSV in that encoding.");

  const auto absent = [](const std::vector<std::size_t>& places) { return std::ranges::count(places, kAbsent); };
  places_.assign(columns_.size(), kAbsent);
  char separator = ',';
  std::uint64_t header_line = 0;
  for (const char candidate : {',', ';', '\t'}) {
    for (Rows rows(head, std::nullopt, candidate); rows.next();) {
      std::vector<std::size_t> places = places_in(rows);
      if (absent(places) >= absent(places_)) continue;
      places_ = std::move(places);
      separator = candidate;
      header_line = rows.line();
    }
  }

  std::vector<std::string_view> missing;
  for (std::size_t i = 0; i < columns_.size(); ++i) {
    if (columns_[i].needed && !has(i)) missing.push_back(columns_[i].name);
  }
  if (header_line == 0) {
    throw Error(fmt::format("it has no header with the columns {}, separated by commas, semicolons or tabs.",
                            fmt::join(missing, ", ")));
  }
  if (!missing.empty()) {
    throw Error(fmt::format("the header on line {} lacks these columns: {}.", header_line, fmt::join(missing, ", ")));
  }

  rows_ = std::make_unique<Rows>(std::move(head), std::move(source), separator);
  while (rows_->next() && rows_->line() < header_line) {
  }
  for (std::size_t cell = 0; cell < rows_->size(); ++cell) {
    if (!(*rows_)[cell].empty()) width_ = cell + 1;
    for (std::size_t i = 0; i < columns_.size(); ++i) {
      if (cell == places_[i] || !is_name((*rows_)[cell], columns_[i].name)) continue;
      throw Error(fmt::format("the header on line {} has the column `{}` twice.", header_line, columns_[i].name));
    }
  }
}

std::vector<std::size_t> CsvReader::places_in(const Rows& row) const {
  std::vector<std::size_t> places(columns_.size(), kAbsent);
  for (std::size_t cell = 0; cell < row.size(); ++cell) {
    for (std::size_t i = 0; i < columns_.size(); ++i) {
      if (is_name(row[cell], columns_[i].name)) places[i] = cell;
    }
  }
  return places;
}

bool CsvReader::next_row() {
  try {
    if (!rows_->next()) return false;
  } catch (const Error& error) {
    fail(error.what());
  }
  std::size_t cells = rows_->size();
  while (cells > width_ && (*rows_)[cells - 1].empty()) --cells;
  if (cells != width_) {
    const bool cut = cells < width_ && rows_->is_unterminated();
    fail_at_row(fmt::format("the row has {} cells, but the header has {}.{}", cells, width_,
                            cut ? " The file is cut short." : ""));
  }
  if (rows_->is_unterminated() && warn_) {
    warn_(fmt::format("{} does not end with a line break, so it may be cut short.", path_.string()));
  }
  return true;
}

template <class Number>
Number CsvReader::number(std::size_t column) const {
  const std::string_view cell = (*rows_)[places_[column]];
  if (const std::optional<Number> value = parse_cell<Number>(cell)) return *value;
  const std::string expected = std::is_integral_v<Number>
                                   ? fmt::format("a whole number from {} to {}", std::numeric_limits<Number>::min(),
                                                 std::numeric_limits<Number>::max())
                                   : "a number that fits a 32-bit float";
  fail_at_row(fmt::format("`{}` is {}, but must be {}.{}", columns_[column].name,
                          cell.empty() ? "empty" : quoted_cell(cell), expected,
                          rows_->is_unterminated() ? " The file may be cut short." : ""));
}

template float CsvReader::number(std::size_t) const;
template std::int32_t CsvReader::number(std::size_t) const;
template std::uint32_t CsvReader::number(std::size_t) const;
template std::uint64_t CsvReader::number(std::size_t) const;

float CsvReader::finite_number(std::size_t column) const {
  const auto value = number<float>(column);
  if (!std::isfinite(value)) fail_at_row(fmt::format("`{}` is {}, but must be finite.", columns_[column].name, value));
  return value;
}

std::uint64_t CsvReader::bytes_passed() const {
  return rows_->bytes_passed();
}

std::uint64_t CsvReader::line() const {
  return rows_->line();
}

void CsvReader::fail(std::string_view cause) const {
  throw Error(fmt::format("{}: {}", path_.string(), cause));
}

void CsvReader::fail_at_row(std::string_view cause) const {
  fail(fmt::format("line {}: {}", rows_->line(), cause));
}

}  // namespace pixeltrack
