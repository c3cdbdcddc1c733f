// From pixels to clusters, one readout group at a time so that its pixels stay in the first-level cache.
//
// A sweep over the columns remembers the latest pixel in each row. A pixel's earlier neighbours are then among three
// of those, whatever the order within a column. It joins one of them, and only where it bridges two is there a merge.
#include "backends/cpu/simd/stages.h"

#include "engine/physics/calibration.h"

namespace pixeltrack::cpu::PIXELTRACK_ISA {
namespace {

/// A pixel's column, as in its address, over the low bits of its index. Those are enough to find a neighbour, since
/// two columns hold fewer pixels than they can count.
struct Mark {
  static constexpr std::int32_t kIndexBits = (1 << PixelAddress::kColumnShift) - 1;
  static constexpr int kNoneByte = 0x80;  ///< far to the left of every column

  /// The index of the marked pixel, which lies shortly before `here`.
  static PIXELTRACK_HD Ints index(Ints mark, Ints here) { return here - ((here - mark) & kIndexBits); }
};

/// For each pixel, the marks of the latest ones before it in the rows below, level and above.
struct Neighbours {
  std::int32_t* below;
  std::int32_t* level;
  std::int32_t* above;
};

[[gnu::noinline]] Neighbours sweep(Arena& scratch, const Pixels& pixels, int modules) {
  const int count = pixels.size;
  const Neighbours found = {scratch.array<std::int32_t>(count).data, scratch.array<std::int32_t>(count).data,
                            scratch.array<std::int32_t>(count).data};
  const Arena::Scope scope(scratch);
  std::int32_t* const latest =
      scratch.filled<std::int32_t>(modules * PixelAddress::kLinesPerModule + 1, Mark::kNoneByte).data + 1;
  // Each pixel's own mark and line wait where its neighbours' marks will go.
  for (int i = 0; i < count; i += kLanes) {
    const Ints address = load_every_other(&pixels[i].address);
    store((address & PixelAddress::kColumnBits) | ((lane_numbers() + i) & Mark::kIndexBits), found.level + i);
    store(address & PixelAddress::kLineBits, found.below + i);
  }
#pragma GCC unroll 4
  for (std::ptrdiff_t i = 0; i < count; ++i) {
    std::int32_t* const line = latest + found.below[i];
    found.below[i] = line[-1];
    found.above[i] = line[1];
    std::swap(found.level[i], line[0]);
  }
  return found;
}

int root_of(Array<int> parent, int pixel) {
  while (parent[pixel] != pixel) pixel = parent[pixel] = parent[parent[pixel]];
  return pixel;
}

/// Makes each cluster a tree in which parents come before their children. False if a pixel is repeated.
bool find_parents(Arena& scratch, const Pixels& pixels, int modules, Array<int> parent) {
  const Arena::Scope scope(scratch);
  const Neighbours marks = sweep(scratch, pixels, modules);
  // These overwrite marks that have been read.
  std::int32_t* const bridge_from = marks.below;
  std::int32_t* const bridge_to = marks.above;
  int bridges = 0;
  unsigned repeats = 0;
  for (int i = 0; i < pixels.size; i += kLanes) {
    const Ints here = lane_numbers() + i;
    const Ints own_column = load_every_other(&pixels[i].address) & PixelAddress::kColumnBits;
    const Ints out_of_touch = own_column - (1 << PixelAddress::kColumnShift) - 1;
    const Ints below = load(marks.below + i);
    const Ints level = load(marks.level + i);
    const Ints above = load(marks.above + i);
    const Ints nearest = max(max(below, above), level);
    store(select(nearest > out_of_touch, Mark::index(nearest, here), here), &parent[i]);
    // With a neighbour in its own row, those above and below are joined already.
    const Ints other = min(below, above);
    const unsigned in_use = first_lanes(pixels.size - i);
    const Compressor compress(lane_bits(other > out_of_touch) & ~lane_bits(level > out_of_touch) & in_use);
    store(compress(here), bridge_from + bridges);
    store(compress(Mark::index(other, here)), bridge_to + bridges);
    bridges += compress.count();
    repeats |= ~lane_bits(level < own_column) & in_use;
  }
  if (repeats != 0) return false;
  for (int i = 0; i < bridges; ++i) {
    const int a = root_of(parent, bridge_from[i]);
    const int b = root_of(parent, bridge_to[i]);
    parent[max(a, b)] = min(a, b);
  }
  return true;
}

/// Replaces each parent by the number of its cluster, in the order of their first columns, and returns how many.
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

/// A cluster in the making. Each lane keeps the maximum of some bits of its pixels' addresses, and sums some bits of
/// the charges of the pixels at that maximum. So one update serves the four edges, the first pixel and the total.
struct Sums {
  static constexpr int kWidth = 8;
  static constexpr std::int32_t kRow = PixelAddress::kLineBits;
  static constexpr std::int32_t kColumn = PixelAddress::kColumnBits;
  using Lanes = std::array<std::int32_t, kWidth>;
  static constexpr Lanes kAddressBits = {kRow, kRow, kColumn, kColumn, INT32_MAX};
  static constexpr Lanes kInverted = {kRow, 0, kColumn, 0, INT32_MAX};
  /// The total is in two parts, each of which fits 32 bits.
  static constexpr Lanes kChargeBits = {0xFFFF, 0xFFFF, 0xFFFF, 0xFFFF, 0, 0x7FFF, 0x8000};

