// Could two doublets that share a hit belong to one track? And are two that end at one hit the same track twice?
// The method is the cellular automaton of Bocci et al., arXiv:2008.13461.
#pragma once

#include "engine/physics/circle.h"
#include "engine/physics/doublet_cuts.h"

namespace pixeltrack {

template <class Real>
PIXELTRACK_HD Real link_theta(IntOf<Real> middle_layer, const LinkSettings& settings) {
  return select(middle_layer < kBarrelLayers, Real(settings.barrel_theta), Real(settings.disk_theta));
}

template <class Real>
PIXELTRACK_HD Mask<Real> is_straight_in_rz(RZ<Real> a, RZ<Real> b, RZ<Real> c, Real theta, float min_pt) {
  const Real dr = abs(a.r - c.r);
  const Real length2 = square(dr) + square(a.z - c.z);
  const Real twice_area = abs(a.z * (b.r - c.r) + b.z * (c.r - a.r) + c.z * (a.r - b.r));
  return twice_area * (min_pt * sqrt(length2)) <= theta * length2 * dr;
}

/// For doublets (a, b) and (b, c).
template <class Real>
PIXELTRACK_HD Mask<Real> is_link(const SpacePoint<Real>& a, const SpacePoint<Real>& b, const SpacePoint<Real>& c,
                                 const LinkSettings& settings) {
  const Circle<Real> circle = circle_through<Real>({a.at.x, a.at.y}, {b.at.x, b.at.y}, {c.at.x, c.at.y});
  const Real curvature = settings.two_sided_curvature ? abs(circle.curvature) : circle.curvature;
  const Real max_dca = select(a.layer == 0, Real(settings.layer0_max_dca), Real(settings.max_dca));
  return is_straight_in_rz(in_rz(a), in_rz(b), in_rz(c), link_theta<Real>(b.layer, settings), settings.min_pt) &&
         curvature <= settings.max_curvature && abs(approach_to_origin(circle).offset) < max_dca;
}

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

}  // namespace pixeltrack
