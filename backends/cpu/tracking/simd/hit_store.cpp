// Fills the store of hits, in the order of their layers and azimuths.
#include "backends/cpu/tracking/simd/stages.h"

#include "engine/runtime/hit_input.h"

namespace pixeltrack::cpu::PIXELTRACK_ISA {

[[gnu::noinline]] Hits sort_by_azimuth(const Context& context, const UnsortedHits& from) {
  Arena& arena = context.arena;
  const int count = from.stored.size;
  const int keys = AzimuthBins::first_key(context.tables.cuts.layer_count);
  Hits hits = {arena.array<StoredHit<float>>(count), arena.array<std::int32_t>(count), arena.zeros<int>(keys + 1)};

  // This is a counting sort. Filling moves each bin's start to its end, which is the start of the next bin.
  const Array<int> next = {hits.bin_start.data + 1, keys};
  const Array<std::int32_t> places = {from.key, count};
#pragma GCC unroll 4
  for (const std::int32_t key : places) ++next[key];
  make_starts(next);
#pragma GCC unroll 4
  for (std::int32_t& key : places) key = next[key]++;
  pad_indices(places.data, count);
  const StoredHit<float>* const unsorted = from.stored.data;
  const std::int32_t* const numbers = from.number;
  StoredHit<float>* const sorted = hits.stored.data;
  std::int32_t* const sorted_numbers = hits.number.data;
  // A position is four floats, so one maximum serves both r and z.
  __m128 largest = _mm_setzero_ps();
#pragma GCC unroll 4
  for (std::ptrdiff_t i = 0; i < count; ++i) {
    const std::ptrdiff_t place = places[i];
    __builtin_prefetch(sorted + places[i + kLanes], 1);
    sorted[place] = unsorted[i];
    sorted_numbers[place] = numbers[i];
    largest = _mm_max_ps(largest, _mm_andnot_ps(_mm_set1_ps(-0.F), __builtin_bit_cast(__m128, unsorted[i].at)));
  }
  hits.largest_r = __builtin_bit_cast(Position<float>, largest).r;
  hits.largest_z = __builtin_bit_cast(Position<float>, largest).z;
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
    hits.number[i] = i;
  }
  hits.stored.size = count;
  context.checkpoints.pass(count + 1);
  return sort_by_azimuth(context, hits);
}

}  // namespace pixeltrack::cpu::PIXELTRACK_ISA
