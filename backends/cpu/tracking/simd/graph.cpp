// From links to the graph: it finds which links share a doublet, and numbers the doublets by their outer hits.
//
// An end is one of a link's two doublets, and is known by its place in `Graph::linked`.
#include "backends/cpu/tracking/simd/stages.h"

namespace pixeltrack::cpu::PIXELTRACK_ISA {
namespace {

/// An end's hits. They lie side by side in its link, so one load fetches both.
struct EndHits {
  static PIXELTRACK_HD EndHits of(const Link* links, std::size_t end) {
    static_assert(sizeof(Link) == 3 * sizeof(std::int32_t));
    EndHits hits;
    std::memcpy(&hits, reinterpret_cast<const std::byte*>(links) + (end + end / 2) * sizeof(std::int32_t),
                sizeof(hits));
    return hits;
  }

  std::uint32_t inner;
  std::uint32_t outer;
};

[[gnu::noinline]] Array<std::int32_t> sort_ends_by_outer_hit(Arena& arena, int hits, Array<Link> links) {
  const Array<std::int32_t> ends = arena.array<std::int32_t>(2 * links.size);
  const Arena::Scope scope(arena);
  const Array<int> next = arena.zeros<int>(hits);
#pragma GCC unroll 2
  for (const Link link : links) {
    ++next[link.middle];
    ++next[link.outer];
  }
  make_starts(next);
  std::int32_t end = 0;
#pragma GCC unroll 2
  for (const Link link : links) {
    ends[next[link.middle]++] = end++;
    ends[next[link.outer]++] = end++;
  }
  return ends;
}

}  // namespace

Graph make_graph(const Context& context, const Hits& hits, Array<Link> links) {
  Arena& scratch = context.scratch;
  const Arena::Scope scope(scratch);
  const Array<std::int32_t> ends = sort_ends_by_outer_hit(scratch, hits.stored.size, links);
  const Array<std::int32_t> inner_hit = context.arena.array<std::int32_t>(ends.size);
  const Array<std::int32_t> outer_hit = context.arena.array<std::int32_t>(ends.size);
  const Array<std::int32_t> linked = context.arena.array<std::int32_t>(ends.size);

  // Copies of a doublet have the same outer hit, so in this order no other doublet of their inner hit comes between
  // them. An end is therefore a copy if the latest end of its inner hit lies among those of its own outer hit.
  const Array<std::int32_t> previous = scratch.array<std::int32_t>(ends.size);
  const Array<std::int32_t> latest = scratch.filled<std::int32_t>(hits.stored.size, -1);
#pragma GCC unroll 4
  for (std::ptrdiff_t i = 0; i < ends.size; ++i) {
    const EndHits end = EndHits::of(links.data, static_cast<std::uint32_t>(ends[i]));
    inner_hit[i] = static_cast<std::int32_t>(end.inner);
    outer_hit[i] = static_cast<std::int32_t>(end.outer);
    previous[i] = std::exchange(latest[end.inner], static_cast<std::int32_t>(i));
  }

  // This squeezes the copies out of the two columns of hits, and lists them instead.
  const Array<std::int32_t> doublet = scratch.array<std::int32_t>(ends.size);
  const Array<std::int32_t> copies = scratch.array<std::int32_t>(ends.size);
  int doublets = 0;
  int copy_count = 0;
  Ints outer_before = -1;
  Ints first_of_outer = 0;
  for (int i = 0; i < ends.size; i += kLanes) {
    const Ints here = lane_numbers() + i;
    const Ints outer = load(&outer_hit[i]);
    const Ints starts = select(outer == shifted_up(outer, outer_before), Ints(0), here);
    first_of_outer = max(running_maxima(starts), pick(first_of_outer, Ints(kLanes - 1)));
    outer_before = outer;
    const Masks is_new = load(&previous[i]) < first_of_outer;
    const Compressor of_new(lane_bits(is_new) & first_lanes(ends.size - i));
    const Compressor of_copies(~lane_bits(is_new) & first_lanes(ends.size - i));
    store(count_before(is_new) + doublets, &doublet[i]);
    store(of_new(load(&inner_hit[i])), &inner_hit[doublets]);
    store(of_new(outer), &outer_hit[doublets]);
    store(of_copies(here), &copies[copy_count]);
    doublets += of_new.count();
    copy_count += of_copies.count();
  }
  for (const int copy : Array<std::int32_t>{copies.data, copy_count}) doublet[copy] = doublet[previous[copy]];
#pragma GCC unroll 4
  for (std::ptrdiff_t i = 0; i < ends.size; ++i) linked[ends[i]] = doublet[i];
  return {links, {inner_hit.data, doublets}, {outer_hit.data, doublets}, context.arena.zeros<bool>(doublets), linked};
}

}  // namespace pixeltrack::cpu::PIXELTRACK_ISA