  std::int32_t first_address() const { return maxima[4] ^ INT32_MAX; }
  std::uint64_t charge() const {
    return std::uint64_t{static_cast<std::uint32_t>(charges[5])} + static_cast<std::uint32_t>(charges[6]);
  }

  Lanes maxima;
  Lanes charges;
};

void sum_clusters(const Pixels& pixels, Array<int> labels, Array<Sums> clusters) {
  const PackedPixel* const pixel = pixels.data;
  const std::ptrdiff_t count = pixels.size;
#pragma GCC unroll 2
  for (std::ptrdiff_t i = 0; i < count; ++i) {
    Sums& cluster = clusters[labels[i]];
    const Ints address = pixel[i].address;
    const Ints signal = pixel[i].signal;
    PIXELTRACK_UNROLL
    for (int lane = 0; lane < Sums::kWidth; lane += kLanes) {
      const Ints own = (address & load(&Sums::kAddressBits[lane])) ^ load(&Sums::kInverted[lane]);
      const Ints before = load(&cluster.maxima[lane]);
      const Ints maxima = max(own, before);
      const Ints charges = zero_unless(before == maxima, load(&cluster.charges[lane])) +
                           zero_unless(own == maxima, signal & load(&Sums::kChargeBits[lane]));
      store(maxima, &cluster.maxima[lane]);
      store(charges, &cluster.charges[lane]);
    }
  }
}

/// Marks the clusters' modules as lit, and adds those that become hits. `place_of` gets how many had been kept
/// before each, and then the total.
[[gnu::noinline]] void keep_clusters(const Context& context, const ReadoutGroup& group, Array<Sums> found,
                                     Array<bool> lit, Array<int> place_of, Clusters& clusters) {
  const ClusterSettings settings = context.tables.settings.clusters;
  const std::int32_t* const modules = group.modules.data();
  const Clusters to = clusters;
  std::ptrdiff_t kept = clusters.count;
  for (int i = 0; i < found.size; ++i) {
    const Sums& sums = found[i];
    const std::int32_t first = sums.first_address();
    const int module = modules[PixelAddress::module_in_group(first)];
    const std::uint64_t charge = sums.charge();
    lit[module] = true;
    std::memcpy(to.edges[kept].edges.data(), sums.maxima.data(), sizeof(Cluster::edges));
    std::memcpy(to.edges[kept].charges.data(), sums.charges.data(), sizeof(Cluster::charges));
    to.charges[kept] = charge;
    to.first_addresses[kept] = first;
    to.modules[kept] = module;
    place_of[i] = static_cast<int>(kept);
    kept += static_cast<int>(has_enough_charge(charge, module, settings));
  }
  place_of[found.size] = clusters.count = static_cast<int>(kept);
}

}  // namespace

Clusters find_clusters(const Context& context, const Payloads& payloads, FaultCounts& faults, Result* pixels_to) {
  Arena& scratch = context.scratch;
  const int words = static_cast<int>(payloads.words);
  Clusters clusters = {scratch.array<Cluster>(words).data, scratch.array<std::uint64_t>(words).data,
                       scratch.array<std::int32_t>(words).data, scratch.array<std::int32_t>(words).data};
  const Arena::Scope scope(scratch);
  const Array<bool> lit = scratch.zeros<bool>(kModules);

  for (const ReadoutGroup& group : context.tables.groups) {
    const Arena::Scope group_scope(scratch);
    Pixels pixels = unpack(context, group, payloads, faults);
    if (&group != &context.tables.groups.back()) prefetch_group(context.tables, *(&group + 1), payloads);
    context.stopwatch.lap("unpack");
    Array<int> labels = scratch.array<int>(pixels.size);
    while (!find_parents(scratch, pixels, static_cast<int>(group.modules.size()), labels)) {
      pixels = drop_repeated_pixels(pixels, faults);
      labels.size = pixels.size;
    }
    const Array<Sums> found = scratch.zeros<Sums>(number_clusters(scratch, labels));
    sum_clusters(pixels, labels, found);
    const Array<int> place_of = scratch.array<int>(found.size + 1);
    keep_clusters(context, group, found, lit, place_of, clusters);
    if (pixels_to != nullptr) report_pixels(group, pixels, labels, place_of, *pixels_to);
    context.stopwatch.lap("clusters");
  }
  for (const bool is_lit : lit) clusters.lit_modules += static_cast<int>(is_lit);
  return clusters;
}

}  // namespace pixeltrack::cpu::PIXELTRACK_ISA
PIXELTRACK_END_ISA;
