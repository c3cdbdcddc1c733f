// From a cluster to a hit, by the "generic" algorithm of CMS: the middle of the
// cluster's inner pixels, corrected by how its two edges share their charge.
#pragma once

#include <array>

#include "engine/model/reconstruction_settings.h"
#include "engine/phase1/readout.h"
#include "engine/physics/space_point.h"
#include "pixeltrack/event.h"
#include "pixeltrack/result.h"

namespace pixeltrack {

/// A cluster's extent along rows or columns, and the charge summed at each end.
template <class Int>
struct ClusterExtent {
  Int low;
  Int high;
  Int low_charge;
  Int high_charge;
};

/// Where a row or a column lies, in pitches. A big pixel is two wide.
template <class Int>
struct PixelEdges {
  Int lower;
  Int upper;
};

/// Where pixels lie along local x.
struct Rows {
  static constexpr int kCount = kModuleRows;
  static constexpr float kMiddle = kChipRows + 1;

  template <class Int>
  static PIXELTRACK_HD PixelEdges<Int> edges(Int row) {
    const Int past_first_big = add_if(row > kChipRows - 1, row, Int(1));
    return {add_if(row > kChipRows, past_first_big, Int(1)), add_if(row > kChipRows - 2, past_first_big + 1, Int(1))};
  }
};

/// Where pixels lie along local y.
struct Columns {
  static constexpr int kCount = kModuleColumns;
  static constexpr float kMiddle = 4 * (kChipColumns + 2);

