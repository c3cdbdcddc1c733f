// Takes the n-tuplets, and gives their fits and the list of those that pass the cuts. Each SIMD lane fits one n-tuplet.
#include "backends/cpu/tracking/simd/stages.h"

#include "engine/physics/fit_methods.h"
#include "engine/physics/ranking.h"

namespace pixeltrack::cpu::PIXELTRACK_ISA {
namespace {

constexpr int kStepsPerPack = 256;  ///< for `Checkpoints`

template <int Stride = 1>
PIXELTRACK_HD FitHit<Floats> gather_fit_hit(const Tables& tables, const Hits& hits, const std::int32_t* indices) {
  // Each module's number is read from its hit in memory. Taken from the pack of hits, it would arrive much later.
  std::array<const float*, kLanes> hit;
  std::array<const float*, kLanes> module;
  PIXELTRACK_UNROLL
  for (std::ptrdiff_t lane = 0; lane < kLanes; ++lane) {
    const StoredHit<float>& stored = hits.stored[indices[Stride * lane]];
    hit[lane] = &stored.at.x;
    module[lane] = tables.modules[stored.module()].x_axis.data();
  }
  const auto own = load_lanes<StoredHit<Floats>>(hit);
  return make_fit_hit(own.at, own.var_x, own.var_y, load_lanes<ModuleRow<Floats>>(module));
}

/// The n-tuplet in a lane of the pack that starts at `first`. Spare lanes repeat the last one.
template <int N>
PIXELTRACK_HD Path path_in_lane(const Ntuplets& ntuplets, int first, int lane, int end) {
  const int ntuplet = min(first + lane, end - 1);
  return N == 3 ? ntuplets.triplet(ntuplet) : ntuplets.path(ntuplet);
}

/// The `material_at` each fitted hit, by lane. It stands apart, so that presets without it do not carry its code.
template <int N>
[[gnu::noinline]] std::array<std::array<float, kLanes>, N> find_material(const Tables& tables, const Hits& hits,
                                                                         const Ntuplets& ntuplets, int first, int end) {
  const auto layer_of = [&](int hit) PIXELTRACK_LAMBDA { return hits.stored[hit].point().layer; };
  std::array<std::array<float, kLanes>, N> material;
  for (int lane = 0; lane < kLanes; ++lane) {
    const Path path = path_in_lane<N>(ntuplets, first, lane, end);
    PIXELTRACK_UNROLL
    for (int i = 0; i < N; ++i) material[i][lane] = material_at<N>(i, path, layer_of, tables.cuts, tables.settings.fit);
  }
  return material;
}

/// Ranks the pack of fits that starts at `first`, and returns the bits of the lanes that pass the cuts by length.
[[gnu::noinline]] unsigned judge_pack(const Tables& tables, const Hits& hits, const Ntuplets& ntuplets, int fitted_hits,
                                      int first, int end, const Fits& fits) {
  const auto point_of = [&](int hit) PIXELTRACK_LAMBDA { return hits.stored[hit].point(); };
  std::array<std::int32_t, kLanes> hit_counts;
  std::array<float, kLanes> size_costs;
  for (int lane = 0; lane < kLanes; ++lane) {
    const Path path = ntuplets.path(min(first + lane, end - 1));
    hit_counts[lane] = path.hit_count;
    size_costs[lane] = size_cost(path, fits.fit[first + lane].sz.cot_theta, point_of, tables.settings, tables.cuts);
  }
  const Judgement<Floats> judgement =
      judge(load_records<TrackFit<Floats>>(&fits.fit[first]), fitted_hits, to_real(load(hit_counts.data())),
            load(size_costs.data()), tables.settings, tables.cuts);
  store(judgement.rank, &fits.rank[first]);
  return lane_bits(judgement.passes);
}

/// Fits N hits of n-tuplets `begin` to `end`. It also writes up to a pack beyond the end.
template <FitMethod Method, int N>
[[gnu::noinline]] void fit_range(const Context& context, const Hits& hits, const Ntuplets& ntuplets, int begin, int end,
                                 Fits& fits) {
  const Tables& tables = context.tables;
  const MethodSettings& settings = tables.settings;
  for (int first = begin; first < end; first += kLanes) {
    context.checkpoints.pass(kStepsPerPack);
    std::array<std::array<std::int32_t, kLanes>, N> indices;
    PIXELTRACK_UNROLL
    for (int lane = 0; lane < kLanes; ++lane) {
      const Path path = path_in_lane<N>(ntuplets, first, lane, end);
      PIXELTRACK_UNROLL
      for (int i = 0; i < N; ++i) indices[i][lane] = path.hit(i);
    }
    if (N > 3 && settings.fit.spread_hits) {
      for (int lane = 0; lane < kLanes; ++lane) {
        const Path path = path_in_lane<N>(ntuplets, first, lane, end);
        PIXELTRACK_UNROLL
        for (int i = 0; i < N; ++i) indices[i][lane] = path.hit(fitted_place<N>(i, path.hit_count, settings.fit));
      }
    }
    std::array<FitHit<Floats>, N> fit_hits;
    PIXELTRACK_UNROLL
    for (int i = 0; i < N; ++i) fit_hits[i] = gather_fit_hit(tables, hits, indices[i].data());
    if (settings.fit.layer_material > 0) {
      const auto material = find_material<N>(tables, hits, ntuplets, first, end);
      PIXELTRACK_UNROLL
      for (int i = 0; i < N; ++i) fit_hits[i].material = load(material[i].data());
    }
    if (settings.field_varies()) correct_for_field(fit_hits, settings);
    const TrackFit<Floats> fit = fit_track<Method, N>(fit_hits, settings);
    store_records(fit, &fits.fit[first]);
    store(fit.xy.tip, &fits.tip[first]);
    unsigned good = lane_bits(is_good<Method>(fit, N, settings.selection));
    if (fits.rank.data != nullptr) good &= judge_pack(tables, hits, ntuplets, N, first, end, fits);
    store(Compressor(good)(lane_numbers() + first), fits.good.end());
    fits.good.size += __builtin_popcount(good & first_lanes(end - first));
  }
}

/// Finds the good triplets and their tips, but stores no fit. Most triplets go on to lose against another track.
[[gnu::noinline]] void screen_triplets(const Context& context, const Hits& hits, const Ntuplets& ntuplets, Fits& fits) {
  constexpr FitMethod kMethod = FitMethod::kBrokenLine;
  const Tables& tables = context.tables;
  int first = 0;
  for (; first + kLanes <= ntuplets.triplets; first += kLanes) {
    context.checkpoints.pass(kStepsPerPack);
    const Step* const steps = ntuplets.triplet(first).steps;
    std::array<FitHit<Floats>, 3> fit_hits;
    PIXELTRACK_UNROLL
    for (int i = 0; i < 3; ++i)
      fit_hits[i] = gather_fit_hit<3 * sizeof(Step) / sizeof(std::int32_t)>(tables, hits, &steps[i].hit);
    if (tables.settings.fit.layer_material > 0) {
      const auto material = find_material<3>(tables, hits, ntuplets, first, first + kLanes);
      PIXELTRACK_UNROLL
      for (int i = 0; i < 3; ++i) fit_hits[i].material = load(material[i].data());
    }
    const auto [fit, is_tame] = BrokenLineFitter<Floats, 3>(fit_hits, tables.settings).screen();
    const unsigned good = lane_bits(is_good<kMethod>(fit, 3, tables.settings.selection));
    if ((good & ~lane_bits(is_tame)) != 0) [[unlikely]] {
      fit_range<kMethod, 3>(context, hits, ntuplets, first, first + kLanes, fits);
      continue;
    }
    store(fit.xy.tip, &fits.tip[first]);
    store(Compressor(good)(lane_numbers() + first), fits.good.end());
    fits.good.size += __builtin_popcount(good);
  }
  fit_range<kMethod, 3>(context, hits, ntuplets, first, ntuplets.triplets, fits);
}

template <FitMethod Method>
void fit_all(const Context& context, const Hits& hits, const Ntuplets& ntuplets, Fits& fits) {
  const int max_hits = context.tables.settings.fit.max_hits;
  const int fitted_by_four = max_hits > 4 ? ntuplets.up_to_four_hits : ntuplets.to_fit;
  const int fitted_by_five = max_hits > 5 ? ntuplets.up_to_five_hits : ntuplets.to_fit;
  if (fits.triplets_are_screened) {
    screen_triplets(context, hits, ntuplets, fits);
  } else {
    fit_range<Method, 3>(context, hits, ntuplets, 0, ntuplets.triplets, fits);
  }
  fit_range<Method, 4>(context, hits, ntuplets, ntuplets.triplets, fitted_by_four, fits);
  fit_range<Method, 5>(context, hits, ntuplets, fitted_by_four, fitted_by_five, fits);
  fit_range<Method, 6>(context, hits, ntuplets, fitted_by_five, ntuplets.to_fit, fits);
}

}  // namespace

Fits fit_ntuplets(const Context& context, const Hits& hits, const Ntuplets& ntuplets, bool with_rejected) {
  const Tables& tables = context.tables;
  const int count = ntuplets.to_fit;
  Fits fits = {context.arena.array<TrackFit<float>>(count),
               context.arena.array<float>(count),
               {context.arena.array<int>(count).data}};
  if (tables.settings.ranks_tracks() || tables.settings.selection.has_length_cuts()) {
    fits.rank = context.arena.array<std::int32_t>(count);
  }
  if (tables.settings.fit.method == FitMethod::kRiemann) {
    fit_all<FitMethod::kRiemann>(context, hits, ntuplets, fits);
  } else {
    fits.triplets_are_screened = !with_rejected && fits.rank.data == nullptr && tables.settings.cleans_pairwise() &&
                                 !tables.settings.field_varies();
    fit_all<FitMethod::kBrokenLine>(context, hits, ntuplets, fits);
  }
  return fits;
}

void fit_winning_triplets(const Context& context, const Hits& hits, const Ntuplets& ntuplets, Array<int> winners,
                          const Fits& fits) {
  Arena& scratch = context.scratch;
  const Arena::Scope scope(scratch);
  const int count =
      static_cast<int>(std::lower_bound(winners.begin(), winners.end(), ntuplets.triplets) - winners.data);
  Ntuplets chosen = ntuplets;
  chosen.steps = scratch.array<Step>(3 * count).data;
  for (std::ptrdiff_t i = 0; i < count; ++i) std::copy_n(ntuplets.triplet(winners[i]).steps, 3, chosen.steps + 3 * i);
  Fits own = {scratch.array<TrackFit<float>>(count), scratch.array<float>(count), {scratch.array<int>(count).data}};
  fit_range<FitMethod::kBrokenLine, 3>(context, hits, chosen, 0, count, own);
  PIXELTRACK_ASSERT(own.good.size == count);
  for (int i = 0; i < count; ++i) fits.fit[winners[i]] = own.fit[i];
}

}  // namespace pixeltrack::cpu::PIXELTRACK_ISA
