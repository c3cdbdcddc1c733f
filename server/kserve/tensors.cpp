#include "server/kserve/tensors.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <type_traits>
#include <utility>

#include "proto/columns.h"

namespace pixeltrack::kserve {
namespace {

static_assert(std::endian::native == std::endian::little, "tensors are read and written in the host's byte order");

template <class Value>
constexpr inference::DataType kTypeOf = inference::TYPE_INVALID;
template <>
constexpr auto kTypeOf<bool> = inference::TYPE_BOOL;
template <>
constexpr auto kTypeOf<std::uint8_t> = inference::TYPE_UINT8;
template <>
constexpr auto kTypeOf<std::uint32_t> = inference::TYPE_UINT32;
template <>
constexpr auto kTypeOf<std::uint64_t> = inference::TYPE_UINT64;
template <>
constexpr auto kTypeOf<std::int32_t> = inference::TYPE_INT32;
template <>
constexpr auto kTypeOf<float> = inference::TYPE_FP32;

/// `Cell` is what one row holds: a number, or an array of numbers for a second dimension.
template <class Cell>
Tensor tensor(std::string name, std::int64_t rows, Listing listing = {}) {
  if constexpr (std::is_arithmetic_v<Cell>) {
    static_assert(kTypeOf<Cell> != inference::TYPE_INVALID);
    return {std::move(name), kTypeOf<Cell>, {rows}, sizeof(Cell), listing};
  } else {
    Tensor wide = tensor<typename Cell::value_type>(std::move(name), rows, listing);
    wide.shape.push_back(std::tuple_size_v<Cell>);
    wide.row_bytes = sizeof(Cell);
    return wide;
  }
}

/// What the column's tensor holds for one row. A track's hits are padded with -1, since a tensor's rows are all alike.
template <class Column, class Row>
auto cell_of(const Column& column, const Row& row) {
  if constexpr (std::is_same_v<columns::WireOf<Column>, columns::HitList>) {
    std::array<std::int32_t, Track::kMaxHits> hits;
    for (int i = 0; i < Track::kMaxHits; ++i) hits[i] = i < row.hit_count ? static_cast<int>(row.hits[i]) : -1;
    return hits;
  } else {
    return to_wire<columns::WireOf<Column>>(column.value(row));
  }
}

/// What the outputs of one table have in common.
struct Group {
  std::string prefix;
  Listing listing = {};
  bool Products::*needs = nullptr;
};

/// Adds an output for each column of `table`. `rows_of(result)` gives the rows, and the outputs hold those for which
/// `keep(row)` is true. `length` is the first dimension of the outputs' shape.
template <class Table, class RowsOf, class Keep>
void add_outputs(std::vector<Output>& list, const Group& group, const Table& table, RowsOf rows_of, Keep keep,
                 std::int64_t length = kAny) {
  const auto count = [=](const Verdict& verdict) -> std::size_t {
    return std::ranges::count_if(rows_of(verdict.result), keep);
  };
  const auto add = [&](const auto& column, Listing listing) {
    using Cell = decltype(cell_of(column, rows_of(Result()).front()));
    const auto write = [=](const Verdict& verdict, std::byte* out) {
      for (const auto& row : rows_of(verdict.result)) {
        if (!keep(row)) continue;
        const Cell cell = cell_of(column, row);
        std::memcpy(out, &cell, sizeof(cell));
        out += sizeof(cell);
      }
    };
    list.push_back({tensor<Cell>(group.prefix + std::string(column.name), length, listing), group.needs, count, write,
                    column.name == "hits" || column.name == "hit_count",
                    column.name == "layers" || column.name == "nearest_vertex"});
  };
  columns::for_each(table.fixed, [&](const auto& column) { add(column, group.listing); });
  columns::for_each(table.added, [&](const auto& column) { add(column, kNeverListed); });
}

/// Adds the two outputs that give all hits of the tracks that `keep` chooses: their counts, and the hits end to end.
template <class Keep>
void add_long_track_outputs(std::vector<Output>& list, Group group, Keep keep) {
  group.listing.only_for_long_tracks = true;
  for (const bool gives_counts : {true, false}) {
    const auto for_each_number = [=](const Result& result, auto visit) {
      for (const Track& track : result.tracks) {
        if (!keep(track)) continue;
        const std::span<const std::uint32_t> hits = result.hits_of(track);
        const auto count = static_cast<std::uint32_t>(hits.size());
        std::ranges::for_each(gives_counts ? std::span(&count, 1) : hits, visit);
      }
    };
    const auto rows = [=](const Verdict& verdict) {
      std::size_t count = 0;
      for_each_number(verdict.result, [&](std::uint32_t /*number*/) { ++count; });
      return count;
    };
    const auto write = [=](const Verdict& verdict, std::byte* out) {
      for_each_number(verdict.result, [&](std::uint32_t number) {
        std::memcpy(out, &number, sizeof(number));
        out += sizeof(number);
      });
    };
    const std::string name = group.prefix + (gives_counts ? "all_hit_count" : "all_hits");
    list.push_back({tensor<std::uint32_t>(name, kAny, group.listing), group.needs, rows, write});
  }
}

/// Text travels as UINT8, since SONIC cannot read the type BYTES.
template <class TextOf>
Output text(const char* name, TextOf text_of, Listing listing = {}) {
  return {tensor<std::uint8_t>(name, kAny, listing), nullptr,
          [=](const Verdict& verdict) { return text_of(verdict).size(); },
          [=](const Verdict& verdict, std::byte* out) {
            std::ranges::copy(std::as_bytes(std::span(text_of(verdict))), out);
          }};
}

Output text_of_conditions(const char* name, std::string ConditionsSource::*member) {
  return text(name, [member](const Verdict& verdict) {
    return verdict.conditions != nullptr ? std::string_view(verdict.conditions->*member) : std::string_view();
  });
}

/// Adds the native reply's `status` and `message`.
void add_status_outputs(std::vector<Output>& list) {
  constexpr Listing kListing = {.only_for_sonic = true};
  const auto write = [](const Verdict& verdict, std::byte* out) {
    const auto number = to_wire<std::uint32_t>(verdict.result.status);
    std::memcpy(out, &number, sizeof(number));
  };
  const auto one_row = [](const Verdict& /*verdict*/) -> std::size_t { return 1; };
  list.push_back({tensor<std::uint32_t>("status", 1, kListing), nullptr, one_row, write});
  const auto message = [](const Verdict& verdict) { return std::string_view(verdict.result.message); };
  list.push_back(text("status_message", message, kListing));
}

/// `numbers_of(result)` gives the output's content, as a span of `length` numbers.
template <class Number, class NumbersOf>
Output numbers(const char* name, std::int64_t length, NumbersOf numbers_of) {
  return {tensor<Number>(name, length, kNeverListed), nullptr,
          [=](const Verdict& verdict) { return numbers_of(verdict.result).size_bytes() / sizeof(Number); },
          [=](const Verdict& verdict, std::byte* out) {
            std::ranges::copy(std::as_bytes(numbers_of(verdict.result)), out);
          }};
}

std::vector<Output> make_outputs() {
  const auto counts = [](const Result& result) { return std::span(&result.counts, 1); };
  const auto every_row = [](const auto& /*row*/) { return true; };
  const auto is_good = [](const Track& track) { return track.quality == Quality::kGood; };
  std::vector<Output> list;
  add_status_outputs(list);
  add_outputs(list, {"count_"}, columns::kCounts, counts, every_row, 1);
  list.push_back(text_of_conditions("conditions", &ConditionsSource::name));
  list.push_back(text_of_conditions("conditions_hash", &ConditionsSource::hash));
  add_outputs(list, {"fault_"}, columns::kFaults, std::mem_fn(&Result::faults), every_row);
  add_outputs(list, {"track_"}, columns::kTracks, std::mem_fn(&Result::tracks), is_good);
  add_outputs(list, {"vertex_"}, columns::kVertices, std::mem_fn(&Result::vertices), every_row);
  add_outputs(list, {"hit_", {&KserveSettings::list_hits}, &Products::hits}, columns::kHits, std::mem_fn(&Result::hits),
              every_row);
  add_outputs(list, {"pixel_", {&KserveSettings::list_pixels}, &Products::pixels}, columns::kPixels,
              std::mem_fn(&Result::pixels), every_row);
  // Rejected tracks have tensors of their own, so that no output depends on which other outputs are asked for.
  const Group rejected = {"rejected_track_", {&KserveSettings::list_rejected_tracks}, &Products::rejected_tracks};
  add_outputs(list, rejected, columns::kTracks, std::mem_fn(&Result::tracks), std::not_fn(is_good));
  add_long_track_outputs(list, {"track_"}, is_good);
  add_long_track_outputs(list, rejected, std::not_fn(is_good));
  add_outputs(list, {"track_hit_", kNeverListed, &Products::track_hits}, columns::kTrackHits,
              std::mem_fn(&Result::track_hits), every_row);
  add_outputs(list, {"vertex_position_", kNeverListed, &Products::vertex_positions}, columns::kVertexPositions,
              std::mem_fn(&Result::vertex_positions), every_row);
  list.push_back(numbers<float>("used_beam_spot", sizeof(BeamSpot) / sizeof(float),
                                [](const Result& result) { return std::span(&result.beam_spot, 1); }));
  list.push_back(numbers<float>("field", 1, [](const Result& result) { return std::span(&result.field, 1); }));
  list.push_back(
      numbers<std::uint32_t>("layer_hits", kAny, [](const Result& result) { return std::span(result.layer_hits); }));
  list.push_back(
      numbers<std::uint32_t>("silent_feds", kAny, [](const Result& result) { return std::span(result.silent_feds); }));
  add_outputs(list, {"fed_error_", kNeverListed}, columns::kFedErrors, std::mem_fn(&Result::fed_errors), every_row);
  return list;
}

std::array<Tensor, kInputs> make_inputs() {
  std::array<Tensor, kInputs> list = {tensor<std::uint8_t>("raw", kAny),
                                      tensor<std::uint64_t>("event_id", 3, {&KserveSettings::list_event_id}),
                                      tensor<float>("beam_spot", 3, {&KserveSettings::list_beam_spot}),
                                      tensor<float>("regions", kAny, kNeverListed),
                                      tensor<bool>("stop_after_hits", 1, kNeverListed),
                                      tensor<bool>("input_hit_from_beam_spot", 1, kNeverListed)};
  columns::for_each(columns::kHitInput, [&](const auto& column) {
    list.at(kFromBeamSpot + column.number) =
        tensor<columns::WireOf<decltype(column)>>("input_hit_" + std::string(column.name), kAny, kNeverListed);
  });
  return list;
}

}  // namespace

std::string Tensor::datatype() const {
  return inference::DataType_Name(type).substr(std::string_view("TYPE_").size());
}

const std::array<Tensor, kInputs>& inputs() {
  static const std::array list = make_inputs();
  return list;
}

const std::vector<Output>& outputs() {
  static const std::vector<Output> list = make_outputs();
  return list;
}

}  // namespace pixeltrack::kserve
