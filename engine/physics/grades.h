// The rules of graded cleaning, which is the selection that CMS's trigger used in Run 3. A fitted n-tuplet gets a first
// grade from its fit. Four rounds then lower the grades of tracks that overlap others.
#pragma once

#include "engine/physics/selection.h"

namespace pixeltrack {

/// CMS's logarithm to base 2 of `x` > 0, which has four steps for each factor of two.
PIXELTRACK_HD float stepped_log2(float x) {
  const int quarter = bits<22, 21>(to_bits(x));
  const float fraction = quarter < 2 ? (quarter == 0 ? 0.160497F : 0.452172F) : (quarter == 2 ? 0.694562F : 0.901964F);
  return to_real((to_bits(x) >> 23) - 127) + fraction;
}

PIXELTRACK_HD Grade first_grade(const TrackFit<float>& fit, int fitted_hits, const SelectionSettings& settings) {
  if (!is_finite(fit)) return Grade::kBad;
  const GradeSettings& cut = settings.grades;
  const float log_pt = stepped_log2(min(transverse_momentum(fit), cut.chi2_max_pt));
  if (!(chi2_per_ndof(fit, fitted_hits) < cut.chi2_scale * (cut.chi2_c0 + cut.chi2_c1 * log_pt))) return Grade::kStrict;
  return is_prompt_and_stiff(fit, fitted_hits, settings) ? Grade::kHighPurity : Grade::kTight;
}

/// All that the rounds read of a track, besides its hits.
struct alignas(8) Contender {
  float q_over_pt;
  float q_over_pt_variance;
  float cot_theta;
  float cot_theta_variance;
  float tip;
  std::uint8_t layers;
  Grade grade;  ///< at the start of the round

  PIXELTRACK_HD bool takes_part() const { return grade >= Grade::kLoose; }
};

PIXELTRACK_HD Contender make_contender(const TrackFit<float>& fit, Path path, Grade grade) {
  std::uint8_t layers = 1;
  for (int i = 1; i < path.hit_count; ++i) layers += path.steps[i].doublet == Step::kNoDoublet ? 0 : 1;
  return {fit.xy.q_over_pt, fit.xy.covariance[5], fit.sz.cot_theta, fit.sz.covariance[0], fit.xy.tip, layers, grade};
}

/// True if the two may be one particle, by their curvatures and slopes.
PIXELTRACK_HD bool are_alike(const Contender& a, const Contender& b, const GradeSettings& settings) {
  return square(a.q_over_pt - b.q_over_pt) <= settings.alike_chi2 * (a.q_over_pt_variance + b.q_over_pt_variance) &&
         square(a.cot_theta - b.cot_theta) <= settings.alike_chi2 * (a.cot_theta_variance + b.cot_theta_variance);
}

enum class Round : std::uint8_t { kSharedDoublets, kAlikeTracks, kLongerTracks, kTriplets };

/// The highest grade that `own` can keep in a round, given one rival that takes part. The two share a doublet in the
/// first round, and otherwise a hit. `has_better_tip()` says whether the rival `is_better`.
template <class HasBetterTip>
PIXELTRACK_HD Grade grade_beside(Round round, const Contender& own, const Contender& rival, HasBetterTip has_better_tip,
                                 const GradeSettings& settings) {
  const auto outranks = [&]() PIXELTRACK_LAMBDA {
    if (rival.layers != own.layers) return rival.layers > own.layers;
    return rival.grade != own.grade ? rival.grade > own.grade : has_better_tip();
  };
  if (round == Round::kSharedDoublets) {
    return !outranks() ? own.grade : are_alike(own, rival, settings) ? Grade::kDup : Grade::kLoose;
  }
  if (round == Round::kAlikeTracks) return are_alike(own, rival, settings) && outranks() ? Grade::kDup : own.grade;
  if (round == Round::kLongerTracks) {
    return rival.grade == Grade::kHighPurity && rival.layers > own.layers ? Grade::kDup : own.grade;
  }
  return own.layers == 3 && has_better_tip() ? Grade::kLoose : own.grade;
}

}  // namespace pixeltrack
