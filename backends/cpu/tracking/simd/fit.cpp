// Takes the n-tuplets, and gives their fits and the list of those that pass the cuts. Each SIMD lane fits one n-tuplet.
#include "backends/cpu/tracking/simd/stages.h"

#include "engine/physics/fit_methods.h"

namespace pixeltrack::cpu::PIXELTRACK_ISA {
namespace {

PIXELTRACK_HD FitHit<Floats> gather_fit_hit(const Tables& tables, const Hits& hits, const std::int32_t* indices) {
  const auto hit = gather<StoredHit<Floats>>(hits.stored.data, indices);
  return make_fit_hit(hit.at, hit.var_x, hit.var_y, gather<ModuleRow<Floats>>(tables.modules, hit.module()));
}

/// Fits the first N hits of n-tuplets `begin` to `end`. It also writes up to a pack beyond the end.
template <FitMethod Method, int N>
void fit_range(const Context& context, const Hits& hits, const Ntuplets& ntuplets, int begin, int end, Fits& fits) {
  constexpr int kStepsPerPack = 256;
  const Tables& tables = context.tables;
  for (int first = begin; first < end; first += kLanes) {
    context.checkpoints.pass(kStepsPerPack);
    std::array<std::array<std::int32_t, kLanes>, N> indices;
    PIXELTRACK_UNROLL
    for (int lane = 0; lane < kLanes; ++lane) {
      const int ntuplet = min(first + lane, end - 1);
      const Path path = N == 3 ? ntuplets.triplet(ntuplet) : ntuplets.path(ntuplet);
      PIXELTRACK_UNROLL
      for (int i = 0; i < N; ++i) indices[i][lane] = path.hit(i);
    }
    std::array<FitHit<Floats>, N> fit_hits;
    PIXELTRACK_UNROLL
    for (int i = 0; i < N; ++i) fit_hits[i] = gather_fit_hit(tables, hits, indices[i].data());
    const TrackFit<Floats> fit = fit_track<Method, N>(fit_hits, tables.settings);
    store_records(fit, &fits.fit[first]);
    store(fit.xy.tip, &fits.tip[first]);
    const unsigned good = lane_bits(is_good<Method>(fit, N, tables.settings.selection));
    store(Compressor(good)(lane_numbers() + first), fits.good.end());
    fits.good.size += __builtin_popcount(good & first_lanes(end - first));
  }
}

template <FitMethod Method>
void fit_all(const Context& context, const Hits& hits, const Ntuplets& ntuplets, Fits& fits) {
  const int fitted_by_four = context.tables.settings.fit.max_hits > 4 ? ntuplets.up_to_four_hits : ntuplets.to_fit;
  fit_range<Method, 3>(context, hits, ntuplets, 0, ntuplets.triplets, fits);
  fit_range<Method, 4>(context, hits, ntuplets, ntuplets.triplets, fitted_by_four, fits);
  fit_range<Method, 5>(context, hits, ntuplets, fitted_by_four, ntuplets.to_fit, fits);
}

}  // namespace

Fits fit_ntuplets(const Context& context, const Hits& hits, const Ntuplets& ntuplets) {
  const Tables& tables = context.tables;
  const int count = ntuplets.to_fit;
  Fits fits = {context.arena.array<TrackFit<float>>(count),
               context.arena.array<float>(count),
               {context.arena.array<int>(count).data}};
  if (tables.settings.fit.method == FitMethod::kRiemann) {
    fit_all<FitMethod::kRiemann>(context, hits, ntuplets, fits);
  } else {
    fit_all<FitMethod::kBrokenLine>(context, hits, ntuplets, fits);
  }
  return fits;
}

}  // namespace pixeltrack::cpu::PIXELTRACK_ISA
