// Moves one member of every row of a table into a packed column, and back.
#pragma once

#include <fmt/core.h>
#include <google/protobuf/repeated_field.h>

#include <algorithm>
#include <span>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <vector>

#include "pixeltrack/error.h"

namespace pixeltrack {

template <class Wire>
using Packed = google::protobuf::RepeatedField<Wire>;

/// Room for `count` more values, not initialised.
template <class Wire>
Wire* extend(Packed<Wire>& column, std::size_t count) {
  if (count == 0) return nullptr;
  column.Reserve(column.size() + static_cast<int>(count));
  return column.AddNAlreadyReserved(static_cast<int>(count));
}

inline void expect_length(std::string_view column, std::size_t length, std::size_t expected) {
  if (length != expected) throw Error(fmt::format("{} has {} entries where {} belong", column, length, expected));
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

template <class Value, class Wire>
Value from_wire(Wire wire, std::string_view column) {
  if constexpr (std::is_same_v<Value, Wire>) {
    return wire;
  } else {
    const auto value = static_cast<Value>(std::is_enum_v<Value> ? wire - 1 : wire);
    if (to_wire<Wire>(value) != wire) throw Error(fmt::format("{} holds {}, which is out of range", column, wire));
    return value;
  }
}

/// Ties a member of `Row` to a column of the message `Table`.
template <class Row, class Value, class Table, class Wire>
struct Column {
  constexpr Column(std::string_view column_name, Value Row::*row_member, const Packed<Wire>& (Table::*getter)() const,
                   Packed<Wire>* (Table::*mutable_getter)())
      : name(column_name), member(row_member), get(getter), get_mutable(mutable_getter) {}

  static constexpr std::size_t kWireBytes = sizeof(Wire);

  void reserve(std::size_t rows, Table& table) const { (table.*get_mutable)()->Reserve(static_cast<int>(rows)); }

  void append(std::span<const Row> rows, Table& table) const {
    Wire* out = extend(*(table.*get_mutable)(), rows.size());
    const auto source = member;  // or each store would force it to be loaded again
    for (const Row& row : rows) *out++ = to_wire<Wire>(row.*source);
  }

  void decode(const Table& table, std::vector<Row>& rows) const {
    const Packed<Wire>& column = (table.*get)();
    expect_length(name, column.size(), rows.size());
    auto in = column.begin();
    for (Row& row : rows) row.*member = from_wire<Value>(*in++, name);
  }

  std::string_view name;
  Value Row::*member;
  const Packed<Wire>& (Table::*get)() const;
  Packed<Wire>* (Table::*get_mutable)();
};

template <class Columns>
constexpr std::size_t row_bytes(const Columns& columns) {
  return std::apply([](const auto&... column) { return (column.kWireBytes + ...); }, columns);
}

/// Empties the whole table first.
template <class Columns, class Row, class Table>
void encode_table(const Columns& columns, const std::vector<Row>& rows, Table& table) {
  // A block stays in the first-level cache while every column passes over it.
  constexpr std::size_t kBlockRows = (16 << 10) / sizeof(Row);
  table.Clear();
  std::apply([&](const auto&... column) { (column.reserve(rows.size(), table), ...); }, columns);
  for (std::size_t first = 0; first < rows.size(); first += kBlockRows) {
    const auto block = std::span(rows).subspan(first, std::min(kBlockRows, rows.size() - first));
    std::apply([&](const auto&... column) { (column.append(block, table), ...); }, columns);
  }
}

/// The first column gives the number of rows.
template <class Columns, class Row, class Table>
void decode_table(const Columns& columns, const Table& table, std::vector<Row>& rows) {
  rows.assign((table.*std::get<0>(columns).get)().size(), Row());
  std::apply([&](const auto&... column) { (column.decode(table, rows), ...); }, columns);
}

}  // namespace pixeltrack
