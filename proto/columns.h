// Turns the rows of a result's table into the packed columns of its protobuf message, and back. engine/model/columns.h
// says which columns there are.
#pragma once

#include <fmt/core.h>
#include <google/protobuf/repeated_field.h>

#include <algorithm>
#include <cstring>
#include <span>
#include <string_view>
#include <type_traits>
#include <vector>

#include "engine/model/assert.h"
#include "engine/model/columns.h"
#include "pixeltrack/error.h"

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

/// The API's enumerations keep 0 for "unspecified", so their values are the engine's plus one.
template <class Wire, class Value>
constexpr Wire to_wire(Value value) {
  if constexpr (std::is_enum_v<Value>) {
    return static_cast<Wire>(static_cast<int>(value) + 1);
  } else {
    return value;
  }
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

/// The most numbers that one row adds to a column of this wire type.
template <class Wire>
constexpr std::size_t most_entries() {
  if constexpr (std::is_arithmetic_v<Wire>) {
    return 1;
  } else if constexpr (std::is_same_v<Wire, columns::HitList>) {
    return Track::kMaxHits;
  } else {
    return std::tuple_size_v<Wire>;
  }
}

/// Calls `visit` with those columns of a tuple that messages hold.
template <class Columns, class Visit>
constexpr void for_each_stored(const Columns& list, Visit visit) {
  columns::for_each(list, [&](const auto& column) {
    if constexpr (columns::kIsStored<decltype(column)>) visit(column);
  });
}

/// The most bytes that one row of the table takes in a message.
template <class Table>
constexpr std::size_t most_row_bytes(const Table& table) {
  std::size_t bytes = 0;
  for_each_stored(table.all(), [&](const auto& column) {
    using Wire = columns::WireOf<decltype(column)>;
    bytes += std::is_same_v<Wire, columns::HitList> ? sizeof(Track::hits) : sizeof(Wire);
  });
  return bytes;
}

/// Appends the column's entries for `rows`, which is not empty, to a field that has room for them.
template <class Column, class Row, class Number>
void append_entries(const Column& column, std::span<const Row> rows, google::protobuf::RepeatedField<Number>& field) {
  using Wire = columns::WireOf<Column>;
  const int count = static_cast<int>(rows.size() * most_entries<Wire>());
  PIXELTRACK_ASSERT(count > 0 && field.size() + count <= field.Capacity());
  Number* out = field.AddNAlreadyReserved(count);
  for (const Row& row : rows) {
    const auto& value = column.value(row);
    if constexpr (std::is_arithmetic_v<Wire>) {
      *out++ = to_wire<Wire>(value);
    } else {
      // A track's unused places for hits are copied too, and then overwritten by the next track's hits. That saves a
      // loop of unpredictable length.
      std::memcpy(out, value.data(), sizeof(value));
      if constexpr (std::is_same_v<Wire, columns::HitList>) {
        out += row.hit_count;
      } else {
        out += value.size();
      }
    }
  }
  field.Truncate(static_cast<int>(out - field.data()));
}

/// Replaces all that `message` holds.
template <class Table, class Row, class Message>
void encode_table(const Table& table, const std::vector<Row>& rows, Message& message) {
  message.Clear();
  for_each_stored(table.all(), [&](const auto& column) {
    column.write(message).Reserve(static_cast<int>(rows.size() * most_entries<columns::WireOf<decltype(column)>>()));
  });
  // A block of rows stays in the first-level cache while every column passes over it.
  constexpr std::size_t kBlockRows = (16 << 10) / sizeof(Row);
  for (std::size_t first = 0; first < rows.size(); first += kBlockRows) {
    const auto block = std::span(rows).subspan(first, std::min(kBlockRows, rows.size() - first));
    for_each_stored(table.all(), [&](const auto& column) { append_entries(column, block, column.write(message)); });
  }
}

/// Fills one member of every row. The tracks' `hit_count` must have been filled before their `hits`. A
/// track of more than five hits gets only the first five here, and keeps its whole count for `decode_long_tracks`.
template <class Column, class Row, class Number>
void take_entries(const Column& column, ColumnName name, const google::protobuf::RepeatedField<Number>& field,
                  std::vector<Row>& rows) {
  using Wire = columns::WireOf<Column>;
  const Number* in = field.data();
  if constexpr (std::is_same_v<Wire, columns::HitList>) {
    std::size_t total = 0;
    for (const Row& row : rows) total += row.hit_count;
    expect_length(name, field.size(), total);
    for (Row& row : rows) {
      std::copy_n(in, std::min<int>(row.hit_count, Track::kMaxHits), column.value(row).begin());
      in += row.hit_count;
    }
  } else {
    expect_length(name, field.size(), rows.size() * most_entries<Wire>());
    for (Row& row : rows) {
      auto& value = column.value(row);
      if constexpr (std::is_arithmetic_v<Wire>) {
        value = from_wire<std::remove_reference_t<decltype(value)>>(*in, name);
      } else {
        std::memcpy(value.data(), in, sizeof(value));
      }
      in += most_entries<Wire>();
    }
  }
}

/// Replaces `rows`, whose number is the length of the message's first field. Throws `Error` if another field disagrees
/// with that length, or holds a number that its member cannot.
template <class Table, class Row, class Message>
void decode_table(const Table& table, const Message& message, std::vector<Row>& rows) {
  const auto take = [&](const auto& column) {
    take_entries(column, {table.name, column.name}, column.read(message), rows);
  };
  for_each_stored(table.fixed, [&](const auto& column) {
    if (column.number == 1) rows.assign(column.read(message).size(), Row());
    take(column);
  });
  for_each_stored(table.added, [&](const auto& column) {
    if (!column.read(message).empty()) take(column);
  });
}

}  // namespace pixeltrack
