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
[[gnu::noinline]] int number_clusters(Array<int> labels, GainFetcher& upcoming) {
  GainFetcher fetcher = upcoming;
  const Ints lane = lane_numbers();
  for (int i = 0; i < kLanes; ++i) labels[labels.size + i] = labels.size - 1;
  Ints before = 0;
  int count = 0;
  for (int i = 0; i < labels.size; i += kLanes) {
    fetcher.fetch_one();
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
  upcoming = fetcher;
  return count;
}

/// `a + b` in the lanes where `a` is at most `limit`, and `a` in the others.
template <class Words>
PIXELTRACK_HD Words add_up_to(Words limit, Words a, Words b) {
#if HWY_TARGET <= HWY_AVX3
  return {_mm256_mask_add_epi32(a.raw, _mm256_cmple_epi32_mask(a.raw, limit.raw), a.raw, b.raw)};
#else
  return a + hn::IfThenZeroElse(hn::Gt(a, limit), b);
#endif
}

/// The labels have been shifted by `kScaleShift`.
[[gnu::noinline]] void sum_clusters(const Pixels pixels, const int* scaled_labels, Cluster* clusters,
                                    GainFetcher& upcoming) {
  const hn::CappedTag<std::int32_t, Cluster::kWords> tag;
  const auto add = [&](std::ptrdiff_t i) PIXELTRACK_LAMBDA {
    std::int32_t* const words = clusters->words.data() + std::size_t{2} * static_cast<unsigned>(scaled_labels[i]);
    const auto address = hn::Set(tag, pixels[i].address);
    const auto signal = hn::Set(tag, pixels[i].signal);
    PIXELTRACK_UNROLL
    for (int first = 0; first < Cluster::kWords; first += kLanes) {
      const auto part = [&](const Cluster::Words& of) PIXELTRACK_LAMBDA { return hn::LoadU(tag, &of[first]); };
      const auto key = ((address << part(Cluster::kShift)) & part(Cluster::kKeyBits)) ^ part(Cluster::kInverted);
      // A higher key starts a new sum at 0. The pixel's charge is added unless its key is lower than the word's.
      const auto word = hn::Max(key, hn::LoadU(tag, words + first));
      hn::StoreU(add_up_to(key | part(Cluster::kSumBits), word, signal & part(Cluster::kSummedBits)), tag,
                 words + first);
    }
  };
  // A pixel waits for the one before it in its cluster, so the quarters of the list take turns.
  constexpr int kParts = 4;
  const std::ptrdiff_t part = pixels.size / (2 * kParts) * 2;
  GainFetcher fetcher = upcoming;
  for (std::ptrdiff_t i = 0; i < part; i += 2) {
    fetcher.fetch_one();
    PIXELTRACK_UNROLL
    for (int k = 0; k < 2 * kParts; ++k) add(k % kParts * part + i + k / kParts);
  }
  upcoming = fetcher;
  for (std::ptrdiff_t i = kParts * part; i < pixels.size; ++i) add(i);
}

/// Returns false if the sums of any have overflowed.
[[gnu::noinline]] bool keep_clusters(const ReadoutGroup& group, const ClusterSettings settings, FoundClusters& found) {
  const Array<Cluster> clusters = found.all;
  KeptClusters& to = found.kept;
  const KeptClusters kept = to;
  Ints most_charge = 0;
  Ints module_before = -1;
  int lit_modules = 0;
  std::ptrdiff_t count = 0;
  for (int i = 0; i < clusters.size; i += kLanes) {
    using Words = std::array<Ints, Cluster::kWords>;
    const Words words = load_records<Words>(&clusters[i]);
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
    store(compress.lanes() + i, kept.cluster + count);
    count += compress.count();
  }
  to.count = static_cast<int>(count);
  to.lit_modules = lit_modules;
  return largest(most_charge) < Cluster::kMostCharge;
}

}  // namespace

FoundClusters find_clusters(const Context& context, const ReadoutGroup& group, Pixels& pixels, Array<int> labels,
                            GainFetcher& upcoming, FaultCounts& faults) {
  Arena& scratch = context.scratch;
  const ClusterSettings& settings = context.tables.settings.clusters;
  find_parents(scratch, pixels, labels, faults);
  if (settings.morphs()) join_over_bridges(scratch, group, pixels, settings, labels);
  const int count = number_clusters({labels.data, pixels.size}, upcoming);
  const Array<int> scaled_labels = scratch.array<int>(pixels.size);
  for (int i = 0; i < pixels.size; i += kLanes) store(load(&labels[i]) << kScaleShift<Cluster>, &scaled_labels[i]);
  FoundClusters found = {scratch.zeros<Cluster>(count), {scratch, count}};
  sum_clusters(pixels, scaled_labels.data, found.all.data, upcoming);
  if (!keep_clusters(group, settings, found) || pixels.size > Cluster::kMostPixels)
    keep_large_clusters(scratch, group, pixels, labels, settings, found);
  return found;
}

}  // namespace pixeltrack::cpu::PIXELTRACK_ISA
