// A chain of linked doublets, and the track that it becomes in the result.
#pragma once

#include <array>
#include <cstdint>

#include "engine/physics/doublet_cuts.h"
#include "engine/physics/selection.h"

namespace pixeltrack {

/// Doublets from the inside out, then -1.
using Path = std::array<std::int32_t, Track::kMaxHits - 1>;

struct Ntuplet {
  HitList hits;
  Path doublets;
  std::int32_t hit_count;
};

template <class Real>
PIXELTRACK_HD FitHit<Real> make_fit_hit(const Position<Real>& at, XY<Real> local_variance, const Sensor<Real>& sensor) {
  return {{at.x, at.y}, at.z, local_variance.x, local_variance.y, sensor.x.direction, sensor.y.direction};
}

/// `fit` is null for an n-tuplet that was not fitted. Values that are not finite are left out, also because their
/// bits differ from one device to another.
PIXELTRACK_HD Track make_track(const Ntuplet& ntuplet, Quality quality, const TrackFit<float>* fit,
                               const FitSettings& settings) {
  Track track;
  for (int i = 0; i < Track::kMaxHits; ++i) track.hits[i] = max(ntuplet.hits[i], 0);
  track.hit_count = ntuplet.hit_count;
  track.quality = quality;
  track.fitted = fit != nullptr && (quality == Quality::kGood || is_finite(*fit));
  if (!track.fitted) return track;
  track.phi = fit->xy.phi;
  track.tip = fit->xy.tip;
  track.q_over_pt = fit->xy.q_over_pt;
  track.cot_theta = fit->sz.cot_theta;
  track.zip = fit->sz.zip;
  const std::array<float, 6>& a = fit->xy.covariance;
  const std::array<float, 3>& b = fit->sz.covariance;
  track.covariance = {a[0], a[1], a[2], 0, 0, a[3], a[4], 0, 0, a[5], 0, 0, b[0], b[1], b[2]};
  track.chi2 = chi2_per_ndof(*fit, min(ntuplet.hit_count, settings.max_hits));
  return track;
}

}  // namespace pixeltrack
