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

/// `Cell` is a value, or an array of values for a second dimension.
template <class Cell>
Tensor tensor(std::string name, std::int64_t rows, bool KserveSettings::*listed_if = nullptr) {
  if constexpr (std::is_arithmetic_v<Cell>) {
    static_assert(kTypeOf<Cell> != inference::TYPE_INVALID);
    return {std::move(name), kTypeOf<Cell>, {rows}, sizeof(Cell), listed_if};
  } else {
    Tensor wide = tensor<typename Cell::value_type>(std::move(name), rows, listed_if);
    wide.shape.push_back(std::tuple_size_v<Cell>);
    wide.row_bytes = sizeof(Cell);
    return wide;
  }
}

struct EveryRow {
  bool operator()(const auto& /*row*/) const { return true; }
};

/// Makes an output of each column of a table.
template <class Row, class Filter = EveryRow>
struct Table {
  /// `get` is a member of `Row`, or a function of one.
  template <class Cell, class Get>
  void column(const char* name, Get get) const {
    const auto count = [rows = rows, has = has](const Verdict& verdict) -> std::size_t {
      return std::count_if((verdict.result.*rows).begin(), (verdict.result.*rows).end(), has);
    };
    const auto write = [rows = rows, has = has, get](const Verdict& verdict, std::byte* out) {
      const Get source = get;  // or each store would force it to be loaded again
      for (const Row& row : verdict.result.*rows) {
        if (!has(row)) continue;
        const Cell cell = to_wire<Cell>(std::invoke(source, row));
        std::memcpy(out, &cell, sizeof(cell));
        out += sizeof(cell);
      }
    };
    list.push_back({tensor<Cell>(prefix + name, kAny, listed_if), needs, count, write});
  }

  std::vector<Output>& list;
  std::string prefix;
  std::vector<Row> Result::*rows;
  bool KserveSettings::*listed_if = nullptr;
  bool Products::*needs = nullptr;
  Filter has = {};
};

struct TrackFilter {
  bool operator()(const Track& track) const { return (track.quality == Quality::kGood) == good; }

  bool good = true;
};

using TrackHits = std::array<std::int32_t, Track::kMaxHits>;

TrackHits padded_hits(const Track& track) {
  TrackHits hits;
  for (int i = 0; i < Track::kMaxHits; ++i) hits[i] = i < track.hit_count ? static_cast<int>(track.hits[i]) : -1;
  return hits;
}

void add_tracks(const Table<Track, TrackFilter>& table) {
  table.column<float>("pt", [](const Track& track) { return track.fitted ? track.pt() : 0; });
  table.column<float>("eta", &Track::eta);
  table.column<std::int32_t>("charge", [](const Track& track) { return track.fitted ? track.charge() : 0; });
  table.column<float>("phi", &Track::phi);
  table.column<float>("tip", &Track::tip);
  table.column<float>("q_over_pt", &Track::q_over_pt);
  table.column<float>("cot_theta", &Track::cot_theta);
  table.column<float>("zip", &Track::zip);
  table.column<decltype(Track::covariance)>("covariance", &Track::covariance);
  table.column<float>("chi2", &Track::chi2);
  table.column<bool>("fitted", &Track::fitted);
  table.column<std::uint32_t>("quality", &Track::quality);
  table.column<std::int32_t>("vertex", &Track::vertex);
  table.column<std::uint32_t>("hit_count", &Track::hit_count);
  table.column<TrackHits>("hits", &padded_hits);
}

void add_vertices(const Table<Vertex>& table) {
  table.column<float>("z", &Vertex::z);
  table.column<float>("weight", &Vertex::weight);
  table.column<float>("chi2", &Vertex::chi2);
  table.column<std::int32_t>("ndof", &Vertex::ndof);
  table.column<float>("pt2", &Vertex::pt2);
}

