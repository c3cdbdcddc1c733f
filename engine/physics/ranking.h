// Judges a fitted track by how well it fits, how closely it passes the beam, how well its clusters' sizes suit it, and
// how many layers it crosses without a hit. That gives the cuts by number of hits, and the order in which ranked
// cleaning takes the tracks.
#pragma once

#include <cstdint>

#include "engine/physics/cut_tables.h"
#include "engine/physics/selection.h"

namespace pixeltrack {

/// How many more layers the helix crosses, within their active ranges, than the track has hits. It is never negative.
template <class Real>
PIXELTRACK_HD Real count_missing_layers(const TrackFit<Real>& fit, Real hit_count, float field, const CutTables& cuts) {
  // An arc of length s ends at r = s (1 - bend s^2), to second order in the angle by which it turns.
  const Real bend = square(fit.xy.q_over_pt * field) * (1.F / 24);
  const Real tan_theta = 1.F / fit.sz.cot_theta;
  Real crossed = 0.F;
  for (int i = 0; i < cuts.surface_count; ++i) {
    const Surface surface = cuts.surfaces[i];
    const Real arc = surface.is_barrel ? surface.position * (1.F + bend * square(surface.position))
                                       : (surface.position - fit.sz.zip) * tan_theta;
    const Real place = surface.is_barrel ? fit.sz.zip + fit.sz.cot_theta * arc : arc * (1.F - bend * square(arc));
    // The series fails once the track has turned by 1.5 radians, and then no crossing is certain.
    const Mask<Real> is_ahead = all_of(arc > 0.F, bend * square(arc) < 1.5F * 1.5F / 24);
    crossed = crossed + select(all_of(is_ahead, place > surface.min, place < surface.max), Real(1.F), Real(0.F));
  }
  return max(crossed - hit_count, Real(0.F));
}

/// The chi2 of the sizes of a track's barrel hits against its slope. Each hit's share is capped, since a cluster can be
/// cut short at a module's edge or merge with another.
template <class PointOf>
PIXELTRACK_HD float size_cost(Path path, float cot_theta, PointOf point_of, const MethodSettings& settings,
                              const CutTables& cuts) {
  const RankingSettings& ranking = settings.selection.ranking;
  if (ranking.size_sigma == 0) return 0;
  const float expected = settings.doublets.shape.size_per_slope * abs(cot_theta) + settings.doublets.shape.size_offset;
  const float per_sigma = 1.F / ranking.size_sigma;
  float cost = 0;
  for (int i = 0; i < path.hit_count; ++i) {
    const SpacePoint<float> point = point_of(path.hit(i));
    if (!cuts.layers[point.layer].is_barrel) continue;
    const float chi2 = square((to_real(point.shape_size) - expected) * per_sigma);
    cost += point.shape_size > 0 ? min(chi2, ranking.max_size_cost) : ranking.no_size_cost;
  }
  return cost;
}

/// The chi2 of a track, with the beam and the sizes as further measurements, and a penalty for each missing layer.
template <class Real>
PIXELTRACK_HD Real track_cost(const TrackFit<Real>& fit, Real of_sizes, Real missing_layers,
                              const RankingSettings& settings) {
  const Real tip_variance = max(fit.xy.covariance[3], Real(0.F)) + square(settings.beam_sigma);
  return fit.xy.chi2 + fit.sz.chi2 + square(fit.xy.tip) / tip_variance + of_sizes +
         settings.missing_layer_cost * missing_layers;
}

template <class Real>
struct Judgement {
  Mask<Real> passes;  ///< the `LengthCuts`
  IntOf<Real> rank;   ///< lower for the better track, and not negative
};

/// `of_sizes` is the track's `size_cost`.
template <class Real>
PIXELTRACK_HD Judgement<Real> judge(const TrackFit<Real>& fit, int fitted_hits, Real hit_count, Real of_sizes,
                                    const MethodSettings& settings, const CutTables& tables) {
  const SelectionSettings& selection = settings.selection;
  const LengthCuts& cuts = selection.by_length[fitted_hits - kFewestFitHits];
  const Real missing_layers = count_missing_layers(fit, hit_count, settings.field, tables);
  const Real cost = track_cost(fit, of_sizes, missing_layers, selection.ranking);
  // Floats that are not negative sort as their bits do.
  const Real shortfall = selection.ranking.hit_reward * (to_real(kLongestNtuplet) - hit_count);
  // A limit that is left open passes everything, even a value above `kNoLimit`.
  const auto is_below = [](Real value, float limit) PIXELTRACK_LAMBDA { return min(value, Real(kNoLimit)) <= limit; };
  return {all_of(is_below(chi2_per_ndof(fit, fitted_hits), cuts.max_chi2), is_below(abs(fit.xy.tip), cuts.max_tip),
                 is_below(abs(fit.sz.zip), cuts.max_zip), transverse_momentum(fit) >= cuts.min_pt,
                 missing_layers <= to_real(cuts.max_missing_layers), is_below(cost, cuts.max_cost)),
          to_bits(max(cost + shortfall, Real(0.F)))};
}

}  // namespace pixeltrack
