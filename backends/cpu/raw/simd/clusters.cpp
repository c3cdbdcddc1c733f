// From the pixels of one readout group to its clusters: it numbers the trees that `find_parents` has made, sums each
// cluster's edges and charge, and keeps the clusters that have enough charge.
#include "backends/cpu/raw/simd/stages.h"

#include "engine/phase1/calibration.h"

namespace pixeltrack::cpu::PIXELTRACK_ISA {
namespace {

/// Replaces each parent by the number of its cluster, in the order of their roots, and returns how many there are.
///
/// Within a pack, each lane jumps to its parent's parent until it reaches a root or a pixel whose parent is outside the
/// pack. Nearly always that parent is in the pack before, whose numbers are still in a register.
[[gnu::noinline]] int number_clusters(Array<int> labels) {
  const Ints lane = lane_numbers();
  for (int i = 0; i < kLanes; ++i) labels[labels.size + i] = labels.size - 1;
  Ints before = 0;
  int count = 0;
  for (int i = 0; i < labels.size; i += kLanes) {
    const Ints parent = load(&labels[i]) - i;
    const Masks is_root = parent == lane;
    Ints top = select(parent < 0, lane, parent);
    PIXELTRACK_UNROLL
    for (int reach = 1; reach < kLanes; reach *= 2) top = pick(top, top);
    const Ints exit = pick(parent, top);
    before = select(exit < 0, pick(before, exit & (kLanes - 1)), pick(count_before(is_root), top) + count);
    store(before, &labels[i]);
    count += __builtin_popcount(lane_bits(is_root));
    if (unsigned far = lane_bits(exit < -kLanes); far != 0) [[unlikely]] {
      std::array<std::int32_t, kLanes> exits;
      store(exit, exits.data());
      for (; far != 0; far &= far - 1) labels[i + __builtin_ctz(far)] = labels[i + exits[__builtin_ctz(far)]];
      before = load(&labels[i]);
    }
  }
  return count;
}

/// Meanwhile it fetches the gains at the `upcoming` indices. They are too many for the cache, and this loop is slow
/// enough for memory to keep up with it.
[[gnu::noinline]] void sum_clusters(const Pixels pixels, const int* labels, Cluster* clusters, const GainCodes* gains,
                                    Array<std::int32_t> upcoming) {
  const hn::CappedTag<std::int32_t, Cluster::kWords> tag;
  const auto add = [&](std::ptrdiff_t i) PIXELTRACK_LAMBDA {
    std::int32_t* const words = clusters[static_cast<unsigned>(labels[i])].words.data();
    const auto address = hn::Set(tag, pixels[i].address);
    const auto signal = hn::Set(tag, pixels[i].signal);
    PIXELTRACK_UNROLL
    for (int first = 0; first < Cluster::kWords; first += kLanes) {
      const auto part = [&](const Cluster::Words& of) PIXELTRACK_LAMBDA { return hn::LoadU(tag, &of[first]); };
      const auto key = ((address << part(Cluster::kShift)) & part(Cluster::kKeyBits)) ^ part(Cluster::kInverted);
      const auto before = hn::LoadU(tag, words + first);
      const auto charge = signal & part(Cluster::kSummedBits);
      // A higher key starts a new sum, and an equal key adds to the old sum, which the minimum makes saturate. For a
      // lower key both of those are below the word that was there.
      const auto added = hn::Min(before + charge, key | part(Cluster::kSumBits));
      hn::StoreU(hn::Max(hn::Max(before, key | charge), added), tag, words + first);
    }
  };
  // A pixel waits for the one before it in its cluster, so two halves of the list take turns.
  const std::ptrdiff_t half = pixels.size / 2;
#pragma GCC unroll 2
  for (std::ptrdiff_t i = 0; i < half; ++i) {
    __builtin_prefetch(gains + upcoming[i]);
    add(i);
    add(half + i);
  }
  for (std::ptrdiff_t i = half; i < upcoming.size; ++i) __builtin_prefetch(gains + upcoming[i]);
  if (pixels.size % 2 != 0) add(pixels.size - 1);
}

/// Takes clusters that are in order of their first columns, and gives their labels in the order of hits, in `scratch`.
[[gnu::noinline]] const std::int32_t* sort_clusters(Arena& scratch, int modules, const Array<Cluster> clusters) {
  const Array<std::int32_t> order = scratch.array<std::int32_t>(clusters.size);
  const Arena::Scope scope(scratch);
  std::int32_t* const sorted = scratch.array<std::int32_t>(clusters.size + 1).data + 1;
  const Array<std::int32_t> next = scratch.zeros<std::int32_t>(modules);
#pragma GCC unroll 4
  for (const Cluster& cluster : clusters) ++next[PixelAddress::module_in_group(cluster.first_address())];
  make_starts(next);
#pragma GCC unroll 4
  for (int label = 0; label < clusters.size; ++label) {
    const std::int32_t address = clusters[label].first_address();
    const int place = next[PixelAddress::module_in_group(address)]++;
    sorted[place] = address;
    order[place] = label;
  }
  // Only clusters that start in the same column of a module can still be out of order, and those are at most 80.
  sorted[-1] = -1;
  for (int i = 0; i < clusters.size; ++i) {
    for (int j = i; sorted[j] < sorted[j - 1]; --j) {
      std::swap(sorted[j], sorted[j - 1]);
      std::swap(order[j], order[j - 1]);
    }
  }
  pad_indices(order.data, order.size);
  return order.data;
}

/// Returns false if the sums of any have saturated.
[[gnu::noinline]] bool keep_clusters(const ReadoutGroup& group, const ClusterSettings settings, FoundClusters& found) {
  const Array<Cluster> clusters = found.all;
  const std::int32_t* const order = found.order;
  KeptClusters& to = found.kept;
  const KeptClusters kept = to;
  Ints most_charge = 0;
  Ints module_before = -1;
  int lit_modules = 0;
  std::ptrdiff_t count = 0;
  for (int i = 0; i < clusters.size; i += kLanes) {
    using Words = std::array<Ints, Cluster::kWords>;
    const Words words = order != nullptr ? gather<Words>(clusters.data, order + i) : load_records<Words>(&clusters[i]);
    const Ints charge = words[Cluster::kCharge];
    const Ints module = PixelAddress::module_in_group(words[Cluster::kFirstAddress] ^ INT32_MAX);
    const Compressor compress(lane_bits(charge > charge_threshold<Ints>(module < group.layer0_modules, settings)) &
                              first_lanes(clusters.size - i));
    most_charge = max(most_charge, charge);
    lit_modules +=
        __builtin_popcount(lane_bits(module > shifted_up(module, module_before)) & first_lanes(clusters.size - i));
    module_before = module;
    PIXELTRACK_UNROLL
    for (int edge = 0; edge < Cluster::kEdges; ++edge) {
      const Ints word = compress(words[edge]);
      store((word ^ Cluster::kInverted[edge]) >> Cluster::kKeyShift, kept.edge[edge] + count);
      store(word & Cluster::kMostCharge, kept.edge_charge[edge] + count);
    }
    store(compress(module), kept.module_in_group + count);
    store(compress(order != nullptr ? load(order + i) : lane_numbers() + i), kept.cluster + count);
    count += compress.count();
  }
  to.count = static_cast<int>(count);
  to.lit_modules = lit_modules;
  return largest(most_charge) < Cluster::kMostCharge;
}

}  // namespace

FoundClusters find_clusters(const Context& context, const ReadoutGroup& group, Pixels& pixels, Array<int> labels,
                            const LocatedWords& upcoming, FaultCounts& faults) {
  Arena& scratch = context.scratch;
  const ClusterSettings& settings = context.tables.settings.clusters;
  const Order order = find_parents(scratch, group, pixels, labels, faults);
  if (settings.morphs()) join_over_bridges(scratch, group, pixels, settings, labels);
  const int count = number_clusters({labels.data, pixels.size});
  FoundClusters found = {scratch.zeros<Cluster>(count), nullptr, {scratch, count}};
  sum_clusters(pixels, labels.data, found.all.data, context.tables.readout->gains.data, upcoming.gain_lines);
  if (order != Order::kAscending)
    found.order = sort_clusters(scratch, static_cast<int>(group.modules.size()), found.all);
  if (!keep_clusters(group, settings, found)) keep_large_clusters(scratch, group, pixels, labels, settings, found);
  return found;
}

}  // namespace pixeltrack::cpu::PIXELTRACK_ISA
