// From the pixels of one readout group to its clusters.
//
// A sweep over the columns remembers the latest pixel in each row. A pixel's earlier neighbours are then among three
// of those, whatever the order within a column. It joins one of them, and only where it bridges two is there a merge.
#include "backends/cpu/simd/stages.h"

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

Array<Cluster> find_clusters(const Context& context, const ReadoutGroup& group, Pixels& pixels, Array<int> labels,
                             const LocatedWords& upcoming, FaultCounts& faults) {
  Arena& scratch = context.scratch;
  while (!find_parents(scratch, pixels, static_cast<int>(group.modules.size()), labels)) {
    pixels = drop_repeated_pixels(pixels, faults);
  }
  const Array<Cluster> clusters = scratch.zeros<Cluster>(number_clusters(scratch, {labels.data, pixels.size}));
  sum_clusters(pixels, labels, clusters, context.tables.gains.data, upcoming.gain_indices);
  return clusters;
}

}  // namespace pixeltrack::cpu::PIXELTRACK_ISA
