// Chooses between the two fits. It does so at compile time, so that neither fit costs the other any time or registers.
#pragma once

#include <array>

#include "engine/physics/broken_line_fit.h"
#include "engine/physics/fit_input.h"
#include "engine/physics/riemann_fit.h"

namespace pixeltrack {

/// The hits go from the inside out. N is from `kFewestFitHits` to `kMostFitHits`.
template <FitMethod Method, int N, class Real>
PIXELTRACK_HD TrackFit<Real> fit_track(const std::array<FitHit<Real>, std::size_t{N}>& hits,
                                       const MethodSettings& settings) {
  if constexpr (Method == FitMethod::kRiemann) {
    return RiemannFitter<Real, N>(hits, settings).fit();
  } else {
    return BrokenLineFitter<Real, N>(hits, settings).fit();
  }
}

}  // namespace pixeltrack
