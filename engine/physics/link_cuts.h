// The cuts that decide whether two doublets that share a hit are linked: whether one track could have made all three
// hits. Also the fishbone, which finds two doublets that are one track seen twice. The method is the cellular automaton
// of Bocci et al., arXiv:2008.13461.
#pragma once

#include "engine/physics/circle.h"
#include "engine/physics/doublet_cuts.h"

namespace pixeltrack {

/// True if the kink at b is at most about theta / min_pt. The kink is measured by the triangle's area.
template <class Real>
PIXELTRACK_HD Mask<Real> is_straight_in_rz(RZ<Real> a, RZ<Real> b, RZ<Real> c, Real theta, float min_pt) {
  const Real dr = abs(a.r - c.r);
  const Real length2 = square(dr) + square(a.z - c.z);
  const Real twice_area = abs(a.z * (b.r - c.r) + b.z * (c.r - a.r) + c.z * (a.r - b.r));
  return twice_area * (min_pt * sqrt(length2)) <= theta * length2 * dr;
}

/// Hits a, b and c are a link if they pass this test and `passes_other_link_cuts`. Most triples fail this one, and it
/// reads the least of each hit, so the back ends run it first.
///
/// The circle through the hits must be wide enough, and must pass the beam within `max_dca`, which is that of a's
/// layer.
template <class Real>
PIXELTRACK_HD Mask<Real> is_prompt_in_xy(const Position<Real>& a, const Position<Real>& b, const Position<Real>& c,
                                         Real max_dca, const LinkSettings& settings) {
  const Circle<Real> circle = circle_through<Real>({a.x, a.y}, {b.x, b.y}, {c.x, c.y});
  const Real curvature = settings.two_sided_curvature ? abs(circle.curvature) : circle.curvature;
  return curvature <= settings.max_curvature && passes_origin_within(circle, max_dca);
}

/// The hits must be straight in r-z, and both (a, b) and (b, c) must be doublets, with the cuts of their pairs.
template <class Real>
PIXELTRACK_HD Mask<Real> passes_other_link_cuts(const SpacePoint<Real>& a, const SpacePoint<Real>& b,
                                                const SpacePoint<Real>& c, const PairCuts<Real>& inner_pair,
                                                const PairCuts<Real>& outer_pair, const MethodSettings& settings) {
  return is_straight_in_rz(in_rz(a), in_rz(b), in_rz(c), outer_pair.theta, settings.links.min_pt) &&
         is_doublet(a, b, inner_pair, settings.doublets) && is_doublet(b, c, outer_pair, settings.doublets);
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

/// Of two parallel doublets with inner hits on different modules, the longer one dies. At equal length, the one whose
/// inner hit has the higher number does. Returns true if that is the first of the two.
PIXELTRACK_HD bool dies_in_fishbone(float length2, int inner_hit, float other_length2, int other_inner_hit) {
  return length2 > other_length2 || (length2 == other_length2 && inner_hit > other_inner_hit);
}

/// A hit's layer in the high half of a word, and its module in the low half.
template <class Real>
PIXELTRACK_HD IntOf<Real> layer_and_module_of(const SpacePoint<Real>& point) {
  static_assert(kMaxModules <= 1 << 16);
  return (point.layer << 16) | point.module;
}

/// True if the fishbone compares two doublets, given the `layer_and_module_of` their inner hits. Those must be on
/// different modules, and with `fishbone_within_layer` on the same layer.
template <class Int>
PIXELTRACK_HD Mask<Int> may_be_twins(Int a, Int b, const LinkSettings& settings) {
  return all_of(!(a == b), (a ^ b) < (settings.fishbone_within_layer ? 1 << 16 : INT32_MAX));
}

/// What the fishbone reads of a doublet.
struct alignas(8) Rib {
  Bone<float> bone;
  std::int32_t layer_and_module;  ///< of the inner hit
  std::int32_t hit;               ///< the inner hit's number

  // These are for two doublets that end at one hit.

  /// Of two twins the longer dies. If they merge, the shorter dies instead.
  PIXELTRACK_HD bool is_killed_by(const Rib& rival, const LinkSettings& settings) const {
    return is_twin_of(rival, settings) && is_longer_than(rival) != merges_with(rival, settings);
  }
  /// True if the rival dies, and offers this doublet its inner hit.
  PIXELTRACK_HD bool is_offered_hit_of(const Rib& rival, const LinkSettings& settings) const {
    return merges_with(rival, settings) && is_twin_of(rival, settings) && is_longer_than(rival);
  }

 private:
  PIXELTRACK_HD bool is_twin_of(const Rib& rival, const LinkSettings& settings) const {
    return may_be_twins(layer_and_module, rival.layer_and_module, settings) && are_parallel(bone, rival.bone, settings);
  }
  PIXELTRACK_HD bool is_longer_than(const Rib& rival) const {
    return dies_in_fishbone(bone.length2, hit, rival.bone.length2, rival.hit);
  }
  /// Twins merge only if their inner hits are on one layer, which the upper 16 bits hold.
  PIXELTRACK_HD bool merges_with(const Rib& rival, const LinkSettings& settings) const {
    return settings.fishbone_merges && (layer_and_module ^ rival.layer_and_module) < 1 << 16;
  }
};

/// Finds a doublet's extra hit: of the hits that it is offered, the farthest in z from its own inner hit, and at equal
/// distance that with the lower number.
struct ExtraHit {
  static constexpr std::int32_t kNone = -1;

  std::int32_t hit = kNone;  ///< its number
  float distance = -1;

  PIXELTRACK_HD void consider(const Rib& own, const Rib& rival, const LinkSettings& settings) {
    if (!own.is_offered_hit_of(rival, settings)) return;
    const float to_rival = abs(rival.bone.z - own.bone.z);
    if (to_rival > distance || (to_rival == distance && rival.hit < hit)) *this = {rival.hit, to_rival};
  }
};

}  // namespace pixeltrack
