// Vectors and circles in the x-y plane. A circle is held as a point, a direction and a curvature, after Karimäki, NIM A
// 305 (1991) 187. A centre and a radius would grow without bound for a straight track, and a float would lose their
// digits.
#pragma once

#include "engine/physics/numbers.h"

namespace pixeltrack {

template <class Real>
struct XY {
  Real x;
  Real y;
};

template <class Real>
PIXELTRACK_HD XY<Real> operator+(XY<Real> a, XY<Real> b) {
  return {a.x + b.x, a.y + b.y};
}
template <class Real>
PIXELTRACK_HD XY<Real> operator-(XY<Real> a, XY<Real> b) {
  return {a.x - b.x, a.y - b.y};
}
template <class Real>
PIXELTRACK_HD XY<Real> operator*(Real factor, XY<Real> a) {
  return {factor * a.x, factor * a.y};
}
template <class Real>
PIXELTRACK_HD Real dot(XY<Real> a, XY<Real> b) {
  return a.x * b.x + a.y * b.y;
}
/// Positive if `b` points to the left of `a`.
template <class Real>
PIXELTRACK_HD Real cross(XY<Real> a, XY<Real> b) {
  return a.x * b.y - a.y * b.x;
}
template <class Real>
PIXELTRACK_HD XY<Real> left_of(XY<Real> a) {
  return {-a.y, a.x};
}
/// `a` turned clockwise by the angle that has this cosine and sine.
template <class Real>
PIXELTRACK_HD XY<Real> turned(XY<Real> a, Real cos, Real sin) {
  return cos * a - sin * left_of(a);
}

template <class Real>
struct Circle {
  XY<Real> start;      ///< any point on it
  XY<Real> direction;  ///< there; a unit vector
  Real curvature;      ///< 1/cm, clockwise positive
};

/// The circle starts at `a` and runs towards `b`. Its members are not numbers if two of the points coincide.
template <class Real>
PIXELTRACK_HD Circle<Real> circle_through(XY<Real> a, XY<Real> b, XY<Real> c) {
  const XY<Real> ab = b - a;
  const XY<Real> bc = c - b;
  const XY<Real> ac = c - a;
  const Real scale = 1.F / sqrt(dot(ab, ab) * dot(bc, bc) * dot(ac, ac));
  // The tangent at a makes the same angle with ac as ab makes with bc.
  const Real sin = cross(ab, bc) * scale;
  return {a, turned(ac, dot(ab, bc) * scale, sin), -2.F * sin};
}

/// Measures how far the point `circle.start + step` is from the circle. It is curvature * (d^2 - radius^2), where d is
/// the point's distance from the centre. That equals offset * (2 + curvature * offset) for a point that lies `offset`
/// to the left of the circle.
template <class Real>
PIXELTRACK_HD Real scaled_power(const Circle<Real>& circle, XY<Real> step) {
  return circle.curvature * dot(step, step) + 2.F * cross(circle.direction, step);
}

/// True if the circle comes closer to the origin than `distance`. Unlike `approach`, it needs no root and no division.
template <class Real>
PIXELTRACK_HD Mask<Real> passes_origin_within(const Circle<Real>& circle, Real distance) {
  const Real outward =
      negate_if(circle.curvature < 0.F, scaled_power(circle, XY<Real>{-circle.start.x, -circle.start.y}));
  const Real in_radii = abs(circle.curvature) * distance;
  return outward < distance * (in_radii + 2.F) && (outward > distance * (in_radii - 2.F) || in_radii > 1.F);
}

/// The point of a circle that is nearest to a target.
template <class Real>
struct Approach {
  Real offset;        ///< of the target, to the left of the circle
  Real cos;           ///< of the angle by which the circle has turned clockwise since its start
  Real advance;       ///< the sine of that angle over the curvature: the arc length, for a straight track
  Real radius_ratio;  ///< the circle's radius over the target's distance from its centre
};

template <class Real>
PIXELTRACK_HD Approach<Real> approach(const Circle<Real>& circle, XY<Real> target) {
  const XY<Real> step = target - circle.start;
  const Real ahead = dot(circle.direction, step);
  const Real left = cross(circle.direction, step);
  const Real outward = 1.F + circle.curvature * left;
  const Real distance = sqrt(square(circle.curvature * ahead) + square(outward));  // from the centre, in radii
  const Real ratio = 1.F / distance;
  return {scaled_power(circle, step) / (1.F + distance), outward * ratio, ahead * ratio, ratio};
}

template <class Real>
PIXELTRACK_HD Approach<Real> approach_to_origin(const Circle<Real>& circle) {
  return approach(circle, XY<Real>{Real(0.F), Real(0.F)});
}

template <class Real>
PIXELTRACK_HD XY<Real> direction_at(const Circle<Real>& circle, const Approach<Real>& point) {
  return turned(circle.direction, point.cos, circle.curvature * point.advance);
}

}  // namespace pixeltrack
