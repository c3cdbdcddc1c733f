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

/// A pack of candidates in the columns of `AzimuthLists`.
struct Candidates {
  Shorts r;
  Shorts z;
  const std::int32_t* r_and_z;
  const std::int32_t& place;  ///< of the first; a reference, since broadcasting from memory needs no shuffle
};

/// Appends the steps and places of the chosen lanes to the `count` partners in `to`, and raises that count. `middle` is
/// the middle hit's `pair_of(r, z)`.
template <Side Towards, class Found>
PIXELTRACK_HD void keep_lanes(unsigned lanes, const Candidates& from, Ints middle, Found& to, std::ptrdiff_t& count) {
  const auto put = [&](Ints r_and_z, Ints lane, std::ptrdiff_t& at) PIXELTRACK_LAMBDA {
    store(as_pairs(step<Towards>(as_shorts(r_and_z), middle)), &to.step[opaque(at)]);
    store(from.place + lane, &to.place[opaque(at)]);
  };
#if HWY_TARGET == HWY_AVX3_DL
  // VBMI2 lists all 32 lanes at once, and their partners nearly always fit in one pack of words. An entry has the lane
  // in its high byte. Its low byte says where the lane is once r and z have been interleaved, which goes by blocks.
  static constexpr auto kEntries = [] {
    std::array<std::int16_t, kShortLanes> entries = {};
    for (int lane = 0; lane < kShortLanes; ++lane)
      entries[lane] = static_cast<std::int16_t>(lane << 8 | (lane / 4 % 2 * kLanes + lane / 8 * 4 + lane % 4));
    return entries;
  }();
  const Shorts entries = hn::Vec<ShortTag>{_mm512_maskz_compress_epi16(lanes, load(kEntries.data()).raw.raw)};
  const Shorts lower = hn::InterleaveLower(ShortTag(), from.r.raw, from.z.raw);
  const Shorts upper = hn::InterleaveUpper(ShortTag(), from.r.raw, from.z.raw);
  const auto keep_sixteen = [&](auto half, std::ptrdiff_t& at) PIXELTRACK_LAMBDA {
    const Ints chosen = hn::Vec<IntTag>{_mm512_maskz_cvtepu16_epi32(0xFFFF, half.raw)};
    put(hn::Vec<IntTag>{_mm512_permutex2var_epi32(lower.raw.raw, chosen.raw.raw, upper.raw.raw)}, chosen >> 8, at);
  };
  keep_sixteen(hn::LowerHalf(entries.raw), count);
  const std::ptrdiff_t kept = __builtin_popcountll(lanes);
  if (kept > kLanes) [[unlikely]] {
    std::ptrdiff_t rest = count + kLanes;
    keep_sixteen(hn::UpperHalf(hn::Half<ShortTag>(), entries.raw), rest);
  }
  count += kept;
#else
  const Compressor lower(lanes & first_lanes(kLanes));
  const Compressor upper(lanes >> kLanes);
  put(lower(load(from.r_and_z)), lower.lanes(), count);
  count += lower.count();
  put(upper(load(from.r_and_z + kLanes)), upper.lanes() + kLanes, count);
  count += upper.count();
#endif
}

}  // namespace

/// A partner at (r', z') of the middle hit at (r, z) passes two cuts whose bounds are proportional to dr:
///
///   the cone of `points_to_luminous_region`:  |r z' - z r'| <= max_z0 dr,  on either side of the middle hit;
///   `is_stiff_enough`:                        |delta iphi| <= K dr,        with K for the largest radii.
///
/// The first is scaled by T and the second by T max_z0 / K, so that one comparison serves both. T is as large as leaves
/// every factor below 1, as fixed-point multiplication needs, and leaves room for the margin.
///
/// The margin. A coordinate is below 2^15 units and off by at most 0.51, and a truncated factor is off by 2^-15, so
/// with its own rounding a product is off by under 2.1. The cone has two products. So has the bound, but its factor is
/// rounded up, and it loses at most 2.1: under 7 in all. The scaled delta iphi is off by less. The exact cone's own
/// rounding lets through up to 8 epsilon * largest r * (largest z + max_z0) more, and K has room for the rounding of
/// the other cut. A partner's cone and bound never wrap, and wrapping can only shorten its delta iphi.
ScanFilter::ScanFilter(const Tables& tables, const Hits& hits, const AzimuthLists& lists, int layer) {
  const DoubletSettings& settings = tables.settings.doublets;
  const Extent& own = lists.extents[layer];
  const Units& units = lists.units;
  const float room = 0.999F * 4 * square(settings.min_radius) - max(own.max_r, 0.F) * hits.largest_r;
  const float per_k = 0.999F * (kPi / 32768) * sqrt(max(room, 0.F));  // 0 if that cut passes any azimuth
  const float per_turn = settings.max_z0 * per_k / (1 << AzimuthLists::kIphiShift);
  const float rounding = 8 * __FLT_EPSILON__ * max(hits.largest_r, 1.F) * (hits.largest_z + settings.max_z0);
  constexpr float kRoomForRounding = 1000;  // beside a bound of 0.99 * 32000
  const float scale = 0.99F / std::max({per_turn, max(own.max_r, 1.F) / units.z_per_cm, rounding / kRoomForRounding,
                                        max(settings.max_z0, own.largest_z()) / units.r_per_cm});
  of_z_per_r = kFixedOne * scale / units.z_per_cm;
  of_r_per_z = kFixedOne * scale / units.r_per_cm;
  of_delta_iphi = static_cast<std::int16_t>(kFixedOne * scale * per_turn);
  bound_of_dr = static_cast<std::int16_t>(kFixedOne * scale * settings.max_z0 / units.r_per_cm + 1.1F);
  margin = static_cast<std::int16_t>(8 + scale * rounding);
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
  load_middles(first, count);
  if (!scan_side<kOutward>(layer)) return false;
  // A hit without outer partners needs no inner ones.
  const std::int32_t* const start = found_[kOutward].start.data();
  for (int m = 0; m < count; m += kLanes)
    store(select(load(start + m) < load(start + m + 1), load(&middles_.r[m]), Floats(NAN)), &middles_.r[m]);
  return scan_side<kInward>(layer);
}

