// Which fitted n-tuplets are good, and which of two that overlap is kept.
#pragma once

#include <array>
#include <cstdint>

#include "engine/model/reconstruction_settings.h"
#include "engine/physics/track_fit.h"
#include "pixeltrack/result.h"

namespace pixeltrack {

template <class Real>
PIXELTRACK_HD Real chi2_per_ndof(const TrackFit<Real>& fit, int fitted_hits) {
  return (fit.sz.chi2 + fit.xy.chi2) / static_cast<float>(2 * fitted_hits - 5);
}

template <class Real>
PIXELTRACK_HD Real transverse_momentum(const TrackFit<Real>& fit) {
  return 1.F / abs(fit.xy.q_over_pt);
}

template <class Real>
PIXELTRACK_HD Mask<Real> is_finite(const TrackFit<Real>& fit) {
  Mask<Real> finite = is_finite(fit.xy.phi) && is_finite(fit.xy.tip) && is_finite(fit.xy.q_over_pt) &&
                      is_finite(fit.sz.cot_theta) && is_finite(fit.sz.zip) && is_finite(fit.xy.chi2 + fit.sz.chi2);
  PIXELTRACK_UNROLL
  for (const Real& value : fit.xy.covariance) finite = finite && is_finite(value);
  PIXELTRACK_UNROLL
  for (const Real& value : fit.sz.covariance) finite = finite && is_finite(value);
  return finite;
}

template <FitMethod Method, class Real>
PIXELTRACK_HD Mask<Real> is_good(const TrackFit<Real>& fit, int fitted_hits, const SelectionSettings& settings) {
  const Real pt = transverse_momentum(fit);
  const Real p = min(pt, Real(settings.chi2_max_pt));
  const std::array<float, 4>& c = settings.chi2_polynomial;
  const float scale = Method == FitMethod::kRiemann ? settings.riemann_chi2_scale : settings.chi2_scale;
  const Real chi2_limit = scale * (c[0] + p * (c[1] + p * (c[2] + p * c[3])));
  const TrackCuts& cuts = fitted_hits == 3 ? settings.triplets : settings.longer;
  return is_finite(fit) && settings.chi2_factor * chi2_per_ndof(fit, fitted_hits) < chi2_limit &&
         abs(fit.sz.zip) < settings.max_zip && abs(fit.xy.tip) < cuts.max_tip && pt > cuts.min_pt;
}

/// An n-tuplet's hits from the inside out, then -1.
using HitList = std::array<std::int32_t, Track::kMaxHits>;

/// The order of tracks in a result.
PIXELTRACK_HD bool comes_before(const HitList& a, const HitList& b) {
  for (int i = 0; i < Track::kMaxHits; ++i) {
    if (a[i] != b[i]) return a[i] < b[i];
  }
  return false;
}

PIXELTRACK_HD bool is_better(float tip, const HitList& hits, float other_tip, const HitList& other_hits) {
  return abs(tip) < abs(other_tip) || (abs(tip) == abs(other_tip) && comes_before(hits, other_hits));
}

/// Whether a track loses at one of its hits, where the longest good track has `most_hits`.
PIXELTRACK_HD bool loses_at_hit(int hit_count, int most_hits, bool is_best_there) {
  return hit_count < most_hits || (most_hits == 3 && !is_best_there);
}

}  // namespace pixeltrack
