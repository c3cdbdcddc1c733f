// Turns the rows of a result's table into the packed columns of its protobuf message, and back. engine/model/columns.h
// says which columns there are. Each direction is one pass between the rows and the message's bytes, where they are to
// be sent from or have arrived.
#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstring>
#include <span>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "engine/model/cold_memory.h"
#include "engine/model/columns.h"
#include "engine/model/results.h"
#include "engine/model/track_columns.h"
#include "pixeltrack/error.h"
#include "proto/wire.h"

namespace pixeltrack {

/// Names a column in an error, as "Table.column".
struct ColumnName {
  std::string_view table;
  std::string_view column;
};

inline void expect_length(ColumnName name, std::size_t length, std::size_t expected) {
  if (length == expected) return;
  throw Error(fmt::format("{}.{} has {} entries where {} belong", name.table, name.column, length, expected));
}

/// This stands apart from `from_wire`, so that the compiler inlines that function into the loops over rows.
[[noreturn]] inline void fail_as_out_of_range(const ColumnName& name, std::int64_t wire) {
  throw Error(fmt::format("{}.{} holds {}, which is out of range", name.table, name.column, wire));
}

/// Throws `Error` if `Value` is too narrow for the number.
template <class Value, class Wire>
Value from_wire(Wire wire, const ColumnName& name) {
  if constexpr (std::is_same_v<Value, Wire>) {
    return wire;
  } else {
    const auto value = static_cast<Value>(std::is_enum_v<Value> ? wire - 1 : wire);
    if (to_wire<Wire>(value) != wire) fail_as_out_of_range(name, wire);
    return value;
  }
}

/// The type of the numbers in a column of this wire type.
template <class Wire>
constexpr auto number_of() {
  if constexpr (std::is_arithmetic_v<Wire>) {
    return Wire();
  } else if constexpr (std::is_same_v<Wire, columns::HitList>) {
    return std::uint32_t();
  } else {
    return typename Wire::value_type();
  }
}

template <class Column>
inline constexpr std::size_t kNumberBytes = sizeof(number_of<columns::WireOf<Column>>());
template <class Column>
inline constexpr bool kIsHitList = std::is_same_v<columns::WireOf<Column>, columns::HitList>;
template <class Table>
inline constexpr std::size_t kColumnCount = std::tuple_size_v<decltype(std::declval<Table>().all())>;

/// Calls `visit(column, place)` with those columns of a table that messages hold. `place` is the column's index in
/// `table.all()`.
template <class Table, class Visit>
constexpr void for_each_stored(const Table& table, Visit visit) {
  std::size_t place = 0;
  const auto step = [&](const auto& column) {
    if constexpr (columns::kIsStored<decltype(column)>) visit(column, place);
    ++place;
  };
  columns::for_each(table.fixed, step);
  columns::for_each(table.added, step);
}

/// A message may leave out the added columns, whose members then keep their defaults.
template <class Table>
constexpr bool is_added(std::size_t place) {
  return place >= std::tuple_size_v<decltype(Table::fixed)>;
}

/// The most bytes that a row's entry takes in a column, if the row is no long track.
template <class Column>
constexpr std::size_t most_entry_bytes() {
  return kIsHitList<Column> ? sizeof(Track::hits) : sizeof(columns::WireOf<Column>);
}

/// The most bytes that one row of the table takes in a message, if it is no long track.
template <class Table>
constexpr std::size_t most_row_bytes(const Table& table) {
  std::size_t bytes = 0;
  for_each_stored(table,
                  [&](const auto& column, std::size_t /*place*/) { bytes += most_entry_bytes<decltype(column)>(); });
  return bytes;
}

/// A block of rows stays in the first-level cache while one column after another is copied to it or from it.
inline constexpr std::size_t kBlockRows = 16;

/// A message's bytes are not in the cache. So this asks for a column's entries of a later block than the one at
/// `entries`. Small blocks spread those requests out, and the processor then copies while it waits for them.
template <class Column>
[[gnu::always_inline]] inline void prefetch_later_block(const std::byte* entries) {
  constexpr std::size_t kBlocksAhead = 6;
  constexpr std::size_t kBlockBytes = kBlockRows * most_entry_bytes<Column>();
  for (std::size_t i = 0; i < kBlockBytes; i += kCacheLineBytes) prefetch_at(entries, kBlocksAhead * kBlockBytes + i);
}

/// Writes one table of a result as the field `number` of a reply.
template <class Table, class Row>
class TableWriter {
 public:
  TableWriter(const Table& table, int number, std::span<const Row> rows, const Result& result)
      : table_(table), number_(number), rows_(rows), result_(result) {
    if (rows.empty()) return;
    for_each_stored(table, [&](const auto& column, std::size_t place) {
      if constexpr (kIsHitList<decltype(column)>) {
        column_bytes_[place] = hit_bytes(column, rows);
      } else {
        static constexpr Row kDefaults = {};
        const auto has_default = [&](const Row& row) { return column.value(row) == column.value(kDefaults); };
        if (is_added<Table>(place) && std::ranges::all_of(rows, has_default)) return;
        column_bytes_[place] = rows.size() * sizeof(columns::WireOf<decltype(column)>);
      }
      content_ += field_bytes(column.number, column_bytes_[place]);
    });
  }

