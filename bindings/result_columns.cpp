#include "bindings/result_columns.h"

#include <cstring>

#include "engine/model/columns.h"
#include "engine/model/results.h"

namespace pixeltrack::python {
namespace {

constexpr int count_of(FaultType /*of*/) {
  return kFaultTypes;
}
constexpr int count_of(Quality /*of*/) {
  return static_cast<int>(Quality::kBad) + 1;
}
constexpr int count_of(Grade /*of*/) {
  return kGradeNames.size();
}

/// A symmetric matrix for each row, whose upper triangle is `value(row)`.
template <std::size_t kSize, class Rows, class Value>
Array matrix_column(const Rows& rows, Value value) {
  Array array = Array::of_numbers<float>({rows.size(), kSize, kSize});
  auto* matrix = array.data<float>();
  // This brings the fresh memory into the cache far faster than the scattered stores below would.
  std::memset(matrix, 0, rows.size() * kSize * kSize * sizeof(float));
  for (const auto& row : rows) {
    const auto& triangle = value(row);
    std::size_t next = 0;
#pragma GCC unroll 5
    for (std::size_t i = 0; i < kSize; ++i) {
#pragma GCC unroll 5
      for (std::size_t j = i; j < kSize; ++j) matrix[i * kSize + j] = matrix[j * kSize + i] = triangle[next++];
    }
    matrix += kSize * kSize;
  }
  return array;
}

/// Each track's hits, filled up with -1 to five or to the length of the longest track.
Array hits_column(const Result& result) {
  std::size_t width = Track::kMaxHits;
  if (!result.long_hits.empty()) {
    for (const Track& track : result.tracks) width = std::max(width, result.hits_of(track).size());
  }
  Array array = Array::of_numbers<std::int32_t>({result.tracks.size(), width});
  auto* entry = array.data<std::int32_t>();
  for (const Track& track : result.tracks) {
    if (result.long_hits.empty()) {
      // This has no branch on the track's length, which could not be predicted.
#pragma GCC unroll 5
      for (int i = 0; i < Track::kMaxHits; ++i) {
        *entry++ = static_cast<std::int32_t>(track.hits[i]) | -static_cast<std::int32_t>(i >= track.hit_count);
      }
      continue;
    }
    const std::span<const std::uint32_t> hits = result.hits_of(track);
    for (std::size_t i = 0; i < width; ++i) *entry++ = i < hits.size() ? static_cast<std::int32_t>(hits[i]) : -1;
  }
  return array;
}

template <class Row, class Column>
Array make_column(const Result& result, const std::vector<Row>& rows, const Column& column, Block& block) {
  using Wire = columns::WireOf<Column>;
  using Member = std::remove_cvref_t<decltype(column.value(rows.front()))>;
  if constexpr (std::is_same_v<Wire, columns::HitList>) {
    return hits_column(result);
  } else if constexpr (std::is_same_v<Wire, columns::Covariance>) {
    return matrix_column<5>(rows, column.value);
  } else if constexpr (std::is_same_v<Wire, columns::PositionCovariance>) {
    return matrix_column<3>(rows, column.value);
  } else if constexpr (std::is_enum_v<Member>) {
    return name_column(rows, column.value, count_of(Member()));
  } else {
    if constexpr (std::is_same_v<Row, Track>) {
      // `Track::hit_count` stops at five.
      if (column.name == "hit_count") {
        return number_column<Wire>(
            rows, [&](const Track& track) { return result.hits_of(track).size(); }, &block);
      }
    }
    return number_column<Wire>(rows, column.value, &block);
  }
}

/// The plain numbers of a table share one block, since an allocation for each column would cost 2 % of an event's time.
/// Matrices, lists and names are far larger and stay apart, so that a script which keeps one number does not keep them.
template <class Row, class Table>
std::vector<Array> make_table(const Result& result, const std::vector<Row>& rows, const Table& table) {
  std::size_t room = 0;
  columns::for_each(table.all(), [&]<class Column>(const Column& /*column*/) {
    if constexpr (Column::kIsStored && std::is_arithmetic_v<columns::WireOf<Column>>) {
      room += Block::room_for(rows.size() * sizeof(columns::WireOf<Column>));
    }
  });
  Block block(room);
  std::vector<Array> arrays;
  arrays.reserve(std::tuple_size_v<decltype(table.all())>);
  columns::for_each(table.all(), [&]<class Column>(const Column& column) {
    if constexpr (Column::kIsStored) arrays.push_back(make_column(result, rows, column, block));
  });
  return arrays;
}

}  // namespace

ResultColumns::ResultColumns(const Result& result)
    : layer_hits_(number_column<std::uint32_t>(result.layer_hits, std::identity())),
      silent_feds_(number_column<std::uint32_t>(result.silent_feds, std::identity())) {
  const auto add = [&](const char* name, const auto& table, const auto& rows) {
    if (!rows.empty()) tables_.emplace_back(name, make_table(result, rows, table));
  };
  add("faults", columns::kFaults, result.faults);
  add("fed_errors", columns::kFedErrors, result.fed_errors);
  add("tracks", columns::kTracks, result.tracks);
  add("vertices", columns::kVertices, result.vertices);
  add("hits", columns::kHits, result.hits);
  add("pixels", columns::kPixels, result.pixels);
  add("track_hits", columns::kTrackHits, result.track_hits);
  add("vertex_positions", columns::kVertexPositions, result.vertex_positions);
}

nb::dict ResultColumns::take_tables() {
  nb::dict tables;
  for (auto& [name, arrays] : tables_) {
    nb::list list;
    for (Array& array : arrays) list.append(std::move(array).to_numpy());
    tables[name] = list;
  }
  return tables;
}

nb::dict ResultColumns::take_arrays() {
  nb::dict arrays;
  arrays["layer_hits"] = std::move(layer_hits_).to_numpy();
  arrays["silent_feds"] = std::move(silent_feds_).to_numpy();
  return arrays;
}

nb::list list_counts(const Counts& counts) {
  nb::list list;
  columns::for_each(columns::kCounts.all(), [&](const auto& column) { list.append(column.value(counts)); });
  return list;
}

}  // namespace pixeltrack::python
