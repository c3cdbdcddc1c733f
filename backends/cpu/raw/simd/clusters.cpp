// From the pixels of one readout group to its clusters.
#include "backends/cpu/raw/simd/stages.h"

namespace pixeltrack::cpu::PIXELTRACK_ISA {
namespace {

/// Replaces each parent by the number of its cluster, in the order of their first pixels, and returns how many.
int number_clusters(Arena& scratch, Array<int> labels) {
  const Arena::Scope scope(scratch);
  const Array<int> roots = scratch.array<int>(labels.size);
  const Array<int> children = scratch.array<int>(labels.size);
  int root_count = 0;
  int child_count = 0;
  for (int i = 0; i < labels.size; i += kLanes) {
    const Ints here = lane_numbers() + i;
    const unsigned is_root = lane_bits(load(&labels[i]) == here);
    const Compressor of_roots(is_root & first_lanes(labels.size - i));
    const Compressor of_children(~is_root & first_lanes(labels.size - i));
    store(of_roots(here), &roots[root_count]);
    store(of_children(here), &children[child_count]);
    root_count += of_roots.count();
    child_count += of_children.count();
  }
#pragma GCC unroll 4
  for (int i = 0; i < root_count; ++i) labels[roots[i]] = i;
#pragma GCC unroll 4
  for (const int child : Array<int>{children.data, child_count}) labels[child] = labels[labels[child]];
  return root_count;
}

void sum_clusters(const Pixels& pixels, Array<int> labels, Array<Cluster> clusters, const GainCodes* gains,
                  const std::int32_t* upcoming) {
  const PackedPixel* const pixel = pixels.data;
  const std::ptrdiff_t count = pixels.size;
  const hn::CappedTag<std::int32_t, Cluster::kWidth> tag;
#pragma GCC unroll 2
  for (std::ptrdiff_t i = 0; i < count; ++i) {
    // The gains are too many for the cache. This loop is slow enough for memory to keep up with it.
    __builtin_prefetch(gains + upcoming[i], 0, 2);
    Cluster& cluster = clusters[labels[i]];
    const auto address = hn::Set(tag, pixel[i].address);
    const auto signal = hn::Set(tag, pixel[i].signal);
    PIXELTRACK_UNROLL
    for (int lane = 0; lane < Cluster::kWidth; lane += kLanes) {
      const auto part = [&](const Cluster::Lanes& of) PIXELTRACK_LAMBDA { return hn::LoadU(tag, &of[lane]); };
      const auto own = (address & part(Cluster::kAddressBits)) ^ part(Cluster::kInverted);
      const auto before = part(cluster.maxima);
      const auto maxima = hn::Max(own, before);
      const auto charges = hn::IfThenElseZero(before == maxima, part(cluster.charges)) +
                           hn::IfThenElseZero(own == maxima, signal & part(Cluster::kChargeBits));
      hn::StoreU(maxima, tag, &cluster.maxima[lane]);
      hn::StoreU(charges, tag, &cluster.charges[lane]);
    }
  }
}

}  // namespace

FoundClusters find_clusters(const Context& context, const ReadoutGroup& group, Pixels& pixels, Array<int> labels,
                            const LocatedWords& upcoming, FaultCounts& faults) {
  Arena& scratch = context.scratch;
  const Order order = find_parents(scratch, group, pixels, labels, faults);
  const Array<Cluster> clusters = scratch.zeros<Cluster>(number_clusters(scratch, {labels.data, pixels.size}));
  sum_clusters(pixels, labels, clusters, context.tables.readout->gains.data, upcoming.gain_indices);
  return {clusters, order};
}

}  // namespace pixeltrack::cpu::PIXELTRACK_ISA