  template <class Int>
  static PIXELTRACK_HD PixelEdges<Int> edges(Int column) {
    const Int chip = short_product(column, 1261) >> 16;  // column / 52, exactly, up to 416
    const Int in_chip = column - short_product(chip, kChipColumns);
    const Int past_earlier_chips = column + chip + chip;
    return {add_if(in_chip > 0, past_earlier_chips, Int(1)),
            add_if(in_chip > kChipColumns - 2, past_earlier_chips + 2, Int(1))};
  }
};

/// `ModuleAxis` for any number type.
template <class Real>
struct AxisGeometry {
  Real shift;
  Real charge_width;
  Real origin;
  std::array<Real, 3> sigma;
  std::array<Real, 3> direction;
};

/// What hits need of a `ModuleGeometry`, for any number type.
template <class Real>
struct Sensor {
  AxisGeometry<Real> x;
  AxisGeometry<Real> y;
  Real origin_z;
  Real thickness;
  std::array<Real, 3> centre;
  IntOf<Real> layer;
};

PIXELTRACK_HD Sensor<float> make_sensor(const ModuleGeometry& geometry, int layer, const SensorSizes& sizes) {
  const ModuleAxis& x = geometry.x;
  const ModuleAxis& y = geometry.y;
  return {{x.shift, x.charge_width, x.origin, x.sigma, x.direction},
          {y.shift, y.charge_width, y.origin, y.sigma, y.direction},
          geometry.origin_z,
          layer < kBarrelLayers ? sizes.barrel_thickness : sizes.disk_thickness,
          geometry.centre,
          layer};
}

template <class Real>
struct LocalCoordinate {
  Real position;
  Real variance;
  IntOf<Real> size;  ///< eighths of a pixel; negative at the module's border
};

/// `Grid` is `Rows` or `Columns`.
template <class Grid, class Real, class Int>
PIXELTRACK_HD LocalCoordinate<Real> local_coordinate(const ClusterExtent<Int>& cluster, const Sensor<Real>& sensor,
                                                     const AxisGeometry<Real>& axis, float pitch, float border_sigma) {
  constexpr int kMaxSize = 1023;
  const auto [outer_low, inner_low] = Grid::edges(cluster.low);
  const auto [inner_high, outer_high] = Grid::edges(cluster.high);
  const Int inner_width = inner_high - inner_low;
  const Int low_width = inner_low - outer_low;
  const Int whole_width = outer_high - outer_low;
  const Int end_widths = whole_width - inner_width;
  const Real middle = axis.shift + pitch * (0.5F * to_real(inner_low + inner_high) - Grid::kMiddle);

  // If a cluster is two pixels wide, the angle of a track from the origin tells how far its charge reaches into them.
  const Real cot = (middle - axis.origin) / -sensor.origin_z;
  const Real reach = abs(sensor.thickness * cot - axis.charge_width) - pitch * to_real(inner_width);
  const Mask<Real> reach_is_known = cluster.high == cluster.low + 1 && reach >= 0.F && reach <= pitch;
  const Real width = select(reach_is_known, reach, 0.5F * pitch * to_real(end_widths));
  const Real asymmetry =
      to_real(cluster.high_charge - cluster.low_charge) / to_real(cluster.high_charge + cluster.low_charge);

  const Mask<Real> at_border = cluster.low == 0 || cluster.high == Grid::kCount - 1;
  const Int size = min(Int(kMaxSize), (whole_width << 3) - truncate(8.F * abs(asymmetry)));
  const Real one_pixel_sigma = select(low_width > 1, axis.sigma[2], axis.sigma[1]);
  const Real sigma = select(cluster.high > cluster.low, axis.sigma[0], one_pixel_sigma);
  return {middle + 0.5F * width * asymmetry, square(select(at_border, Real(border_sigma), sigma)),
          negate_if(at_border, size)};
}

template <class Real>
struct MeasuredHit {
  LocalCoordinate<Real> local_x;
  LocalCoordinate<Real> local_y;
  Position<Real> position;  ///< from the beam spot
  IntOf<Real> iphi;
};

template <class Real>
struct LocalPoint {
  LocalCoordinate<Real> x;
  LocalCoordinate<Real> y;
};

template <class Real, class Int>
PIXELTRACK_HD LocalPoint<Real> measure_locally(const ClusterExtent<Int>& rows, const ClusterExtent<Int>& columns,
                                               const Sensor<Real>& sensor, const SensorSizes& sizes,
                                               const ClusterSettings& settings) {
  auto u = local_coordinate<Rows>(rows, sensor, sensor.x, sizes.pitch_x, settings.border_sigma_x);
  auto v = local_coordinate<Columns>(columns, sensor, sensor.y, sizes.pitch_y, settings.border_sigma_y);
  if (settings.raises_errors) {
    const auto least = [&](float MinSigmas::*sigma) PIXELTRACK_LAMBDA {
      const Real outside_layer0 =
          select(sensor.layer < kBarrelLayers, Real(settings.barrel_sigmas.*sigma), Real(settings.disk_sigmas.*sigma));
      return square(select(sensor.layer < 1, Real(settings.layer0_sigmas.*sigma), outside_layer0));
    };
    u.variance = max(u.variance, select(rows.high > rows.low, least(&MinSigmas::x), least(&MinSigmas::single_x)));
    v.variance = max(v.variance, select(columns.high > columns.low, least(&MinSigmas::y), least(&MinSigmas::single_y)));
  }
  return {u, v};
}

/// Takes a point of a module into the detector's frame.
template <class Real>
PIXELTRACK_HD MeasuredHit<Real> place_hit(const LocalPoint<Real>& point, const Sensor<Real>& sensor,
                                          const BeamSpot& beam_spot) {
  const auto& [u, v] = point;
  const std::array<float, 3> beam = {beam_spot.x, beam_spot.y, beam_spot.z};
  std::array<Real, 3> p;
  PIXELTRACK_UNROLL
  for (int i = 0; i < 3; ++i) {
    p[i] = u.position * sensor.x.direction[i] + v.position * sensor.y.direction[i] + sensor.centre[i] - beam[i];
  }
  return {u, v, make_position(p[0], p[1], p[2]), integer_azimuth(p[0], p[1])};
}

template <class Real, class Int>
PIXELTRACK_HD MeasuredHit<Real> measure_hit(const ClusterExtent<Int>& rows, const ClusterExtent<Int>& columns,
                                            const Sensor<Real>& sensor, const SensorSizes& sizes,
                                            const BeamSpot& beam_spot, const ClusterSettings& settings) {
  return place_hit(measure_locally(rows, columns, sensor, sizes, settings), sensor, beam_spot);
}

/// CMS does not trust the sizes of real clusters on the odd ladders of layer 0. `Int` may be a SIMD pack.
template <class Int>
PIXELTRACK_HD auto has_unreliable_sizes(Int module) {
  return module < kLayer0Modules && (module & kModulesPerLadder) > 0;
}

template <class Real, class Int>
PIXELTRACK_HD SpacePoint<Real> make_space_point(const MeasuredHit<Real>& hit, Int layer, Int module,
                                                bool ideal_conditions) {
  const Int size = size_for_shape_cuts(hit.local_y.size, has_unreliable_sizes(module), ideal_conditions);
  return {hit.position, hit.iphi, size, layer, module};
}

PIXELTRACK_HD Hit make_hit(const MeasuredHit<float>& hit, int module, std::uint64_t charge) {
  return {.module = static_cast<std::uint16_t>(module),
          .iphi = static_cast<std::int16_t>(hit.iphi),
          .size_x = static_cast<std::int16_t>(hit.local_x.size),
          .size_y = static_cast<std::int16_t>(hit.local_y.size),
          .x_local = hit.local_x.position,
          .y_local = hit.local_y.position,
          .var_x = hit.local_x.variance,
          .var_y = hit.local_y.variance,
          .x = hit.position.x,
          .y = hit.position.y,
          .z = hit.position.z,
          .charge = charge};
}

}  // namespace pixeltrack
