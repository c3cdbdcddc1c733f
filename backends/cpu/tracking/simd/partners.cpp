#include "backends/cpu/tracking/simd/partners.h"

namespace pixeltrack::cpu::PIXELTRACK_ISA {

Sources find_sources(Arena& arena, const CutTables& cuts, const AzimuthLists& lists, int layer, Side side) {
  const int first = cuts.begin(side, layer);
  const Sources sources = arena.array<Source>(cuts.end(side, layer) - first);
  for (int i = 0; i < sources.size; ++i) {
    const Neighbour& neighbour = cuts.neighbours[side][first + i];
    const AzimuthList& list = side == kInward ? lists.inner_hits[first + i] : lists.layers[neighbour.layer];
    const float farthest = 1.001F * neighbour.window.max_delta_r + 0.001F * list.max_r;  // with room for rounding
    sources[i] = {list, neighbour.window, list.min_r - (side == kInward ? 0 : farthest),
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

Partners::Partners(Arena& arena, const Hits& hits, const AzimuthLists& lists, Side side, Filters filters, float max_z0)
    : side_(side), filters_(filters), max_z0_(max_z0), from_(lists.columns) {
  const int capacity = kBatch + hits.stored.size + IntervalBlock::kSize;
  dr_ = arena.array<float>(capacity).data;
  dz_ = arena.array<float>(capacity).data;
  hit_ = arena.array<std::int32_t>(capacity).data;
  slopes_ = {arena.array<std::int16_t>(capacity).data, arena.array<std::int16_t>(capacity).data};
}

void Partners::aim(const Middles& middles, const Sources& sources) {
  const int count = middles.count;
  PIXELTRACK_ASSERT(sources.size <= kMaxNeighbours);  // `open_` has one bit for each
  sources_ = sources;
  open_.fill(0);
  for (int s = 0; s < sources.size; ++s) {
    const Source source = sources[s];
    const PairWindow<Floats> window = {0, source.window.min_z, source.window.max_z, 0.F};
    std::int32_t* const begin = window_begin_[s].data();
    std::int32_t* const end = window_end_[s].data();
    for (int i = 0; i < count; i += kLanes) {
      const auto bins = AzimuthBins::window(load(&middles.iphi[i]), source.window.max_delta_iphi);
      store(bins.first, begin + i);
      store(bins.end, end + i);
      const Floats r = load(&middles.r[i]);
      Masks is_open = r >= source.min_r && r <= source.max_r;
      if (side_ == kOutward) is_open = is_open && is_in_z_range(load(&middles.z[i]), window);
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

int Partners::find(const Middles& middles, int first, int last, const SlopeFilter& slopes) {
  const auto with = [&]<Filters Kind>() PIXELTRACK_LAMBDA {
    last =
        side_ == kInward ? search<kInward, Kind>(middles, first, last) : search<kOutward, Kind>(middles, first, last);
    find_slopes<Kind>(start_[last], slopes);
    return last;
  };
  return filters_ == Filters::kRough ? with.operator()<Filters::kRough>() : with.operator()<Filters::kExact>();
}

template <Side Towards, Filters Kind>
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
        const RZ<Floats> other = {load(from.r + i), load(from.z + i)};
        const RZ<Floats>& inner = Towards == kOutward ? at : other;
        const RZ<Floats>& outer = Towards == kOutward ? other : at;
        const Floats dr = outer.r - inner.r;
        const Floats dz = outer.z - inner.z;
        if constexpr (Kind == Filters::kRough) {
          lanes = lane_bits(abs(rough_multiply_subtract(axis, dr, dz)) <= rough_multiply_add(opening, dr, margin));
        } else {
          const PairWindow<float>& window = sources_[source].window;
          lanes = lane_bits(
              are_partners<Floats>(inner, outer, {0, window.min_z, window.max_z, window.max_delta_r}, max_z0_));
        }
        const Compressor compress(lanes);
        store(compress(dr), to_dr + count);
        store(compress(dz), to_dz + count);
        store(compress(load(from.hit + i)), to_hit + count);
        count += compress.count();
      }
      // The last pack may have reached beyond the window, so this takes back the partners that it found there.
      count -= __builtin_popcountll(lanes >> (end + kLanes - i));
    }
  }
  start_[m] = static_cast<int>(count);
  return static_cast<int>(m);
}

template <Filters Kind>
void Partners::find_slopes(std::ptrdiff_t count, const SlopeFilter filter) const {
  using Interval = SlopeInterval<Floats>;
  static_assert(Interval::kLargest == Intervals::kLargest);
  const Floats rough_scale = 1.0015F * filter.scale;  // with room for the rough root
  const auto rough_interval = [&](Floats dr, Floats dz) PIXELTRACK_LAMBDA {
    const Floats per_dr = 1.F / dr;
    const Floats slack = rough_multiply_add(filter.max_kink, rough_sqrt(rough_multiply_add(dr, dr, dz * dz)), filter.e);
    return Interval::around(Interval::kUnitsPerSlope * dz * per_dr,
                            rough_scale * square(rough_multiply_add(filter.c, per_dr, slack)));
  };
  const float* const steps_r = dr_;
  const float* const steps_z = dz_;
  const Intervals to = slopes_;
#pragma GCC unroll 2
  for (std::ptrdiff_t i = 0; i < count; i += kLanes) {
    const Floats dr = load(steps_r + i);
    const Floats dz = load(steps_z + i);
    const Interval interval = Kind == Filters::kRough ? rough_interval(dr, dz) : filter.interval(dr, dz);
    store_as_shorts(interval.low, to.low + i);
    store_as_shorts(interval.high, to.high + i);
  }
}

}  // namespace pixeltrack::cpu::PIXELTRACK_ISA
