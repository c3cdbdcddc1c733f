// Could two doublets that share a hit belong to one track? And are two that end at one hit the same track twice?
// The method is the cellular automaton of Bocci et al., arXiv:2008.13461.
#pragma once

#include "engine/physics/circle.h"
#include "engine/physics/doublet_cuts.h"

namespace pixeltrack {

template <class Real>
PIXELTRACK_HD Real link_theta(Mask<Real> middle_in_barrel, const LinkSettings& settings) {
  return select(middle_in_barrel, Real(settings.barrel_theta), Real(settings.disk_theta));
}

template <class Real>
PIXELTRACK_HD Mask<Real> is_straight_in_rz(RZ<Real> a, RZ<Real> b, RZ<Real> c, Real theta, float min_pt) {
  const Real dr = abs(a.r - c.r);
  const Real length2 = square(dr) + square(a.z - c.z);
  const Real twice_area = abs(a.z * (b.r - c.r) + b.z * (c.r - a.r) + c.z * (a.r - b.r));
  return twice_area * (min_pt * sqrt(length2)) <= theta * length2 * dr;
}

template <class Real>
PIXELTRACK_HD Mask<Real> is_prompt_in_xy(const Position<Real>& a, const Position<Real>& b, const Position<Real>& c,
                                         Mask<Real> a_in_layer0, const LinkSettings& settings) {
  const Circle<Real> circle = circle_through<Real>({a.x, a.y}, {b.x, b.y}, {c.x, c.y});
  const Real curvature = settings.two_sided_curvature ? abs(circle.curvature) : circle.curvature;
  const Real max_dca = select(a_in_layer0, Real(settings.layer0_max_dca), Real(settings.max_dca));
  return curvature <= settings.max_curvature && passes_origin_within(circle, max_dca);
}

template <class Real>
PIXELTRACK_HD Mask<Real> is_straight_in_rz(const SpacePoint<Real>& a, const SpacePoint<Real>& b,
                                           const SpacePoint<Real>& c, const LinkSettings& settings) {
  const Real theta = link_theta<Real>(b.layer < kBarrelLayers, settings);
  return is_straight_in_rz(in_rz(a), in_rz(b), in_rz(c), theta, settings.min_pt);
}

/// For doublets (a, b) and (b, c).
PIXELTRACK_HD bool is_link(const SpacePoint<float>& a, const SpacePoint<float>& b, const SpacePoint<float>& c,
                           const LinkSettings& settings) {
  return is_straight_in_rz(a, b, c, settings) && is_prompt_in_xy(a.at, b.at, c.at, a.layer == 0, settings);
}

/// A hit is crowded if more doublets than this end at it. The fishbone does not compare all pairs of those.
inline constexpr int kMostUncrowdedDoublets = 64;

/// A doublet as a vector, for the fishbone.
template <class Real>
struct Bone {
  Real x;
  Real y;
  Real z;
  Real length2;
};

template <class Real>
PIXELTRACK_HD Bone<Real> make_bone(const Position<Real>& inner, const Position<Real>& outer) {
  const Real x = inner.x - outer.x;
  const Real y = inner.y - outer.y;
  const Real z = inner.z - outer.z;
  return {x, y, z, x * x + y * y + z * z};
}

/// Where modules overlap, one track leaves two hits in a layer, and so two doublets in one direction.
template <class Real>
PIXELTRACK_HD Mask<Real> are_parallel(const Bone<Real>& a, const Bone<Real>& b, const LinkSettings& settings) {
  return square(a.x * b.x + a.y * b.y + a.z * b.z) >= settings.fishbone_cos2 * (a.length2 * b.length2);
}

/// Of two parallel doublets with inner hits on different modules, whether the first is the one to die.
PIXELTRACK_HD bool dies_in_fishbone(float length2, int inner_hit, float other_length2, int other_inner_hit) {
  return length2 > other_length2 || (length2 == other_length2 && inner_hit > other_inner_hit);
}

/// What the fishbone reads of a doublet.
struct alignas(8) Rib {
  Bone<float> bone;
  std::int32_t module;  ///< of the inner hit
  std::int32_t order;   ///< any number that sorts as the inner hit's number does

  /// For two doublets that end at one hit.
  PIXELTRACK_HD bool is_killed_by(const Rib& rival, const LinkSettings& settings) const {
    return module != rival.module && are_parallel(bone, rival.bone, settings) &&
           dies_in_fishbone(bone.length2, order, rival.bone.length2, rival.order);
  }
};

}  // namespace pixeltrack
