#include "backends/cpu/tracking/simd/rough_search.h"

#if HWY_TARGET != HWY_SCALAR

namespace pixeltrack::cpu::PIXELTRACK_ISA {
namespace {

/// The 1 of `fixed_point_product`.
constexpr float kFixedOne = 32768;

/// From a doublet's inner hit to its outer hit.
template <Side Towards>
PIXELTRACK_HD Shorts step(Shorts other, Ints middle) {
  return Towards == kOutward ? other - as_shorts(middle) : as_shorts(middle) - other;
}

/// Appends the steps and places of the chosen lanes of the pack of candidates at `place`, and returns how many they
/// are. `step_of` turns `pair_of(r, z)` into a step.
template <class StepOf>
PIXELTRACK_HD std::ptrdiff_t keep_lanes(unsigned lanes, const std::int32_t* r_and_z, Ints place, StepOf step_of,
                                        std::int32_t* to_step, std::int32_t* to_place) {
#if HWY_TARGET == HWY_AVX3_DL
  // VBMI2 lists all 32 lanes at once, and their partners nearly always fit in one pack of words.
  const __m256i order = _mm256_maskz_compress_epi8(lanes, hn::Iota(hn::Full256<std::uint8_t>(), 0).raw);
  const auto keep_sixteen = [&](__m128i numbers, int first) PIXELTRACK_LAMBDA {
    const hn::Vec<IntTag> chosen = {_mm512_maskz_cvtepu8_epi32(0xFFFF, numbers)};
    const __m512i words = _mm512_permutex2var_epi32(load(r_and_z).raw.raw, chosen.raw, load(r_and_z + kLanes).raw.raw);
    store(step_of(hn::Vec<IntTag>{words}), to_step + first);
    store(place + chosen, to_place + first);
  };
  const std::ptrdiff_t count = __builtin_popcountll(lanes);
  keep_sixteen(_mm256_castsi256_si128(order), 0);
  if (count > kLanes) [[unlikely]] {
    keep_sixteen(_mm256_extracti128_si256(order, 1), kLanes);
  }
  return count;
#else
  const std::size_t lower_lanes = lanes & first_lanes(kLanes);
  const Ints lower = lanes_of_bits(lower_lanes);
  const Ints upper = lanes_of_bits(lanes >> kLanes);
  const std::ptrdiff_t half = __builtin_popcountll(lower_lanes);
  store(step_of(pick(load(r_and_z), lower)), to_step);
  store(place + lower, to_place);
  store(step_of(pick(load(r_and_z + kLanes), upper)), to_step + half);
  store(place + kLanes + upper, to_place + half);
  return __builtin_popcountll(lanes);
#endif
}

}  // namespace

/// A partner at (r', z') of the middle hit at (r, z) passes two cuts whose bounds are proportional to dr:
///
///   the cone of `points_to_luminous_region`:  |r z' - z r'| <= max_z0 dr,  on either side of the middle hit;
///   `is_stiff_enough`:                        |delta iphi| <= K dr,        with K for the largest radii.
///
/// The first is scaled by T and the second by T max_z0 / K, so that one comparison serves both. T is as large as leaves
/// every factor below 1, as fixed-point multiplication needs.
///
/// The margin. A coordinate or step is below 2^15 units and off by at most 1.02, and a truncated factor is off by
/// 2^-15, so with its own rounding a product is off by under 2.6. The cone has two products, and the bound, whose
/// factor is rounded up, loses at most 1.6: under 7 in all. The scaled delta iphi is off by less. The exact cone's own
/// rounding lets through up to 8 epsilon * largest r * (largest z + max_z0) more, and K has room for the rounding of
/// the other cut. A partner's numbers never wrap, so wrapping can only let other hits through.
ScanFilter::ScanFilter(const Tables& tables, const Hits& hits, const AzimuthLists& lists, int layer) {
  const DoubletSettings& settings = tables.settings.doublets;
  const Extent& own = lists.extents[layer];
  const Units& units = lists.units;
  const float room = 0.999F * 4 * square(settings.min_radius) - max(own.max_r, 0.F) * hits.largest_r;
  const float per_k = 0.999F * (kPi / 32768) * sqrt(max(room, 0.F));  // 0 if that cut passes any azimuth
  const float scale = 0.99F / max(max(settings.max_z0 * per_k, max(own.max_r, 1.F) / units.z_per_cm),
                                  max(settings.max_z0, own.largest_z()) / units.r_per_cm);
  of_z_per_r = kFixedOne * scale / units.z_per_cm;
  of_r_per_z = kFixedOne * scale / units.r_per_cm;
  of_delta_iphi = static_cast<std::int16_t>(kFixedOne * scale * settings.max_z0 * per_k);
  bound_of_dr = static_cast<std::int16_t>(kFixedOne * scale * settings.max_z0 / units.r_per_cm + 1.1F);
  const float rounding = 8 * __FLT_EPSILON__ * max(hits.largest_r, 1.F) * (hits.largest_z + settings.max_z0);
  margin = static_cast<std::int16_t>(min(8 + scale * rounding, float{INT16_MAX}));
  reach = {1 / per_k, settings.max_z0, rounding};

  const CutTables& cuts = tables.cuts;
  for (const Side side : {kInward, kOutward}) {
    std::int32_t& widest = max_size_difference[side] = -1;
    for (int i = cuts.begin(side, layer); i < cuts.end(side, layer); ++i) {
      const Neighbour& neighbour = cuts.neighbours[side][i];
      if (cuts.layers[neighbour.layer].is_barrel) widest = max(widest, neighbour.max_size_difference);
    }
    if (widest > INT16_MAX / 2) widest = -1;
  }
}

RoughSearch::RoughSearch(const Context& context, const Hits& hits)
    : context_(context), hits_(hits), lists_(context, hits) {
  const CutTables& cuts = context.tables.cuts;
  for (int layer = 0; layer < cuts.layer_count; ++layer) {
    if (!cuts.layers[layer].is_middle) continue;
    layers_[layer].filter = {context.tables, hits, lists_, layer};
    for (const Side side : {kInward, kOutward})
      layers_[layer].neighbours[side] = {context.scratch, cuts, lists_, layer, side};
  }
}

int RoughSearch::search(int layer, int first, int end, const SlopeFilter& slopes, Pairing& pairing) {
  // Batches of equal size leave no short one at the end.
  const int batches = (end - first - 1) / batch_size_ + 1;
  int count = (end - first - 1) / batches + 1;
  while (!find_partners(layers_[layer], first, count)) {
    if (count == 1) return 0;
    batch_size_ = count /= 2;
  }
  if (packs_.candidates < Partners::kMost / 4) batch_size_ = min(2 * batch_size_, Partners::kMostGroups);
  for (Found& found : found_) find_slopes(found, slopes);
  const Side few = found_[kInward].start[count] <= found_[kOutward].start[count] ? kInward : kOutward;
  pairing.pair_up(partners(few), partners(few == kInward ? kOutward : kInward), few,
                  {.count = count, .first_middle = first, .middles_per_group = 1});
  return count;
}

/// Returns false if the hits have too many candidates.
bool RoughSearch::find_partners(const OfLayer& layer, int first, int count) {
  load_middles(layer.filter, first, count);
  if (!scan_side<kOutward>(layer)) return false;
  // A hit without outer partners needs no inner ones.
  const std::int32_t* const start = found_[kOutward].start.data();
  for (int m = 0; m < count; m += kLanes)
    store(select(load(start + m) < load(start + m + 1), load(&middles_.r[m]), Floats(NAN)), &middles_.r[m]);
  return scan_side<kInward>(layer);
}

PIXELTRACK_HD void RoughSearch::load_middles(const ScanFilter& filter, int first, int count) {
  middles_.count = count;
  for (int m = 0; m < count; m += kLanes) {
    const auto hit = load_records<StoredHit<Floats>>(&hits_.stored[first + m]);
    const Ints r_and_z = lists_.units.of(hit.at);
    store(hit.at.r, &middles_.r[m]);
    store(hit.at.z, &middles_.z[m]);
    store(hit.size_and_iphi, &middles_.size_and_iphi[m]);
    store(r_and_z, &r_and_z_[m]);
    store(twice(r_and_z), &r_[m]);
    store(twice(hit.size_and_iphi), &iphi_[m]);
    store(twice(truncate(filter.of_z_per_r * hit.at.r)), &of_z_[m]);
    store(twice(truncate(filter.of_r_per_z * hit.at.z)), &of_r_[m]);
  }
  store(Floats(NAN), &middles_.r[count]);
}

template <Side Towards>
bool RoughSearch::scan_side(const OfLayer& layer) {
  if (!packs_.list<Towards>(middles_, layer.neighbours[Towards], layer.filter.reach, lists_)) return false;
  context_.checkpoints.pass(packs_.count + middles_.count);
  std::int32_t* const start = found_[Towards].start.data();
  for (int m = 0; m <= middles_.count; m += kLanes) store(Ints(0), start + m);

  if (const int most = layer.filter.max_size_difference[Towards]; most < 0) {
    scan<Towards, false>(layer.filter);
  } else {
    // The offset moves the sizes that agree with the middle hit's to the lowest 2 * most + 1 values of 16 bits. Those
    // are negative, like `kNoSize` and unlike any real size. So one minimum and one comparison pass both kinds.
    for (int m = 0; m < middles_.count; m += kLanes) {
      const Ints size = load(&middles_.size_and_iphi[m]) >> 16;
      store(twice(size - (most + INT16_MIN)), &size_offset_[m]);
      store(twice(select(size > 0, Ints(INT16_MIN + 2 * most), Ints(INT16_MAX))), &size_limit_[m]);
    }
    scan<Towards, true>(layer.filter);
  }
  packs_.drop_empty();
  keep_partners<Towards>();

  // `keep_partners` has noted where each middle hit's partners end, unless the hit had no candidates.
  Ints before = 0;
  for (int m = 0; m <= middles_.count; m += kLanes) {
    const Ints own = max(running_maxima(load(start + m)), before);
    store(own, start + m);
    before = pick(own, Ints(kLanes - 1));
  }
  return true;
}

/// Leaves a bit in `packs_.lanes` only for the candidates that pass the filters.
template <Side Towards, bool BySize>
[[gnu::noinline]] void RoughSearch::scan(const ScanFilter& filter) {
  const AzimuthLists from = lists_;
  const Shorts of_delta_iphi = filter.of_delta_iphi;
  const Shorts bound_of_dr = filter.bound_of_dr;
  const Shorts margin = filter.margin;
#pragma GCC unroll 2
  for (std::ptrdiff_t p = 0, packs = packs_.count; p < packs; ++p) {
    const std::ptrdiff_t i = packs_.place[p];
    const std::ptrdiff_t m = packs_.middle[p];
    const Shorts r = load(from.r + i);
    const Shorts dr = step<Towards>(r, r_[m]);
    const Shorts cone =
        fixed_point_product(load(from.z + i), as_shorts(of_z_[m])) - fixed_point_product(r, as_shorts(of_r_[m]));
    const Shorts turn = fixed_point_product(as_shorts(iphi_[m]) - load(from.iphi + i), of_delta_iphi);
    ShortMasks fails = max(abs(cone), abs(turn)) > saturated_sum(fixed_point_product(dr, bound_of_dr), margin);
    if constexpr (BySize) {
      const Shorts size = load(from.size + i);
      fails = fails || min(size - as_shorts(size_offset_[m]), size) > as_shorts(size_limit_[m]);
    }
    packs_.lanes[p] &= static_cast<std::int32_t>(~lane_bits(fails));
  }
}

/// This is a loop of its own, since its stores would otherwise wait for the long chain of operations in the scan.
template <Side Towards>
[[gnu::noinline]] void RoughSearch::keep_partners() {
  const std::int32_t* const r_and_z = lists_.r_and_z;
  Found& found = found_[Towards];
  std::ptrdiff_t count = 0;
#pragma GCC unroll 2
  for (std::ptrdiff_t p = 0, packs = packs_.count; p < packs; ++p) {
    const std::ptrdiff_t i = packs_.place[p];
    const std::ptrdiff_t m = packs_.middle[p];
    const Ints own = r_and_z_[m];
    const auto step_of = [own](Ints other) PIXELTRACK_LAMBDA { return as_pairs(step<Towards>(as_shorts(other), own)); };
    count +=
        keep_lanes(packs_.lanes[p], r_and_z + i, packs_.place[p], step_of, &found.step[count], &found.place[count]);
    found.start[m + 1] = static_cast<int>(count);
  }
}

/// Gives each partner an interval that contains that of `SlopeFilter::interval`.
///
/// Let x be the least that dr can be, and y the rounded dz. The true values are within 2 er above x, and within ez of
/// y, where er and ez are `Units::kStepError` in cm. So the true slope is within (2 er |y / x| + ez) / x of y / x, and
/// the true length is under that of (x, y) plus 2 er + ez. With 1 / x for 1 / dr, the width is then no less than the
/// exact one. The factors slightly above 1 cover the rough root and all rounding. If x is 0, the ends are not numbers
/// or are infinite, which `saturated_pair_of` turns into the whole range.
[[gnu::noinline]] void RoughSearch::find_slopes(Found& found, const SlopeFilter& filter) const {
  const float cm_per_r = 1 / lists_.units.r_per_cm;
  const float cm_per_z = 1 / lists_.units.z_per_cm;
  const float er = Units::kStepError * cm_per_r;
  const float ez = Units::kStepError * cm_per_z;
  const float root = sqrt(1.002F * filter.scale);
  const Floats of_per_x = root * filter.c;
  const Floats of_length = root * filter.max_kink;
  const Floats rest = root * (filter.e + filter.max_kink * (2 * er + ez));
  const Floats per_slope = SlopeInterval<float>::kUnitsPerSlope;
  const Floats error_of_slope = SlopeInterval<float>::kUnitsPerSlope * 2.1F * er;
  const Floats error_of_dz = SlopeInterval<float>::kUnitsPerSlope * 1.001F * ez;
#pragma GCC unroll 4
  for (std::ptrdiff_t i = 0, count = found.start[middles_.count]; i < count; i += kLanes) {
    const Ints step = load(&found.step[i]);
    const Floats x = max(rough_multiply_subtract(to_real(step & 0xFFFF), cm_per_r, er), Floats(0.F));
    const Floats y = to_real(step >> 16) * cm_per_z;
    const Floats per_x = 1.F / x;
    const Floats slope = y * per_x;
    const Floats length = rough_sqrt(rough_multiply_add(x, x, y * y));
    const Floats half = rough_multiply_add(of_per_x, per_x, rough_multiply_add(of_length, length, rest));
    const Floats minus_width =
        rough_negated_multiply_add(rough_multiply_add(abs(slope), error_of_slope, error_of_dz), per_x, half * -half);
    store(saturated_pair_of(rough_multiply_add(slope, per_slope, minus_width),
                            rough_negated_multiply_add(slope, per_slope, minus_width)),
          &found.step[i]);
  }
}

}  // namespace pixeltrack::cpu::PIXELTRACK_ISA

#endif