PIXELTRACK_HD void RoughSearch::load_middles(int first, int count) {
  middles_.count = count;
  for (int m = 0; m < count; m += kLanes) {
    const auto hit = load_records<StoredHit<Floats>>(&hits_.stored[first + m]);
    store(hit.at.r, &middles_.r[m]);
    store(hit.at.z, &middles_.z[m]);
    store(hit.size_and_iphi, &middles_.size_and_iphi[m]);
    store(lists_.units.of(hit.at), &r_and_z_[m]);
  }
  store(Floats(NAN), &middles_.r[count]);
}

/// The scan does not read the factors of a hit that is not searched around, whose r is not a number.
template <Side Towards>
PIXELTRACK_HD void RoughSearch::make_factors(const ScanFilter& filter) {
  for (int m = 0; m < middles_.count; m += kLanes) {
    const Ints bound = as_pairs(fixed_point_product(as_shorts(load(&r_and_z_[m])), filter.bound_of_dr));
    store_records(Factors<Ints>{twice(Towards == kOutward ? bound - filter.margin : bound + filter.margin),
                                twice(truncate(filter.of_z_per_r * load(&middles_.r[m]))),
                                twice(truncate(filter.of_r_per_z * load(&middles_.z[m]))),
                                twice(load(&middles_.size_and_iphi[m]) << AzimuthLists::kIphiShift)},
                  &factors_[m]);
  }
}

template <Side Towards>
bool RoughSearch::scan_side(const OfLayer& layer) {
  if (!packs_.list<Towards>(middles_, layer.neighbours[Towards], layer.filter.reach, lists_)) return false;
  context_.checkpoints.pass(packs_.count + middles_.count);
  std::int32_t* const start = found_[Towards].start.data();
  for (int m = 0; m <= middles_.count; m += kLanes) store(Ints(0), start + m);
  make_factors<Towards>(layer.filter);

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

  // The scan has noted where each middle hit's partners end, unless the hit had no candidates.
  Ints before = 0;
  for (int m = 0; m <= middles_.count; m += kLanes) {
    const Ints own = max(running_maxima(load(start + m)), before);
    store(own, start + m);
    before = pick(own, Ints(kLanes - 1));
  }
  return true;
}

