// Fills the store of hits, in the order of their layers and azimuths.
#include "backends/cpu/tracking/simd/stages.h"

#include "engine/runtime/hit_input.h"

namespace pixeltrack::cpu::PIXELTRACK_ISA {

[[gnu::noinline]] Hits sort_by_azimuth(const Context& context, const UnsortedHits& from) {
  Arena& arena = context.arena;
  const int count = from.stored.size;
  const int keys = AzimuthBins::first_key(context.tables.cuts.layer_count);
  Hits hits = {arena.array<StoredHit<float>>(count), arena.array<std::int32_t>(count), arena.zeros<int>(keys + 1)};

  // This is a counting sort. It moves only the hits' indices, since scattered loads overlap and scattered stores do
  // not.
  const Arena::Scope scope(context.scratch);
  const std::int32_t* const start = hits.bin_start.data;
  const std::int32_t* const key = from.key;
  std::int32_t* const rank = context.scratch.array<std::int32_t>(count).data;
  count_keys({from.key, count}, hits.bin_start, rank);
  std::int32_t* const order = hits.number.data;
#pragma GCC unroll 4
  for (std::ptrdiff_t i = 0; i < count; ++i)
    order[static_cast<unsigned>(start[key[i]] + rank[i])] = static_cast<int>(i);
  pad_indices(order, count);

  const UnsortedHits unsorted = from;
  StoredHit<float>* const sorted = hits.stored.data;
  constexpr std::size_t kBytesAhead = 1024;
  // A position is four floats, so one maximum serves both r and z.
  __m128 largest = _mm_setzero_ps();
#pragma GCC unroll 2
  for (std::ptrdiff_t place = 0; place < count; ++place) {
    __builtin_prefetch(&unsorted.stored[order[place + kLanes]]);
    prefetch_at(sorted + place, kBytesAhead);
    const StoredHit<float>& hit = unsorted.stored[order[place]];
    largest = _mm_max_ps(largest, _mm_andnot_ps(_mm_set1_ps(-0.F), _mm_loadu_ps(&hit.at.x)));
    order[place] = unsorted.number(order[place]);
    sorted[place] = hit;
  }
  // A cast to `Position` would keep the maximum in memory throughout the loop.
  hits.largest_r = largest[offsetof(Position<float>, r) / sizeof(float)];
  hits.largest_z = largest[offsetof(Position<float>, z) / sizeof(float)];
  return hits;
}

Hits load_hits(const Context& context, const HitInput& input, const BeamSpot& beam_spot) {
  const Tables& tables = context.tables;
  const Arena::Scope scope(context.scratch);
  const int count = static_cast<int>(input.module.size());
  const Array<InputHit> rows = context.scratch.array<InputHit>(count);
  copy_input_hits(input, beam_spot, rows.data);
  UnsortedHits hits(context.scratch, count);
  for (int i = 0; i < count; ++i) {
    const InputHit& hit = rows[i];
    const SpacePoint<float> point = make_space_point(hit, tables.modules[hit.module], tables.settings.ideal_conditions);
    hits.stored[i] = StoredHit<float>::make(point, hit.var_x, hit.var_y);
    hits.key[i] = AzimuthBins::key(point.layer, point.iphi);
  }
  hits.stored.size = count;
  context.checkpoints.pass(count + 1);
  return sort_by_azimuth(context, hits);
}

}  // namespace pixeltrack::cpu::PIXELTRACK_ISA