void add_faults(const Table<Fault>& table) {
  table.column<std::uint32_t>("fed", &Fault::fed);
  table.column<std::uint32_t>("type", &Fault::type);
  table.column<std::uint32_t>("count", &Fault::count);
}

void add_hits(const Table<Hit>& table) {
  table.column<std::uint32_t>("module", &Hit::module);
  table.column<float>("x_local", &Hit::x_local);
  table.column<float>("y_local", &Hit::y_local);
  table.column<float>("var_x", &Hit::var_x);
  table.column<float>("var_y", &Hit::var_y);
  table.column<float>("x", &Hit::x);
  table.column<float>("y", &Hit::y);
  table.column<float>("z", &Hit::z);
  table.column<std::int32_t>("iphi", &Hit::iphi);
  table.column<std::uint64_t>("charge", &Hit::charge);
  table.column<std::int32_t>("size_x", &Hit::size_x);
  table.column<std::int32_t>("size_y", &Hit::size_y);
}

void add_pixels(const Table<Pixel>& table) {
  table.column<std::uint32_t>("module", &Pixel::module);
  table.column<std::uint32_t>("row", &Pixel::row);
  table.column<std::uint32_t>("column", &Pixel::column);
  table.column<std::uint32_t>("adc", &Pixel::adc);
  table.column<std::uint32_t>("charge", &Pixel::charge);
  table.column<std::int32_t>("hit", &Pixel::hit);
}

Output count(const char* name, std::uint32_t Counts::*member) {
  return {tensor<std::uint32_t>(name, 1), nullptr, [](const Verdict& /*verdict*/) { return 1; },
          [member](const Verdict& verdict, std::byte* out) {
            std::memcpy(out, &(verdict.result.counts.*member), sizeof(std::uint32_t));
          }};
}

/// As UINT8, since SONIC cannot read BYTES.
Output text(const char* name, std::string ConditionsSource::*member) {
  return {tensor<std::uint8_t>(name, kAny), nullptr,
          [member](const Verdict& verdict) { return (verdict.conditions->*member).size(); },
          [member](const Verdict& verdict, std::byte* out) {
            std::ranges::copy(std::as_bytes(std::span(verdict.conditions->*member)), out);
          }};
}

std::vector<Output> make_outputs() {
  std::vector<Output> list = {count("count_modules", &Counts::modules),
                              count("count_words", &Counts::words),
                              count("count_hits", &Counts::hits),
                              count("count_ntuplets", &Counts::ntuplets),
                              count("count_tracks", &Counts::tracks),
                              count("count_vertices", &Counts::vertices),
                              count("count_errors", &Counts::errors),
                              text("conditions", &ConditionsSource::name),
                              text("conditions_hash", &ConditionsSource::hash)};
  add_faults({list, "fault_", &Result::faults});
  add_tracks({list, "track_", &Result::tracks});
  add_vertices({list, "vertex_", &Result::vertices});
  add_hits({list, "hit_", &Result::hits, &KserveSettings::list_hits, &Products::hits});
  add_pixels({list, "pixel_", &Result::pixels, &KserveSettings::list_pixels, &Products::pixels});
  // Apart from the good ones, so that no output depends on which others are asked for.
  add_tracks({list, "rejected_track_", &Result::tracks, &KserveSettings::list_rejected_tracks,
              &Products::rejected_tracks, TrackFilter{.good = false}});
  return list;
}

}  // namespace

std::string Tensor::datatype() const {
  return inference::DataType_Name(type).substr(std::string_view("TYPE_").size());
}

const std::array<Tensor, kInputs>& inputs() {
  static const std::array list = {tensor<std::uint8_t>("raw", kAny),
                                  tensor<std::uint64_t>("event_id", 3, &KserveSettings::list_event_id),
                                  tensor<float>("beam_spot", 3, &KserveSettings::list_beam_spot)};
  return list;
}

const std::vector<Output>& outputs() {
  static const std::vector<Output> list = make_outputs();
  return list;
}

}  // namespace pixeltrack::kserve