  std::size_t size() const { return field_bytes(number_, content_); }

  /// Writes `size()` bytes, and returns the place after them. It never reads them back.
  [[gnu::flatten]] std::byte* write(std::byte* out) const {
    out = start_field(number_, content_, out);
    if (rows_.empty()) return out;
    std::array<std::byte*, kColumnCount<Table>> next = {};
    std::byte* hits_end = nullptr;
    [[maybe_unused]] std::byte* hit_counts = nullptr;
    for_each_stored(table_, [&](const auto& column, std::size_t place) {
      if (is_left_out(place)) return;
      next[place] = start_field(column.number, column_bytes_[place], out);
      out = next[place] + column_bytes_[place];
      if (kIsHitList<decltype(column)>) hits_end = out;
      if (column.name == "hit_count") hit_counts = next[place];
    });
    for (std::size_t first = 0; first < rows_.size(); first += kBlockRows) {
      const std::span<const Row> block = rows_.subspan(first, std::min(kBlockRows, rows_.size() - first));
      for_each_stored(table_, [&](const auto& column, std::size_t place) {
        std::byte* to = next[place];
        if (is_left_out(place)) return;
        prefetch_later_block<decltype(column)>(to);
#pragma GCC unroll 4
        for (const Row& row : block) {
          if constexpr (kIsHitList<decltype(column)>) {
            to = write_hits(column, row, to, hits_end);
          } else {
            const auto entry = to_wire<columns::WireOf<decltype(column)>>(column.value(row));
            std::memcpy(to, &entry, sizeof(entry));
            to += sizeof(entry);
          }
        }
        next[place] = to;
      });
    }
    if constexpr (std::is_same_v<Row, Track>) {
      if (!result_.long_hits.empty()) write_whole_hit_counts(hit_counts);
    }
    return out;
  }

 private:
  bool is_left_out(std::size_t place) const {
    return is_added<Table>(place) && column_bytes_[place] == 0;
  }

  // These two take the column, so that they are compiled only for the table that has a list of hits.
  std::size_t hit_bytes(const auto& /*column*/, const auto& tracks) const {
    std::size_t bytes = 0;
    for (const auto& track : tracks) bytes += result_.hits_of(track).size_bytes();
    return bytes;
  }

  std::byte* write_hits(const auto& /*column*/, const auto& track, std::byte* out, const std::byte* end) const {
    const Piece hits = std::as_bytes(result_.hits_of(track));
    if (hits.size() > sizeof(track.hits) || std::cmp_less(end - out, sizeof(track.hits))) return write_bytes(hits, out);
    // A track's unused places for hits are copied too, and then overwritten by the next track's hits. That saves a copy
    // of unpredictable length.
    std::memcpy(out, track.hits.data(), sizeof(track.hits));
    return out + hits.size();
  }

