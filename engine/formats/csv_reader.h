// Reads a CSV table row by row, also after pandas or a spreadsheet has saved it again. libcsv splits the text into
// cells. This class finds the header and the columns, and names the line of anything that is wrong.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "engine/system/binary_file.h"

namespace pixeltrack {

/// Is told of input that is usable, but doubtful.
using Warn = std::function<void(const std::string&)>;

/// Its memory does not grow with the file, which may be a pipe, and may be gzipped. Every method throws `Error`, which
/// names the file.
class CsvReader {
 public:
  struct Column {
    std::string_view name;  ///< in lower case
    bool needed = true;
  };

  /// Reads up to the header, which may have a title above it, and commas, semicolons or tabs between its names. The
  /// methods below know a column by its place in `columns`. The file's other columns are passed over.
  ///
  /// `warn` is told if the file may have been cut short within its last value. `observer` sees the unpacked text.
  CsvReader(std::filesystem::path path, std::vector<Column> columns, Warn warn = nullptr,
            const ReadObserver& observer = nullptr);
  CsvReader(CsvReader&&) noexcept;
  CsvReader& operator=(CsvReader&&) noexcept;
  ~CsvReader();

  bool has(std::size_t column) const { return places_[column] != kAbsent; }

  /// Moves to the next row that is not empty, or returns false at the end of the file.
  bool next_row();
  /// The current row's number in a column that the file has. `Number` is float, or an integer of 32 or 64 bits.
  template <class Number>
  Number number(std::size_t column) const;
  /// Like `number<float>`, but it refuses "nan" and "inf".
  float finite_number(std::size_t column) const;

  /// How much of the file lies before the end of the current row, roughly.
  std::uint64_t bytes_passed() const;
  /// The line of the current row, from 1.
  std::uint64_t line() const;

  [[noreturn]] void fail(std::string_view cause) const;
  [[noreturn]] void fail_at_row(std::string_view cause) const;

 private:
  struct Source;
  class Rows;
  static constexpr std::size_t kAbsent = SIZE_MAX;

  void find_header(const ReadObserver& observer);
  /// Where each of `columns_` stands in a row that may be the header.
  std::vector<std::size_t> places_in(const Rows& row) const;

  std::filesystem::path path_;
  std::vector<Column> columns_;
  Warn warn_;
  std::unique_ptr<Rows> rows_;
  std::vector<std::size_t> places_;  ///< of `columns_` among a row's cells
  std::size_t width_ = 0;            ///< the header's cells, up to its last name
};

}  // namespace pixeltrack
