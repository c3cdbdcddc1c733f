// From links to the graph: it finds which links share a doublet, and numbers the doublets by their outer hits.
//
// An end is one of a link's two doublets, and is known by its place in `Graph::linked`.
#include "backends/cpu/tracking/simd/stages.h"

namespace pixeltrack::cpu::PIXELTRACK_ISA {
namespace {

/// One of the two doublets of a link.
struct End {
  std::int32_t inner_hit;
  std::int32_t outer_hit;
};

/// A counting sort. It writes the ends in their new order, and each end's place in that. `start` has a zero for
/// each hit.
[[gnu::noinline]] void sort_by_outer_hit(const Array<Link> links, const Array<std::int32_t> start, End* sorted,
                                         std::int32_t* places) {
  std::int32_t* place = places;
#pragma GCC unroll 4
  for (const Link link : links) {
    *place++ = start[link.middle]++;
    *place++ = start[link.outer]++;
  }
  make_starts(start);
  place = places;
  // An end is two neighbouring members of its link, and moves as one word.
  const auto put = [&](const std::int32_t& inner, std::ptrdiff_t outer) PIXELTRACK_LAMBDA {
    std::memcpy(&sorted[static_cast<std::uint32_t>(*place++ += start[outer])], &inner, sizeof(End));
  };
#pragma GCC unroll 2
  for (const Link& link : links) {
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
  const Array<End> sorted = scratch.array<End>(ends);
  sort_by_outer_hit(links, by_hit, sorted.data, linked.data);

  // Copies of a doublet have the same outer hit, so in this order no other doublet of their inner hit comes between
  // them. An end is therefore a copy if the latest end of its inner hit lies among those of its own outer hit.
  const Array<std::int32_t> previous = scratch.array<std::int32_t>(ends);
  const Array<std::int32_t> latest = by_hit;
  std::memset(latest.data, -1, latest.size * sizeof(std::int32_t));
#pragma GCC unroll 8
  for (std::ptrdiff_t i = 0; i < ends; ++i)
    previous[i] = std::exchange(latest[sorted[i].inner_hit], static_cast<int>(i));

  // This squeezes the copies out of the two columns of hits, and lists them instead.
  const Array<std::int32_t> doublet = scratch.array<std::int32_t>(ends);
  const Array<std::int32_t> copies = scratch.array<std::int32_t>(ends);
  int doublets = 0;
  int copy_count = 0;
  Ints outer_before = -1;
  Ints first_of_outer = 0;
  for (int i = 0; i < ends; i += kLanes) {
    const Ints here = lane_numbers() + i;
    const auto [inner, outer] = load_pairs(&sorted[i].inner_hit);
    const Ints starts = select(outer == shifted_up(outer, outer_before), Ints(0), here);
    first_of_outer = max(running_maxima(starts), pick(first_of_outer, Ints(kLanes - 1)));
    outer_before = outer;
    const Masks is_new = load(&previous[i]) < first_of_outer;
    const Compressor of_new(lane_bits(is_new) & first_lanes(ends - i));
    const Compressor of_copies(~lane_bits(is_new) & first_lanes(ends - i));
    store(count_before(is_new) + doublets, &doublet[i]);
    store(of_new(inner), &inner_hit[doublets]);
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