  /// `Track::hit_count` stops at five, whereas the message counts all hits.
  void write_whole_hit_counts(std::byte* out) const {
    for (const Track& track : rows_) {
      const auto count = static_cast<std::uint32_t>(result_.hits_of(track).size());
      out = write_bytes(std::as_bytes(std::span(&count, 1)), out);
    }
  }

  const Table& table_;
  int number_;
  std::span<const Row> rows_;
  const Result& result_;
  std::array<std::size_t, kColumnCount<Table>> column_bytes_ = {};
  std::size_t content_ = 0;
};

/// Writes tracks that are in columns already, as a `TableWriter` would write their rows.
class TrackColumnsWriter {
 public:
  TrackColumnsWriter(int number, const TrackColumns& tracks) : number_(number), tracks_(tracks) {
    for (int column = TrackColumns::kPhi; column <= TrackColumns::kHits; ++column)
      content_ += field_bytes(column, tracks.bytes(column).size());
  }

  std::size_t size() const { return field_bytes(number_, content_); }

  std::byte* write(std::byte* out) const {
    out = start_field(number_, content_, out);
    StreamingCopier copier;
    for (int column = TrackColumns::kPhi; column <= TrackColumns::kHits; ++column)
      out = copier.copy(tracks_.bytes(column), start_field(column, tracks_.bytes(column).size(), out));
    return out;
  }

 private:
  int number_;
  const TrackColumns& tracks_;
  std::size_t content_ = 0;
};

inline constexpr FieldPicker kReplyPicker = {"a pixeltrack.v1.ReconstructReply", "its tables", INT_MAX, "reply"};

/// Reads one table of a reply into the rows of a result. Each method throws `Error` if the reply makes no sense.
template <class Table, class Row>
class TableReader {
 public:
  TableReader(const Table& table, int number, std::vector<Row>& rows, Result& result)
      : table_(table), number_(number), rows_(rows), result_(result) {}

  /// Notes where the columns are, if this field of the reply is the table.
  void offer(const WireField& field) {
    if (field.type != kDelimited || std::cmp_not_equal(field.number, number_)) return;
    std::string none;
    kReplyPicker.offer(field.content, none, [&](const WireField& run) {
      for_each_stored(table_, [&](const auto& column, std::size_t place) {
        if (std::cmp_not_equal(run.number, column.number)) return;
        kReplyPicker.expect_to_parse(run.type != kVarint && run.content.left() % kNumberBytes<decltype(column)> == 0);
        append(run.content, place);
      });
      return true;
    });
  }

  /// Fills the rows, whose number is the length of the table's first field. The other fields must agree with that
  /// length, and hold only numbers that their members can.
  [[gnu::flatten]] void read() {
    static constexpr Row kDefaults = {};
    const std::size_t count = checked_row_count();
    rows_.clear();
    rows_.reserve(count);
    std::array<Piece, kColumnCount<Table>> left = columns_;
    std::size_t hits = 0;
    while (rows_.size() < count) {
      const std::size_t size = std::min(kBlockRows, count - rows_.size());
      const std::span<Row> block(rows_.insert(rows_.end(), size, kDefaults), size);
      for_each_stored(table_, [&](const auto& column, std::size_t place) {
        if (!left[place].empty()) prefetch_later_block<decltype(column)>(left[place].data());
        if constexpr (kIsHitList<decltype(column)>) {
          Piece entries = left[place];
          for (Row& row : block) hits += read_hits(column, entries, row);
          left[place] = entries;
        } else if (!left[place].empty()) {
          left[place] = read_column(column, left[place], block);
        }
      });
    }
    for_each_stored(table_, [&](const auto& column, std::size_t place) {
      if (!kIsHitList<decltype(column)>) return;
      expect_length({table_.name, column.name}, columns_[place].size() / sizeof(std::uint32_t), hits);
    });
  }

