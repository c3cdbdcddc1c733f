// Multiple scattering: from the material that a particle crosses and its momentum, the variance of the angle by which
// it is deflected. The angle is that in any one plane that holds the track.
#pragma once

#include "engine/model/reconstruction_settings.h"
#include "engine/physics/functions.h"

namespace pixeltrack {

inline constexpr float kLeastCosOfIncidence = 0.02F;

/// Highland's formula, times `scale`. `momentum2` is the square of beta p.
template <class Real>
PIXELTRACK_HD Real highland_variance(Real radiation_lengths, Real momentum2, float scale, const FitSettings& fit) {
  return scale * square(fit.scattering_momentum) / momentum2 * radiation_lengths *
         square(1.F + fit.scattering_log_factor * logarithm(radiation_lengths));
}

/// The variance of the kink that the fits expect from this much material. `secant2` is (p / pT)^2.
template <class Real>
PIXELTRACK_HD Real assumed_scattering(Real radiation_lengths, Real pt, Real secant2, const FitSettings& fit) {
  return highland_variance(radiation_lengths, square(min(Real(fit.scattering_max_pt), pt)) * secant2,
                           fit.scattering_scale, fit);
}

}  // namespace pixeltrack
