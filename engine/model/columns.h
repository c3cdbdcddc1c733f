// The columns of each table, declared once. The protobuf conversions, the KServe tensors and the CSV tables loop over
// these lists. result.h, reconstruction.proto and the Python dataclasses spell the columns out for their readers, and
// tests/service/columns_test.cpp holds each of them against the lists.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <tuple>
#include <type_traits>

#include "pixeltrack/result.h"

namespace pixeltrack::columns {

/// A column that is a member of a struct and a field of a protobuf message, under one name. The macros below make the
/// accessors. They are generic lambdas, so that this header needs nothing of protobuf.
template <class WireType, class Value, class Read, class Write>
struct Stored {
  /// The type of a row's entry in a message or tensor: a number, an array of numbers, or `HitList`.
  using Wire = WireType;
  static constexpr bool kIsStored = true;

  std::string_view name;
  int number;   ///< of the field in the message
  Value value;  ///< `value(row)` is a reference to the member
  Read read;    ///< `read(message)` gives the field
  Write write;  ///< `write(message)` gives the field for changing; a single number is set by `write(message, number)`
};

/// A column that follows from the stored columns. Messages leave it out.
template <class WireType, class Value>
struct Computed {
  using Wire = WireType;
  static constexpr bool kIsStored = false;

  std::string_view name;
  Value value;  ///< `value(row)` computes the entry
};

template <class Column>
using WireOf = typename std::remove_cvref_t<Column>::Wire;  // NOLINT(readability-redundant-typename): for clang 14
template <class Column>
inline constexpr bool kIsStored = std::remove_cvref_t<Column>::kIsStored;

/// The wire type of `Track::hits`, which has `hit_count` entries for each track.
struct HitList {};

template <class Wire, class Value, class Read, class Write>
constexpr Stored<Wire, Value, Read, Write> stored(std::string_view name, int number, Value value, Read read,
                                                  Write write) {
  return {name, number, value, read, write};
}

template <class Wire, class Value>
constexpr Computed<Wire, Value> computed(std::string_view name, Value value) {
  return {name, value};
}

/// Calls `visit` with each column of a tuple, in order.
template <class Columns, class Visit>
constexpr void for_each(const Columns& list, Visit visit) {
  std::apply([&](const auto&... column) { (visit(column), ...); }, list);
}

/// Programs rely on the places of the `fixed` columns, which are those of release 0.1. A new column goes at the end of
/// `added`. It then comes last in its CSV table, KServe's models give it only to requests that name it, and it keeps
/// its default where a message leaves it out.
template <class Fixed, class Added>
struct Table {
  constexpr Table(std::string_view message_name, Fixed fixed_columns, Added added_columns)
      : name(message_name), fixed(fixed_columns), added(added_columns) {}

  constexpr auto all() const { return std::tuple_cat(fixed, added); }

