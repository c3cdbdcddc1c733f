// The selection of tracks. It takes fitted n-tuplets, and says which pass the cuts and which of two that overlap is
// kept. It also turns an n-tuplet into the `Track` of the result.
#pragma once

#include <array>
#include <cstdint>

#include "engine/model/reconstruction_settings.h"
#include "engine/model/results.h"
#include "engine/physics/ntuplet.h"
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

/// The cuts on zip, tip and pT.
template <class Real>
PIXELTRACK_HD Mask<Real> is_prompt_and_stiff(const TrackFit<Real>& fit, int hits, const SelectionSettings& settings) {
  const TrackCuts& cuts = hits == 3 ? settings.triplets : settings.longer;
  return abs(fit.sz.zip) < settings.max_zip && abs(fit.xy.tip) < cuts.max_tip && transverse_momentum(fit) > cuts.min_pt;
}

template <FitMethod Method, class Real>
PIXELTRACK_HD Mask<Real> is_good(const TrackFit<Real>& fit, int fitted_hits, const SelectionSettings& settings) {
  const Real p = min(transverse_momentum(fit), Real(settings.chi2_max_pt));
  const std::array<float, 4>& c = settings.chi2_polynomial;
  const float scale = Method == FitMethod::kRiemann ? settings.riemann_chi2_scale : settings.chi2_scale;
  const Real chi2_limit = scale * (c[0] + p * (c[1] + p * (c[2] + p * c[3])));
  return is_finite(fit) && settings.chi2_factor * chi2_per_ndof(fit, fitted_hits) < chi2_limit &&
         is_prompt_and_stiff(fit, fitted_hits, settings);
}

/// Of two tracks that overlap, the better one has the lower rank, which is the smaller |tip|. Floats that are not
/// negative sort as their bits do.
PIXELTRACK_HD std::int32_t rank_by_tip(float tip) {
  return to_bits(abs(tip));
}

/// Equal tips are decided by the order of tracks in a result, so that the order of work never matters.
template <class NumberOf>
PIXELTRACK_HD bool is_better(float tip, Path path, float other_tip, Path other_path, NumberOf number_of) {
  if (rank_by_tip(tip) != rank_by_tip(other_tip)) return rank_by_tip(tip) < rank_by_tip(other_tip);
  return comes_before(path, other_path, number_of);
}

/// True if one of a track's hits makes it a duplicate. That is so if a longer track has the hit too, or if all tracks
/// with the hit are triplets and this is not the best. `most_hits` is the length of the longest good track with the
/// hit.
PIXELTRACK_HD bool loses_at_hit(int hit_count, int most_hits, bool is_best_there) {
  return hit_count < most_hits || (most_hits == 3 && !is_best_there);
}

/// The track gets only the first five hits. `fit` is null for an n-tuplet that was not fitted. Values that are not
/// finite are left out, also because their bits differ from one device to another.
template <class NumberOf>
PIXELTRACK_HD Track make_track(Path path, NumberOf number_of, Grade grade, const TrackFit<float>* fit,
                               int fitted_hits) {
  Track track;
  PIXELTRACK_UNROLL
  for (int i = 0; i < Track::kMaxHits; ++i) track.hits[i] = i < path.hit_count ? number_of(path.hit(i)) : 0;
  track.hit_count = min(path.hit_count, Track::kMaxHits);
  track.grade = grade;
  track.quality = quality_of(grade);
  track.fitted = fit != nullptr && (grade == Grade::kHighPurity || is_finite(*fit));
  if (!track.fitted) return track;
  track.phi = fit->xy.phi;
  track.tip = fit->xy.tip;
  track.q_over_pt = fit->xy.q_over_pt;
  track.cot_theta = fit->sz.cot_theta;
  track.zip = fit->sz.zip;
  const std::array<float, 6>& a = fit->xy.covariance;
  const std::array<float, 3>& b = fit->sz.covariance;
  track.covariance = {a[0], a[1], a[2], 0, 0, a[3], a[4], 0, 0, a[5], 0, 0, b[0], b[1], b[2]};
  track.chi2 = chi2_per_ndof(*fit, fitted_hits);
  return track;
}

}  // namespace pixeltrack
