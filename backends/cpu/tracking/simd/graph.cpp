// From links to the graph: it finds which links share a doublet, and numbers the doublets by their outer hits.
//
// An end is one of a link's two doublets, and is known by its place in `Graph::linked`.
#include "backends/cpu/tracking/simd/stages.h"

namespace pixeltrack::cpu::PIXELTRACK_ISA {
namespace {

/// A counting sort. It writes the ends' hits in their new order, and each end's place in that. `start` has a zero for
/// each hit.
[[gnu::noinline]] void sort_by_outer_hit(const Array<Link> links, const Array<std::int32_t> start,
                                         std::int32_t* inner_hit, std::int32_t* outer_hit, std::int32_t* places) {
  std::int32_t* place = places;
#pragma GCC unroll 4
  for (const Link link : links) {
    *place++ = start[link.middle]++;
    *place++ = start[link.outer]++;
  }
  make_starts(start);
  place = places;
  const auto put = [&](std::int32_t inner, std::int32_t outer) PIXELTRACK_LAMBDA {
    const std::uint32_t to = *place++ += start[outer];
    inner_hit[to] = inner;
    outer_hit[to] = outer;
  };
#pragma GCC unroll 2
  for (const Link link : links) {
    put(link.inner, link.middle);
    put(link.middle, link.outer);
  }
}

}  // namespace

Graph make_graph(const Context& context, const Hits& hits, Array<Link> links) {
  Arena& scratch = context.scratch;
  const Arena::Scope scope(scratch);
  const int ends = 2 * links.size;
  const Array<std::int32_t> inner_hit = context.arena.array<std::int32_t>(ends);
  const Array<std::int32_t> outer_hit = context.arena.array<std::int32_t>(ends);
  const Array<std::int32_t> linked = context.arena.array<std::int32_t>(ends);
  const Array<std::int32_t> by_hit = scratch.zeros<std::int32_t>(hits.stored.size);
  sort_by_outer_hit(links, by_hit, inner_hit.data, outer_hit.data, linked.data);

  // Copies of a doublet have the same outer hit, so in this order no other doublet of their inner hit comes between
  // them. An end is therefore a copy if the latest end of its inner hit lies among those of its own outer hit.
  const Array<std::int32_t> previous = scratch.array<std::int32_t>(ends);
  const Array<std::int32_t> latest = by_hit;
  std::memset(latest.data, -1, latest.size * sizeof(std::int32_t));
#pragma GCC unroll 8
  for (std::ptrdiff_t i = 0; i < ends; ++i) previous[i] = std::exchange(latest[inner_hit[i]], static_cast<int>(i));

  // This squeezes the copies out of the two columns of hits, and lists them instead.
  const Array<std::int32_t> doublet = scratch.array<std::int32_t>(ends);
  const Array<std::int32_t> copies = scratch.array<std::int32_t>(ends);
  int doublets = 0;
  int copy_count = 0;
  Ints outer_before = -1;
  Ints first_of_outer = 0;
  for (int i = 0; i < ends; i += kLanes) {
    const Ints here = lane_numbers() + i;
    const Ints outer = load(&outer_hit[i]);
    const Ints starts = select(outer == shifted_up(outer, outer_before), Ints(0), here);
    first_of_outer = max(running_maxima(starts), pick(first_of_outer, Ints(kLanes - 1)));
    outer_before = outer;
    const Masks is_new = load(&previous[i]) < first_of_outer;
    const Compressor of_new(lane_bits(is_new) & first_lanes(ends - i));
    const Compressor of_copies(~lane_bits(is_new) & first_lanes(ends - i));
    store(count_before(is_new) + doublets, &doublet[i]);
    store(of_new(load(&inner_hit[i])), &inner_hit[doublets]);
    store(of_new(outer), &outer_hit[doublets]);
    store(of_copies(here), &copies[copy_count]);
    doublets += of_new.count();
    copy_count += of_copies.count();
  }
  for (const int copy : Array<std::int32_t>{copies.data, copy_count}) doublet[copy] = doublet[previous[copy]];
  look_up(doublet.data, linked);
  return {links, {inner_hit.data, doublets}, {outer_hit.data, doublets}, context.arena.zeros<bool>(doublets), linked};
}

}  // namespace pixeltrack::cpu::PIXELTRACK_ISA