/// Lists the candidates that pass the filters.
template <Side Towards, bool BySize>
[[gnu::noinline]] void RoughSearch::scan(const ScanFilter& filter) {
  const AzimuthLists from = lists_;
  const Shorts of_delta_iphi = filter.of_delta_iphi;
  const Shorts bound_of_dr = filter.bound_of_dr;
  Found& found = found_[Towards];
  std::ptrdiff_t count = 0;
  const auto candidates = [&](std::ptrdiff_t p) PIXELTRACK_LAMBDA {
    const std::ptrdiff_t i = packs_.place[p];
    return Candidates{load(from.r + i), load(from.z + i), from.r_and_z + i, packs_.place[p]};
  };
  const auto keep = [&](const Candidates& pack, std::ptrdiff_t m, unsigned lanes) PIXELTRACK_LAMBDA {
    keep_lanes<Towards>(lanes, pack, r_and_z_[m], found, count);
    found.start[m + 1] = static_cast<int>(count);
  };
  // With VBMI2, keeping a pack's partners at once saves loading it again. Other instruction sets gain more from a
  // second loop, which passes over the packs that have no partner.
  constexpr bool kKeepsAtOnce = HWY_TARGET == HWY_AVX3_DL;
#pragma GCC unroll 4
  for (std::ptrdiff_t p = 0, packs = packs_.count; p < packs; ++p) {
    const std::ptrdiff_t i = packs_.place[p];
    const std::ptrdiff_t m = packs_.middle[p];
    const Candidates pack = candidates(p);
    const Factors<Ints> own = broadcast_record<Factors<Ints>>(factors_[m]);
    const Shorts bound = step<Towards>(fixed_point_product(pack.r, bound_of_dr), own.bound);
    const Shorts cone =
        fixed_point_product(pack.z, as_shorts(own.of_z)) - fixed_point_product(pack.r, as_shorts(own.of_r));
    const Shorts turn = fixed_point_product(as_shorts(own.iphi) - load(from.iphi + i), of_delta_iphi);
    unsigned lanes = packs_.lanes[p];
    if constexpr (BySize) {
      const Shorts size = load(from.size + i);
      lanes = lanes_at_most(lanes, min(size - as_shorts(size_offset_[m]), size), as_shorts(size_limit_[m]));
    }
    lanes = lanes_at_most(lanes, max(abs(cone), abs(turn)), bound);
    if constexpr (kKeepsAtOnce) {
      keep(pack, m, lanes);
    } else {
      packs_.lanes[p] = static_cast<std::int32_t>(lanes);
    }
  }
  if constexpr (!kKeepsAtOnce) {
    packs_.drop_empty();
#pragma GCC unroll 2
    for (std::ptrdiff_t p = 0, packs = packs_.count; p < packs; ++p)
      keep(candidates(p), packs_.middle[p], packs_.lanes[p]);
  }
}

/// Gives each partner an interval that contains that of `SlopeFilter::interval`.
///
/// Let x be the rounded dr less two units, and y the rounded dz. The true dr is then at most er above x, and the true
/// dz within ez of y. So the true slope is within (er |y / x| + ez) / x of y / x. That is at most hypot(er, ez) sec /
/// x, where sec = hypot(1, y / x). The true length is under x sec + er + ez. With 1 / x for 1 / dr, the width is then
/// no less than the exact one. Small excesses in the constants cover the rough root and all rounding. If x is 0, the
/// ends are not numbers, which `saturated_pair_of` turns into the whole range.
[[gnu::noinline]] void RoughSearch::find_slopes(Found& found, const SlopeFilter& filter) const {
  constexpr float kPerSlope = SlopeInterval<float>::kUnitsPerSlope;
  constexpr int kShortening = 2;
  const float cm_per_r = 1 / lists_.units.r_per_cm;
  const float cm_per_z = 1 / lists_.units.z_per_cm;
  const float er = (kShortening + Units::kStepError + 0.08F) * cm_per_r;
  const float ez = (Units::kStepError + 0.01F) * cm_per_z;
  // The loop has x in units of r, and the slope and its secant in those of intervals. Its other scales are chosen so
  // that they save multiplications: `per_x` is `numerator` / x, and `width` is yet to be multiplied by `per_width`.
  const float numerator = kPerSlope * cm_per_z / cm_per_r / (1 << 16);
  const float numerator_in_cm = numerator * cm_per_r;
  const float per_width = 1.001F * sqrt(er * er + ez * ez) / numerator_in_cm;
  const float root = sqrt(1.002F * filter.scale / per_width);
  const Floats of_per_x = root * filter.c / numerator_in_cm;
  const Floats of_length = root * filter.max_kink * cm_per_r / kPerSlope;
  const Floats rest = root * (filter.e + filter.max_kink * (er + ez));
#pragma GCC unroll 4
  for (std::ptrdiff_t i = 0, count = found.start[middles_.count]; i < count; i += kLanes) {
    const Ints step = load(&found.step[i]);
    const Floats x = to_real(as_pairs(unsigned_excess(as_shorts(step), as_shorts(pair_of(kShortening, UINT16_MAX)))));
    const Floats per_x = numerator / x;
    // The whole word is 2^16 dz + dr, so dr / x = 1 must be taken off its quotient.
    const Floats slope = rough_multiply_subtract(to_real(step), per_x, numerator);
    const Floats secant = rough_sqrt(rough_multiply_add(slope, slope, square(kPerSlope)));
    const Floats half = rough_multiply_add(of_length, secant * x, rough_multiply_add(of_per_x, per_x, rest));
    const Floats width = rough_multiply_add(half, half, secant * per_x);
    store(saturated_pair_of(rough_multiply_add(width, -per_width, slope),
                            rough_multiply_subtract(width, -per_width, slope)),
          &found.step[i]);
  }
}

}  // namespace pixeltrack::cpu::PIXELTRACK_ISA

#endif
