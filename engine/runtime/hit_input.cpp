#include "engine/runtime/hit_input.h"

#include <fmt/core.h>

#include <bitset>
#include <cmath>

#include "engine/conditions/conditions.h"
#include "engine/runtime/limits.h"

namespace pixeltrack {
namespace {

// Far beyond any detector, and near enough that no product in the reconstruction overflows or is lost to underflow.
constexpr float kMaxCoordinate = 1e4F;  // cm
constexpr float kMinVariance = 1e-14F;  // cm^2
constexpr float kMaxVariance = 1e8F;

template <class T>
void check_column(const char* name, std::span<const T> column, std::size_t rows, T low, T high) {
  if (column.size() != rows) {
    throw InvalidEvent(fmt::format("the hits' columns differ in length: `module` has {} rows, and `{}` has {}", rows,
                                   name, column.size()));
  }
  for (std::size_t row = 0; row < rows; ++row) {
    const T value = column[row];
    if (value >= low && value <= high) continue;
    if (!std::isfinite(static_cast<double>(value))) {
      throw InvalidEvent(fmt::format("`{}` of hit {} is not finite: it is {}", name, row, value));
    }
    throw InvalidEvent(fmt::format("`{}` of hit {} is {}, but must be from {} to {}", name, row, value, low, high));
  }
}

void check_hits(const HitInput& hits, const Detector& detector, const Limits& limits) {
  const std::size_t rows = hits.module.size();
  check_limit(Limit::kHits, static_cast<std::int64_t>(rows), limits);
  for (std::size_t row = 0; row < rows; ++row) {
    if (hits.module[row] < detector.modules.size()) continue;
    throw InvalidEvent(fmt::format("hit {} is on the unknown module {}: the detector `{}` has modules 0 to {}", row,
                                   hits.module[row], detector.name, detector.module_count() - 1));
  }
  check_column("x", hits.x, rows, -kMaxCoordinate, kMaxCoordinate);
  check_column("y", hits.y, rows, -kMaxCoordinate, kMaxCoordinate);
  check_column("z", hits.z, rows, -kMaxCoordinate, kMaxCoordinate);
  check_column("var_x", hits.var_x, rows, kMinVariance, kMaxVariance);
  check_column("var_y", hits.var_y, rows, kMinVariance, kMaxVariance);
  if (!hits.size_y.empty()) check_column<std::int32_t>("size_y", hits.size_y, rows, INT16_MIN, INT16_MAX);
}

/// The input says nothing of a hit's charge or its size in x, so those stay 0.
Hit as_reported(const InputHit& hit, const Module& module, const BeamSpot& beam_spot) {
  const auto along = [&](const std::array<float, 3>& axis) {
    return (hit.x + beam_spot.x - module.centre[0]) * axis[0] + (hit.y + beam_spot.y - module.centre[1]) * axis[1] +
           (hit.z + beam_spot.z - module.centre[2]) * axis[2];
  };
  return {.module = static_cast<std::uint16_t>(hit.module),
          .iphi = static_cast<std::int16_t>(integer_azimuth(hit.x, hit.y)),
          .size_y = static_cast<std::int16_t>(hit.size_y),
          .x_local = along(module.x_axis),
          .y_local = along(module.y_axis),
          .var_x = hit.var_x,
          .var_y = hit.var_y,
          .x = hit.x,
          .y = hit.y,
          .z = hit.z};
}

}  // namespace

std::string rule_for_beam_spots() {
  return fmt::format(
      "the beam spot must be finite, and within {0} cm of the origin on each axis; "
      "its widths must be from 0 to {0} cm, and its slopes from -1 to 1",
      kMaxBeamOffset);
}

void check_input(const Event& event, const Detector& detector, bool has_readout, const Limits& limits) {
  if (!event.fragments.empty()) {
    if (event.hits) throw InvalidEvent("the event has both raw fragments and hits; give one or the other");
    if (!has_readout) {
      throw InvalidEvent(fmt::format(
          "the conditions of the detector `{}` have no readout, so they take hits and no raw data", detector.name));
    }
  }
  if (event.hits) check_hits(*event.hits, detector, limits);
}

void check_products(const Products& wanted, const MethodSettings& settings) {
  if (wanted.least_grade > Grade::kHighPurity) throw InvalidEvent("`products.least_grade` is no grade");
  if (wanted.long_tracks || wanted.stop_after_hits || !settings.has_long_tracks()) return;
  throw InvalidEvent(
      "this preset makes tracks of more than five hits, so the event must set `products.long_tracks`; with KServe, ask "
      "for the output `track_all_hits`");
}

InputHit row_of(const HitInput& hits, std::size_t row, const BeamSpot& beam_spot) {
  const BeamSpot origin = hits.from_beam_spot ? BeamSpot() : beam_spot;
  return {hits.x[row] - origin.x,
          hits.y[row] - origin.y,
          hits.z[row] - origin.z,
          hits.var_x[row],
          hits.var_y[row],
          static_cast<std::int32_t>(hits.module[row]),
          hits.size_y.empty() ? 0 : hits.size_y[row]};
}

void copy_input_hits(const HitInput& hits, const BeamSpot& beam_spot, InputHit* rows) {
  for (std::size_t row = 0; row < hits.module.size(); ++row) rows[row] = row_of(hits, row, beam_spot);
}

void report_input_hits(const HitInput& hits, bool lists_hits, const Detector& detector, const BeamSpot& beam_spot,
                       Result& result) {
  std::bitset<kMaxModules> has_hits;
  for (const std::uint32_t module : hits.module) has_hits.set(module);
  result.counts.modules = has_hits.count();
  result.counts.hits = hits.module.size();
  if (!lists_hits) return;
  for (std::size_t row = 0; row < hits.module.size(); ++row) {
    result.hits.push_back(as_reported(row_of(hits, row, beam_spot), detector.modules[hits.module[row]], beam_spot));
  }
}

}  // namespace pixeltrack
