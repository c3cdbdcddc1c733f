// Prepares an n-tuplet for its fit: it chooses the hits to fit, gives them their material, and takes the variation of
// the field out of their positions.
#pragma once

#include <array>

#include "engine/model/reconstruction_settings.h"
#include "engine/physics/cut_tables.h"
#include "engine/physics/ntuplet.h"
#include "engine/physics/track_fit.h"

namespace pixeltrack {

/// The place in an n-tuplet of hit k of the N that are fitted. Spread hits are those nearest to k / N of the n-tuplet's
/// length, and its last.
template <int N>
PIXELTRACK_HD int fitted_place(int k, int hit_count, const FitSettings& settings) {
  if (N == kFewestFitHits || !settings.spread_hits) return k;
  return k == N - 1 ? hit_count - 1 : (2 * k * hit_count + N) / (2 * N);
}

/// The material at fitted hit k. It includes that of the hits which the fit leaves out before its next hit.
template <int N, class LayerOf>
PIXELTRACK_HD float material_at(int k, Path path, LayerOf layer_of, const CutTables& cuts,
                                const FitSettings& settings) {
  if (k == N - 1) return 0;  // a kink at the last hit changes nothing that is measured
  const int first = fitted_place<N>(k, path.hit_count, settings);
  float material = cuts.material[layer_of(path.hit(first))];
  for (int i = first + 1; i < fitted_place<N>(k + 1, path.hit_count, settings); ++i)
    material += cuts.material[layer_of(path.hit(i))];
  return material;
}

/// Turns the hits about the beam to where they would be if the field had its central value everywhere.
///
/// In a solenoid, the azimuth of a particle from the axis advances by B(z) dz / (2 pz), whatever the field's radial
/// part (Busch's theorem). So at a hit it has advanced in proportion to r m, where m is the mean of B / B(0) on the way
/// there. The first and the last hit give the factor.
template <class Real, std::size_t N>
PIXELTRACK_HD void correct_for_field(std::array<FitHit<Real>, N>& hits, const MethodSettings& settings) {
  std::array<Real, N> r;
  std::array<Real, N> excess;  // m - 1
  PIXELTRACK_UNROLL
  for (std::size_t i = 0; i < N; ++i) {
    const Real z2 = square(hits[i].z);
    r[i] = sqrt(dot(hits[i].xy, hits[i].xy));
    excess[i] = z2 * (settings.field_z2 / 3 + z2 * (settings.field_z4 / 5));
  }
  const XY<Real> first = hits[0].xy;
  const XY<Real> last = hits[N - 1].xy;
  const Real advance_per_cm =
      arc_tangent(cross(first, last), dot(first, last)) / (r[N - 1] * (1.F + excess[N - 1]) - r[0] * (1.F + excess[0]));
  PIXELTRACK_UNROLL
  for (std::size_t i = 0; i < N; ++i) {
    const Real angle = advance_per_cm * r[i] * excess[i];  // some hundredths at most, so its square is the last term
    hits[i].xy = turned(hits[i].xy, 1.F - 0.5F * square(angle), angle);
  }
}

}  // namespace pixeltrack
