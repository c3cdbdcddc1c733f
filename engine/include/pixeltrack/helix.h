// Follows a track's helix through the detector, and measures how far it passes from a vertex. Lengths are in cm, and
// momenta in GeV. The field is taken as uniform, and scattering beyond the first layer is left out of the errors.
#pragma once

#include <array>
#include <cmath>
#include <cstddef>
#include <optional>

#include "pixeltrack/result.h"

namespace pixeltrack {

/// A track at one point of its helix, in the detector's frame.
struct TrackState {
  std::array<double, 3> position = {};
  std::array<double, 3> momentum = {};
  /// Of (x, y, z, px, py, pz). The point stays on the surface that was asked for, so it has no error across that.
  std::array<std::array<double, 6>, 6> covariance = {};
};

struct ImpactParameter {
  double value = 0;
  double error = 0;

  double significance() const { return value / error; }
};

/// Not part of the public interface.
namespace internal {

using Parameters = std::array<double, 5>;  ///< as in `Track`
using Point = std::array<double, 6>;       ///< position and momentum

/// The point after an arc of `s` in x-y from the closest approach to the beam. Positive tracks run clockwise.
inline Point point_on_helix(const Parameters& parameters, const Result& result, double s) {
  const auto [phi, tip, q_over_pt, cot_theta, zip] = parameters;
  const double half_turn = q_over_pt * result.field * s / 2;
  const double chord = half_turn == 0 ? s : s * std::sin(half_turn) / half_turn;
  const double pt = 1 / std::abs(q_over_pt);
  return {result.beam_spot.x + tip * std::sin(phi) + chord * std::cos(phi - half_turn),
          result.beam_spot.y - tip * std::cos(phi) + chord * std::sin(phi - half_turn),
          result.beam_spot.z + zip + cot_theta * s,
          pt * std::cos(phi - 2 * half_turn),
          pt * std::sin(phi - 2 * half_turn),
          pt * cot_theta};
}

/// The arc at which the helix first reaches `radius` from the detector's axis on its way out. It is not a number if the
/// helix never does.
inline double arc_to_radius(const Parameters& parameters, const Result& result, double radius) {
  const double curvature = parameters[2] * result.field;
  const Point start = point_on_helix(parameters, result, 0);
  const double ahead = start[0] * std::cos(parameters[0]) + start[1] * std::sin(parameters[0]);
  const double right = start[0] * std::sin(parameters[0]) - start[1] * std::cos(parameters[0]);
  // With u = 2 tan(turn / 2) / curvature, the condition on the radius is a u^2 + 2 ahead u = gap.
  const double gap = radius * radius - start[0] * start[0] - start[1] * start[1];
  const double a = 1 + curvature * right - curvature * curvature * gap / 4;
  const double u = gap / (ahead + std::sqrt(ahead * ahead + a * gap));
  return 2 * std::atan(curvature * u / 2) / curvature;
}

/// `arc_of(parameters)` gives the arc to the surface. The errors are carried there by central differences.
template <class ArcOf>
std::optional<TrackState> state_on_surface(const Track& track, const Result& result, ArcOf arc_of) {
  const Parameters parameters = {track.phi, track.tip, track.q_over_pt, track.cot_theta, track.zip};
  if (!track.fitted || result.field == 0 || !(arc_of(parameters) >= 0)) return std::nullopt;
  const auto point_of = [&](const Parameters& given) { return point_on_helix(given, result, arc_of(given)); };
  const Point point = point_of(parameters);
  TrackState state = {{point[0], point[1], point[2]}, {point[3], point[4], point[5]}};
  std::array<Point, 5> derivatives = {};
  for (std::size_t i = 0; i < 5; ++i) {
    const double step = i == 2 ? 1e-5 * parameters[i] : 1e-6;  // q/pT must keep its sign
    Parameters above = parameters;
    Parameters below = parameters;
    above[i] += step;
    below[i] -= step;
    const Point high = point_of(above);
    const Point low = point_of(below);
    for (std::size_t k = 0; k < 6; ++k) derivatives[i][k] = (high[k] - low[k]) / (2 * step);
  }
  for (int i = 0; i < 5; ++i) {
    for (int j = 0; j < 5; ++j) {
      const double given = track.covariance[i < j ? Track::covariance_index(i, j) : Track::covariance_index(j, i)];
      for (std::size_t k = 0; k < 36; ++k)
        state.covariance[k / 6][k % 6] += derivatives[i][k / 6] * given * derivatives[j][k % 6];
    }
  }
  return std::isfinite(point[0] + state.covariance[0][0]) ? std::optional(state) : std::nullopt;
}

}  // namespace internal

/// Where one of the result's tracks first reaches `radius` from the detector's axis. Gives nothing if it never does, if
/// it is not fitted, or if the result has no field.
inline std::optional<TrackState> state_at_radius(const Track& track, const Result& result, double radius) {
  return internal::state_on_surface(track, result, [&](const internal::Parameters& parameters) {
    return internal::arc_to_radius(parameters, result, radius);
  });
}

/// The same for the plane at `z` in the detector's frame.
inline std::optional<TrackState> state_at_z(const Track& track, const Result& result, double z) {
  return internal::state_on_surface(track, result, [&](const internal::Parameters& parameters) {
    return (z - result.beam_spot.z - parameters[4]) / parameters[3];
  });
}

/// The distance in x-y between a track and a vertex near the beam, with the errors of both. It is positive if the track
/// crosses a jet of azimuth `jet_phi` ahead of the vertex, as the tracks of a b hadron's decay do.
inline ImpactParameter impact_parameter(const Track& track, const VertexPosition& vertex, double jet_phi) {
  const double sin = std::sin(double{track.phi});
  const double cos = std::cos(double{track.phi});
  const double distance = track.tip - (vertex.x * sin - vertex.y * cos);
  const double ahead = vertex.x * cos + vertex.y * sin;
  const std::array<float, 6>& c = vertex.covariance;
  const double variance = track.variance(1) - 2 * ahead * track.covariance[Track::covariance_index(0, 1)] +
                          ahead * ahead * track.variance(0) + sin * sin * c[0] - 2 * sin * cos * c[1] +
                          cos * cos * c[3];
  return {std::sin(track.phi - jet_phi) < 0 ? -distance : distance, std::sqrt(variance)};
}

}  // namespace pixeltrack
