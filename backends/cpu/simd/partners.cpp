#include "backends/cpu/simd/partners.h"

namespace pixeltrack::cpu::PIXELTRACK_ISA {

Sources find_sources(const ReconstructionSettings& settings, const AzimuthLists& lists, int layer, Side side) {
  Sources sources;
  for (int i = 0; i < kLayerPairs; ++i) {
    const LayerPair& pair = settings.doublets.pairs[i];
    if (!settings.uses(pair) || (side == kInward ? pair.outer : pair.inner) != layer) continue;
    const AzimuthList& list = side == kInward ? lists.inner_hits[i] : lists.layers[pair.outer];
    const float farthest = 1.001F * pair.max_delta_r + 0.001F * list.max_r;  // with room for rounding
    sources.room[sources.count++] = {list, pair_cuts(pair), list.min_r - (side == kInward ? 0 : farthest),
                                     list.max_r + (side == kInward ? farthest : 0)};
  }
  return sources;
}

/// `points_to_luminous_region` needs |z dr - r dz| <= max_z0 dr, on either side of a hit at (r, z). Its rounding and
/// ours together are below 8 epsilon * largest r * (largest z + max_z0). The margin is twice that, which also pays for
/// moving a hit off the axis.
Middles::Middles(const Hits& hits, int first, int size, float max_z0, float largest_r) : first_hit(first), count(size) {
  constexpr float kOffAxis = 1e-10F;
  const float rounding = 16 * __FLT_EPSILON__ * max(largest_r, 1.F) * (hits.largest_z + max_z0);
  for (int i = 0; i < size; i += kLanes) {
    const SpacePoint<Floats> point = load_records<StoredHit<Floats>>(&hits.stored[first + i]).point();
    const Floats per_r = 1.F / max(point.at.r, Floats(kOffAxis));
    store(point.at.r, &r[i]);
    store(point.at.z, &z[i]);
    store(point.iphi, &iphi[i]);
    store(point.at.z * per_r, &axis[i]);
    store(max_z0 * per_r, &opening[i]);
    store(rounding * per_r, &margin[i]);
  }
}

Partners::Partners(Arena& arena, const Hits& hits, const AzimuthLists& lists, Side side)
    : side_(side), from_(lists.columns), largest_z_(hits.largest_z) {
  const int capacity = kBatch + hits.stored.size + IntervalBlock::kSize;
  dr_ = arena.array<float>(capacity).data;
  dz_ = arena.array<float>(capacity).data;
  hit_ = arena.array<std::int32_t>(capacity).data;
  slopes_ = {arena.array<std::int16_t>(capacity).data, arena.array<std::int16_t>(capacity).data};
}

void Partners::aim(const Middles& middles, const Sources& sources) {
  const int count = middles.count;
  open_.fill(0);
  for (int s = 0; s < sources.count; ++s) {
    const Source source = sources.room[s];
    const PairCuts<Floats> cuts = {0, source.cuts.min_z, source.cuts.max_z, 0.F};
    std::int32_t* const begin = window_begin_[s].data();
    std::int32_t* const end = window_end_[s].data();
    for (int i = 0; i < count; i += kLanes) {
      const auto bins = AzimuthBins::window(load(&middles.iphi[i]), source.cuts.max_delta_iphi);
      store(bins.first, begin + i);
      store(bins.end, end + i);
      const Floats r = load(&middles.r[i]);
      Masks is_open = r >= source.min_r && r <= source.max_r;
      if (side_ == kOutward) is_open = is_open && is_in_z_range(load(&middles.z[i]), cuts);
      store(load(&open_[i]) | zero_unless(is_open, 1 << s), &open_[i]);
    }
    const int* const bin_start = source.list.bin_start.data;
#pragma GCC unroll 4
    for (std::ptrdiff_t i = 0; i < count; ++i) {
      begin[i] = bin_start[begin[i]];
      end[i] = bin_start[end[i]];
    }
  }
}

int Partners::find(const Middles& middles, int first, int last, float max_kink) {
  last = side_ == kInward ? search<kInward>(middles, first, last) : search<kOutward>(middles, first, last);
  find_slopes(start_[last], max_kink);
  return last;
}

template <Side Towards>
[[gnu::noinline]] int Partners::search(const Middles& middles, int first, int last) {
  const HitColumns from = from_;
  float* const to_dr = dr_;
  float* const to_dz = dz_;
  std::int32_t* const to_hit = hit_;
  std::ptrdiff_t count = 0;
  std::ptrdiff_t m = first;
  for (; m < last && count < kBatch; ++m) {
    start_[m] = static_cast<int>(count);
    const RZ<Floats> at = {middles.r[m], middles.z[m]};
    const Floats axis = middles.axis[m];
    const Floats opening = middles.opening[m];
    const Floats margin = middles.margin[m];
    for (unsigned open = open_[m]; open != 0; open &= open - 1) {
      const int source = __builtin_ctz(open);
      const std::ptrdiff_t end = window_end_[source][m];
      std::ptrdiff_t i = window_begin_[source][m];
      std::size_t lanes = 0;
      for (; i < end; i += kLanes) {
        const Floats dr = Towards == kOutward ? load(from.r + i) - at.r : at.r - load(from.r + i);
        const Floats dz = Towards == kOutward ? load(from.z + i) - at.z : at.z - load(from.z + i);
        lanes = lane_bits(abs(rough_multiply_subtract(axis, dr, dz)) <= rough_multiply_add(opening, dr, margin));
        const Compressor compress(lanes);
        store(compress(dr), to_dr + count);
        store(compress(dz), to_dz + count);
        store(compress(load(from.hit + i)), to_hit + count);
        count += compress.count();
      }
      // Takes back those that lay beyond the window.
      count -= __builtin_popcountll(lanes >> (end + kLanes - i));
    }
  }
  start_[m] = static_cast<int>(count);
  return static_cast<int>(m);
}

/// `is_straight_in_rz` needs |dz1 dr2 - dz2 dr1| <= k L (dr1 + dr2), with k = `max_kink` and L at most the lengths
/// of both steps together. Give each step the slack s = k * its length + e. Here e covers rounding, since the areas and
/// slopes are then off by less than 32 epsilon * largest z * (dr1 + dr2). So the slopes dz/dr may differ by
///
///   (s1 + s2) (1/dr1 + 1/dr2)  <=  w1 + w2,   where w = (s + c/dr)^2 / 2c,
///
/// by 2ab <= a^2 + b^2, for any c > 0. Scaling, truncating and clamping keep the order of the intervals' ends.
void Partners::find_slopes(std::ptrdiff_t count, float max_kink) const {
  constexpr float kTypicalLengthTimesDr = 40;  // cm^2; decides only how tight the intervals are
  constexpr float kUnitsPerSlope = 2048;
  const float c = max(max_kink, 1e-4F) * kTypicalLengthTimesDr;
  const Floats e = 16 * __FLT_EPSILON__ * max(largest_z_, 1.F);
  const Floats scale = 1.002F * kUnitsPerSlope / (2 * c);  // with room for the rough root
  const Floats lowest = -float{Intervals::kLargest};
  const Floats highest = float{Intervals::kLargest};
  const float* const steps_r = dr_;
  const float* const steps_z = dz_;
  const Intervals to = slopes_;
#pragma GCC unroll 2
  for (std::ptrdiff_t i = 0; i < count; i += kLanes) {
    const Floats dr = load(steps_r + i);
    const Floats dz = load(steps_z + i);
    const Floats per_dr = 1.F / dr;
    const Floats slack = rough_multiply_add(max_kink, rough_sqrt(rough_multiply_add(dr, dr, dz * dz)), e);
    const Floats width = scale * square(rough_multiply_add(c, per_dr, slack));
    const Floats slope = kUnitsPerSlope * dz * per_dr;
    // If dr is zero these are not numbers, and `max` and `min` give the whole range.
    store_as_shorts(min(max(slope - width, lowest), highest), to.low + i);
    store_as_shorts(max(min(slope + width, highest), lowest), to.high + i);
  }
}

}  // namespace pixeltrack::cpu::PIXELTRACK_ISA