 private:
  /// A column is read in place, unless it lies across pieces of the message. Protobuf also lets it come in several
  /// runs.
  void append(PieceReader run, std::size_t place) {
    if (run.left() == 0) return;
    if (const Piece first = PieceReader(run).next(run.left()); first.size() == run.left() && columns_[place].empty()) {
      columns_[place] = first;
      return;
    }
    std::vector<std::byte>& copy = copies_[place];
    if (copy.empty()) {
      copy.reserve(columns_[place].size() + run.left());
      copy.assign(columns_[place].begin(), columns_[place].end());
    }
    while (run.left() > 0) {
      const Piece piece = run.next(run.left());
      copy.insert(copy.end(), piece.begin(), piece.end());
    }
    columns_[place] = copy;
  }

  std::size_t checked_row_count() const {
    std::size_t rows = 0;
    for_each_stored(table_, [&](const auto& column, std::size_t place) {
      using Column = decltype(column);
      const std::size_t length = columns_[place].size() / kNumberBytes<Column>;
      if (column.number == 1) rows = length;
      if (kIsHitList<Column> || (is_added<Table>(place) && length == 0)) return;
      expect_length({table_.name, column.name}, length, rows * sizeof(columns::WireOf<Column>) / kNumberBytes<Column>);
    });
    return rows;
  }

  /// Returns the entries that are left.
  Piece read_column(const auto& column, const Piece entries, const std::span<Row> rows) const {
    using Wire = columns::WireOf<decltype(column)>;
    // A `bool` must not be given any bits but those of 0 and 1.
    using Entry = std::conditional_t<std::is_same_v<Wire, bool>, std::uint8_t, Wire>;
    const ColumnName name = {table_.name, column.name};
    const std::byte* next = entries.data();
#pragma GCC unroll 4
    for (Row& row : rows) {
      auto& value = column.value(row);
      using Value = std::remove_reference_t<decltype(value)>;
      if constexpr (std::is_same_v<Value, Entry>) {
        std::memcpy(&value, next, sizeof(Entry));
      } else {
        Entry entry;
        std::memcpy(&entry, next, sizeof(Entry));
        value = from_wire<Value>(entry, name);
      }
      next += sizeof(Entry);
    }
    return entries.subspan(rows.size() * sizeof(Entry));
  }

  /// Takes the track's hits off the front of `entries`, and returns their count, which its `hit_count` has from the
  /// message. If the entries are too few, this leaves it to `read` to complain.
  std::size_t read_hits(const auto& /*column*/, Piece& entries, auto& track) {
    const std::size_t count = track.hit_count;
    const std::size_t bytes = count * sizeof(std::uint32_t);
    if (bytes > entries.size()) return count;
    if (count <= Track::kMaxHits && entries.size() >= sizeof(track.hits)) {
      // Copying five hits and clearing the surplus saves a copy of unpredictable length.
      static constexpr std::array<std::uint32_t, 2 * Track::kMaxHits> kOnesThenZeros = {~0U, ~0U, ~0U, ~0U, ~0U};
      decltype(track.hits) five;
      std::memcpy(five.data(), entries.data(), sizeof(five));
#pragma GCC unroll 5
      for (std::size_t i = 0; i < five.size(); ++i)
        track.hits[i] = five[i] & kOnesThenZeros[Track::kMaxHits - count + i];
    } else {
      std::array<std::uint32_t, UINT8_MAX> all;
      write_bytes(entries.first(bytes), reinterpret_cast<std::byte*>(all.data()));
      set_hits(track, {all.data(), count}, result_);
    }
    entries = entries.subspan(bytes);
    return count;
  }

  const Table& table_;
  int number_;
  std::vector<Row>& rows_;
  Result& result_;
  std::array<Piece, kColumnCount<Table>> columns_ = {};
  std::array<std::vector<std::byte>, kColumnCount<Table>> copies_ = {};
};

}  // namespace pixeltrack