  std::string_view name;  ///< of the protobuf message and of the Python class
  Fixed fixed;
  Added added;
};

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and names
#define PIXELTRACK_FIELD(Wire, name, number, write)               \
  stored<Wire>(                                                   \
      #name, number, [](auto& row) -> auto& { return row.name; }, \
      [](const auto& message) -> decltype(auto) { return message.name(); }, write)
#define PIXELTRACK_COLUMN(Wire, name, number) \
  PIXELTRACK_FIELD(                           \
      Wire, name, number, [](auto& message) -> auto& { return *message.mutable_##name(); })
#define PIXELTRACK_COUNT(name, number) \
  PIXELTRACK_FIELD(std::uint32_t, name, number, [](auto& message, std::uint32_t count) { message.set_##name(count); })
// NOLINTEND(bugprone-macro-parentheses)

using Covariance = decltype(Track::covariance);
using PositionCovariance = decltype(VertexPosition::covariance);

// clang-format off

/// A table of one row, whose fields are single numbers.
inline constexpr Table kCounts("Counts",
  std::tuple(
    PIXELTRACK_COUNT(modules, 1),
    PIXELTRACK_COUNT(words, 2),
    PIXELTRACK_COUNT(hits, 3),
    PIXELTRACK_COUNT(ntuplets, 4),
    PIXELTRACK_COUNT(tracks, 5),
    PIXELTRACK_COUNT(vertices, 6),
    PIXELTRACK_COUNT(errors, 7)),
  std::tuple(
    PIXELTRACK_COUNT(bunch_crossing, 8)));

inline constexpr Table kFaults("Faults",
  std::tuple(
    PIXELTRACK_COLUMN(std::uint32_t, fed, 1),
    PIXELTRACK_COLUMN(std::uint32_t, type, 2),
    PIXELTRACK_COLUMN(std::uint32_t, count, 3)),
  std::tuple());

inline constexpr Table kFedErrors("FedErrors",
  std::tuple(
    PIXELTRACK_COLUMN(std::uint32_t, fed, 1),
    PIXELTRACK_COLUMN(std::uint32_t, link, 2),
    PIXELTRACK_COLUMN(std::uint32_t, cms_type, 3),
    PIXELTRACK_COLUMN(std::uint32_t, count, 4)),
  std::tuple());

inline constexpr Table kTracks("Tracks",
  std::tuple(
    computed<float>("pt", [](const Track& track) { return track.fitted ? track.pt() : 0; }),
    computed<float>("eta", [](const Track& track) { return track.eta(); }),
    computed<std::int32_t>("charge", [](const Track& track) { return track.fitted ? track.charge() : 0; }),
    PIXELTRACK_COLUMN(float, phi, 1),
    PIXELTRACK_COLUMN(float, tip, 2),
    PIXELTRACK_COLUMN(float, q_over_pt, 3),
    PIXELTRACK_COLUMN(float, cot_theta, 4),
    PIXELTRACK_COLUMN(float, zip, 5),
    PIXELTRACK_COLUMN(Covariance, covariance, 6),
    PIXELTRACK_COLUMN(float, chi2, 7),
    PIXELTRACK_COLUMN(bool, fitted, 8),
    PIXELTRACK_COLUMN(std::uint32_t, quality, 9),
    PIXELTRACK_COLUMN(std::int32_t, vertex, 10),
    PIXELTRACK_COLUMN(std::uint32_t, hit_count, 11),
    PIXELTRACK_COLUMN(HitList, hits, 12)),
  std::tuple(
    PIXELTRACK_COLUMN(std::uint32_t, grade, 13),
    PIXELTRACK_COLUMN(float, score, 14),
    PIXELTRACK_COLUMN(std::int32_t, nearest_vertex, 15),
    PIXELTRACK_COLUMN(std::uint64_t, layers, 16)));

inline constexpr Table kVertices("Vertices",
  std::tuple(
    PIXELTRACK_COLUMN(float, z, 1),
    PIXELTRACK_COLUMN(float, weight, 2),
    PIXELTRACK_COLUMN(float, chi2, 3),
    PIXELTRACK_COLUMN(std::int32_t, ndof, 4),
    PIXELTRACK_COLUMN(float, pt2, 5)),
  std::tuple());

inline constexpr Table kHits("Hits",
  std::tuple(
    PIXELTRACK_COLUMN(std::uint32_t, module, 1),
    PIXELTRACK_COLUMN(float, x_local, 2),
    PIXELTRACK_COLUMN(float, y_local, 3),
    PIXELTRACK_COLUMN(float, var_x, 4),
    PIXELTRACK_COLUMN(float, var_y, 5),
    PIXELTRACK_COLUMN(float, x, 6),
    PIXELTRACK_COLUMN(float, y, 7),
    PIXELTRACK_COLUMN(float, z, 8),
    PIXELTRACK_COLUMN(std::int32_t, iphi, 9),
    PIXELTRACK_COLUMN(std::uint64_t, charge, 10),
    PIXELTRACK_COLUMN(std::int32_t, size_x, 11),
    PIXELTRACK_COLUMN(std::int32_t, size_y, 12)),
  std::tuple());

inline constexpr Table kPixels("Pixels",
  std::tuple(
    PIXELTRACK_COLUMN(std::uint32_t, module, 1),
    PIXELTRACK_COLUMN(std::uint32_t, row, 2),
    PIXELTRACK_COLUMN(std::uint32_t, column, 3),
    PIXELTRACK_COLUMN(std::uint32_t, adc, 4),
    PIXELTRACK_COLUMN(std::uint32_t, charge, 5),
    PIXELTRACK_COLUMN(std::int32_t, hit, 6)),
  std::tuple());

inline constexpr Table kTrackHits("TrackHits",
  std::tuple(
    PIXELTRACK_COLUMN(std::uint32_t, hit, 1),
    PIXELTRACK_COLUMN(std::uint32_t, detector_id, 2),
    PIXELTRACK_COLUMN(std::uint32_t, module, 3),
    PIXELTRACK_COLUMN(std::uint32_t, layer, 4),
    PIXELTRACK_COLUMN(float, x_local, 5),
    PIXELTRACK_COLUMN(float, y_local, 6),
    PIXELTRACK_COLUMN(float, var_x, 7),
    PIXELTRACK_COLUMN(float, var_y, 8),
    PIXELTRACK_COLUMN(float, x, 9),
    PIXELTRACK_COLUMN(float, y, 10),
    PIXELTRACK_COLUMN(float, z, 11)),
  std::tuple());

inline constexpr Table kVertexPositions("VertexPositions",
  std::tuple(
    PIXELTRACK_COLUMN(float, x, 1),
    PIXELTRACK_COLUMN(float, y, 2),
    PIXELTRACK_COLUMN(float, z, 3),
    PIXELTRACK_COLUMN(PositionCovariance, covariance, 4),
    PIXELTRACK_COLUMN(float, chi2, 5),
    PIXELTRACK_COLUMN(std::int32_t, ndof, 6)),
  std::tuple());

/// The columns of `HitInput` and of `OwnedHits`. These structs hold whole columns, so `value` gives a span or a vector.
inline constexpr std::tuple kHitInput(
    PIXELTRACK_COLUMN(std::uint32_t, module, 1),
    PIXELTRACK_COLUMN(float, x, 2),
    PIXELTRACK_COLUMN(float, y, 3),
    PIXELTRACK_COLUMN(float, z, 4),
    PIXELTRACK_COLUMN(float, var_x, 5),
    PIXELTRACK_COLUMN(float, var_y, 6),
    PIXELTRACK_COLUMN(std::int32_t, size_y, 7));

// clang-format on

#undef PIXELTRACK_COUNT
#undef PIXELTRACK_COLUMN
#undef PIXELTRACK_FIELD

}  // namespace pixeltrack::columns
