// Could two hits on different layers belong to one prompt track?
#pragma once

#include "engine/model/reconstruction_settings.h"
#include "engine/phase1/hit_position.h"
#include "engine/physics/functions.h"

namespace pixeltrack {

/// All that the cuts on doublets and links read of a hit.
template <class Real>
struct SpacePoint {
  Position<Real> at;
  IntOf<Real> iphi;
  IntOf<Real> shape_size;  ///< see `size_for_shape_cuts`
  IntOf<Real> layer;
  IntOf<Real> module;
};

/// The limits of a `LayerPair`, for any number type.
template <class Real>
struct PairCuts {
  IntOf<Real> max_delta_iphi;
  Real min_z;
  Real max_z;
  Real max_delta_r;
};

PIXELTRACK_HD PairCuts<float> pair_cuts(const LayerPair& pair) {
  return {pair.max_delta_iphi, pair.min_z, pair.max_z, pair.max_delta_r};
}

template <class Int>
PIXELTRACK_HD Int pair_index(Int inner_layer, Int outer_layer) {
  return inner_layer * kLayers + outer_layer;
}

/// The pairs in use, for looking up by layer.
struct PairTable {
  std::array<PairCuts<float>, kLayers * kLayers> cuts;  ///< by `pair_index`
  std::array<bool, kLayers * kLayers> starts_tracks;
  std::array<bool, kLayers> is_middle_layer;  ///< has pairs both inward and outward
};

PIXELTRACK_HD PairTable make_pair_table(const ReconstructionSettings& settings) {
  PairTable table = {};
  for (const LayerPair& pair : settings.doublets.pairs) {
    if (!settings.uses(pair)) continue;
    table.cuts[pair_index(pair.inner, pair.outer)] = pair_cuts(pair);
    table.starts_tracks[pair_index(pair.inner, pair.outer)] = settings.starts_tracks(pair);
    for (const LayerPair& next : settings.doublets.pairs) {
      if (next.inner == pair.outer && settings.uses(next)) table.is_middle_layer[pair.outer] = true;
    }
  }
  return table;
}

/// The cluster's size in y, or 0 if it is not to be trusted. In real data taking that is so on the odd ladders of
/// layer 0.
template <class Int>
PIXELTRACK_HD Int size_for_shape_cuts(Int size_y, Int module, bool ideal_conditions) {
  if (ideal_conditions) return size_y;
  return select(module < kLayer0Modules && (module & kModulesPerLadder) > 0, Int(0), size_y);
}

template <class Real, class Int>
PIXELTRACK_HD SpacePoint<Real> make_space_point(const MeasuredHit<Real>& hit, Int layer, Int module,
                                                bool ideal_conditions) {
  return {hit.position, hit.iphi, size_for_shape_cuts(hit.local_y.size, module, ideal_conditions), layer, module};
}

template <class Real>
PIXELTRACK_HD Mask<Real> is_in_z_range(Real inner_z, const PairCuts<Real>& cuts) {
  return all_of(inner_z >= cuts.min_z, inner_z <= cuts.max_z);
}

template <class Real>
struct RZ {
  Real r;
  Real z;
};

template <class Real>
PIXELTRACK_HD RZ<Real> in_rz(const SpacePoint<Real>& point) {
  return {point.at.r, point.at.z};
}

/// True if the line through both hits crosses the beam axis within `max_z0`.
template <class Real>
PIXELTRACK_HD Mask<Real> points_to_luminous_region(RZ<Real> inner, RZ<Real> outer, Real max_delta_r, Real max_z0) {
  const Real dr = outer.r - inner.r;
  // z0 * dr rather than z0: no division, and finite when dr is zero.
  const Real z0_dr = inner.z * outer.r - inner.r * outer.z;
  return all_of(dr >= 0.F, dr <= max_delta_r, abs(z0_dr) <= max_z0 * dr);
}

/// True if the circle through the origin and both hits has at least `min_radius`.
template <class Real>
PIXELTRACK_HD Mask<Real> is_stiff_enough(Real inner_r, Real outer_r, IntOf<Real> delta_iphi, float min_radius) {
  const Real delta_phi = to_real(delta_iphi) * (kPi / 32768);
  return square(delta_phi) * (4.F * min_radius * min_radius - inner_r * outer_r) <= square(outer_r - inner_r);
}

template <class Int>
PIXELTRACK_HD Mask<Int> is_too_short_for_disk(Int shape_size, Int layer, const ShapeCuts& cuts) {
  const Int min_size =
      select(layer == 0, Int(cuts.layer0_min_size), select(layer == 1, Int(cuts.layer1_min_size), Int(0)));
  return shape_size > 0 && shape_size < min_size;
}

/// The longer a track's way through a barrel sensor, the longer its cluster in y.
template <class Real>
PIXELTRACK_HD Mask<Real> shapes_agree(const SpacePoint<Real>& inner, const SpacePoint<Real>& outer,
                                      const ShapeCuts& cuts) {
  using Int = IntOf<Real>;
  constexpr float kBeyondAnySize = 1e7F;
  const Int size = inner.shape_size;
  const Mask<Real> from_layer0 = inner.layer == 0;

  const Int max_difference = select(from_layer0, Int(cuts.layer0_max_difference), Int(cuts.max_difference));
  const Mask<Real> fails_in_barrel = outer.shape_size > 0 && abs(outer.shape_size - size) > max_difference;

  const Real slope = abs((outer.at.z - inner.at.z) / (outer.at.r - inner.at.r));
  const Int expected = truncate(min(cuts.size_per_slope * slope + 0.5F, Real(kBeyondAnySize)));
  const Mask<Real> fails_to_disk =
      is_too_short_for_disk(size, inner.layer, cuts) || abs(size - expected) > cuts.max_residual;

  const Mask<Real> to_barrel = outer.layer < kBarrelLayers;
  const Mask<Real> tested = size > 0 && inner.layer < kBarrelLayers;
  return !(tested && ((to_barrel && fails_in_barrel) || (!to_barrel && fails_to_disk)));
}

/// `cuts` are those of the hits' pair of layers.
template <class Real>
PIXELTRACK_HD Mask<Real> is_doublet(const SpacePoint<Real>& inner, const SpacePoint<Real>& outer,
                                    const PairCuts<Real>& cuts, const DoubletSettings& settings) {
  const IntOf<Real> delta_iphi = abs(wrap_to_16_bits(outer.iphi - inner.iphi));
  return !(delta_iphi > cuts.max_delta_iphi) && is_in_z_range(inner.at.z, cuts) &&
         points_to_luminous_region<Real>(in_rz(inner), in_rz(outer), cuts.max_delta_r, settings.max_z0) &&
         is_stiff_enough(inner.at.r, outer.at.r, delta_iphi, settings.min_radius) &&
         shapes_agree(inner, outer, settings.shape);
}

}  // namespace pixeltrack
