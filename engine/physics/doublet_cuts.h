// The cuts that decide whether two hits on different layers are a doublet: whether one track from the beam could have
// made both.
#pragma once

#include "engine/model/reconstruction_settings.h"
#include "engine/physics/cut_tables.h"
#include "engine/physics/functions.h"
#include "engine/physics/space_point.h"

namespace pixeltrack {

template <class Real>
PIXELTRACK_HD Mask<Real> is_in_z_range(Real inner_z, const PairWindow<Real>& window) {
  return all_of(inner_z >= window.min_z, inner_z <= window.max_z);
}

/// True if the line through both hits crosses the beam axis within `max_z0`.
template <class Real>
PIXELTRACK_HD Mask<Real> points_to_luminous_region(RZ<Real> inner, RZ<Real> outer, Real max_delta_r, Real max_z0) {
  const Real dr = outer.r - inner.r;
  // Comparing z0 * dr in place of z0 needs no division, and stays finite when dr is zero.
  const Real z0_dr = inner.z * outer.r - inner.r * outer.z;
  return all_of(dr >= 0.F, dr <= max_delta_r, abs(z0_dr) <= max_z0 * dr);
}

/// True if the circle through the origin and both hits has at least `min_radius`.
template <class Real>
PIXELTRACK_HD Mask<Real> is_stiff_enough(Real inner_r, Real outer_r, IntOf<Real> delta_iphi, float min_radius) {
  const Real delta_phi = to_real(delta_iphi) * kRadiansPerIphi;
  return square(delta_phi) * (4.F * min_radius * min_radius - inner_r * outer_r) <= square(outer_r - inner_r);
}

template <class Int>
PIXELTRACK_HD Mask<Int> is_too_short(Int shape_size, Int min_size) {
  return shape_size > 0 && shape_size < min_size;
}

template <class Int>
PIXELTRACK_HD Mask<Int> sizes_differ(Int size, Int other_size, Int max_difference) {
  return all_of(min(size, other_size) > 0, abs(other_size - size) > max_difference);
}

/// The longer a track's way through a barrel sensor, the longer its cluster in y. So the inner hit's size must fit
/// that of the outer hit, and the doublet's slope.
template <class Real>
PIXELTRACK_HD Mask<Real> shapes_agree(const SpacePoint<Real>& inner, const SpacePoint<Real>& outer,
                                      const PairCuts<Real>& cuts, const ShapeCuts& shape) {
  using Int = IntOf<Real>;
  constexpr float kBeyondAnySize = 1e7F;
  const Int size = inner.shape_size;
  const Real slope = abs((outer.at.z - inner.at.z) / (outer.at.r - inner.at.r));
  const Int expected = truncate(min(shape.size_per_slope * slope + (shape.size_offset + 0.5F), Real(kBeyondAnySize)));
  return !(is_too_short(size, cuts.min_size) || sizes_differ(size, outer.shape_size, cuts.max_size_difference) ||
           (size > 0 && abs(size - expected) > cuts.max_size_residual));
}

/// `cuts` are those of the hits' pair of layers.
template <class Real>
PIXELTRACK_HD Mask<Real> is_doublet(const SpacePoint<Real>& inner, const SpacePoint<Real>& outer,
                                    const PairCuts<Real>& cuts, const DoubletSettings& settings) {
  const PairWindow<Real>& window = cuts.window;
  const IntOf<Real> delta_iphi = abs(wrap_to_16_bits(outer.iphi - inner.iphi));
  return !(delta_iphi > window.max_delta_iphi) && is_in_z_range(inner.at.z, window) &&
         points_to_luminous_region<Real>(in_rz(inner), in_rz(outer), window.max_delta_r, settings.max_z0) &&
         is_stiff_enough(inner.at.r, outer.at.r, delta_iphi, settings.min_radius) &&
         shapes_agree(inner, outer, cuts, settings.shape);
}

/// A doublet must pass these too. They stand apart from `is_doublet`, so that they cost nothing where no pair has any.
PIXELTRACK_HD bool passes_extra_cuts(const SpacePoint<float>& inner, const SpacePoint<float>& outer,
                                     const CutTables& tables) {
  const ExtraPairCuts& cuts = tables.extra_cuts[tables.pair_index(inner.layer, outer.layer)];
  const auto is_within = [](float value, float low, float high)
                             PIXELTRACK_LAMBDA { return value >= low && value <= high; };
  return is_within(inner.at.r, cuts.min_r, cuts.max_r) && is_within(outer.at.z, cuts.outer_min_z, cuts.outer_max_z) &&
         is_within(outer.at.r, cuts.outer_min_r, cuts.outer_max_r) &&
         is_within(outer.at.z - inner.at.z, cuts.min_delta_z, cuts.max_delta_z) &&
         is_stiff_enough(inner.at.r, outer.at.r, abs(wrap_to_16_bits(outer.iphi - inner.iphi)), cuts.min_radius);
}

}  // namespace pixeltrack
