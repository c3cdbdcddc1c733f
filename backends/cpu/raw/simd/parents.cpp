// Finds clusters by union-find. Each pixel takes one earlier pixel that it touches as its parent. A pixel that touches
// earlier ones in the rows both above and below may connect two trees, which are merged afterwards. That is not needed
// if the pixel in its own row of the previous column is lit, since that pixel has connected them already.
#include "backends/cpu/raw/simd/stages.h"

namespace pixeltrack::cpu::PIXELTRACK_ISA {
namespace {

/// Pairs of pixels whose trees are yet to be merged.
class Merges {
 public:
  Merges(Arena& arena, int most) : from_(arena.array<int>(most).data), to_(arena.array<int>(most).data) {}

  PIXELTRACK_HD void add(unsigned lanes, Ints from, Ints to) {
    const Compressor compress(lanes);
    store(compress(from), from_ + count_);
    store(compress(to), to_ + count_);
    count_ += compress.count();
  }

  PIXELTRACK_HD void merge(Array<int> parent) const {
    for (int i = 0; i < count_; ++i) merge_trees(parent, from_[i], to_[i]);
  }

 private:
  int* from_;
  int* to_;
  int count_ = 0;
};

/// A pixel's address above a byte, plus its index in the list. Take two pixels that are at most about a column apart,
/// in a list in ascending order. The high bits of their keys' difference then give the step from one to the other in
/// columns and rows, and the low byte gives their distance in the list.
struct Key {
  static constexpr int kRow = 1 << 8;  ///< more than that distance, which is at most a column's pixels and a few
  static constexpr int kColumn = 1 << 16;
  static constexpr int kMostModules = 64;

  static PIXELTRACK_HD Ints make(Ints address, Ints index) {
    static_assert(kColumn == kRow << PixelAddress::kColumnShift);
    return (address << 8) + index;
  }
};

/// In ascending order a pixel's earlier neighbours are shortly before it, so all lanes look back together. False if
/// the order is another, or if a pixel is repeated.
[[gnu::noinline]] bool join_ascending(Arena& scratch, const Pixels pixels, Array<int> parent) {
  constexpr int kAtOnce = kLanes > 8 ? 8 : 4;
  constexpr int kBefore = kLanes + kAtOnce;
  const Arena::Scope scope(scratch);
  std::int32_t* const keys = scratch.array<std::int32_t>(kBefore + pixels.size).data + kBefore;
  std::fill(keys - kBefore, keys, -2 * Key::kColumn);
  Ints before = keys[-1];
  for (int i = 0; i < pixels.size; i += kLanes) {
    const Ints own = Key::make(load_every_other(&pixels[i].address), lane_numbers() + i);
    if ((~lane_bits(own > shifted_up(own, before) + 1) & first_lanes(pixels.size - i)) != 0) return false;
    store(before = own, keys + i);
  }

  Merges merges(scratch, pixels.size);
  for (int i = 0; i < pixels.size; i += kLanes) {
    const unsigned in_use = first_lanes(pixels.size - i);
    const Ints own = load(keys + i);
    const Ints previous = load(keys + i - 1);

    // Look at two places in the previous column: level with the pixel, and one row above. For each, find the nearest
    // pixel at or before it. Flipping the sign bit makes the pixels after that place look the farthest of all.
    const Ints level = (own - Key::kColumn) ^ INT32_MIN;
    const Ints above = level + Key::kRow;
    Ints from_level = INT32_MAX;
    Ints from_above = INT32_MAX;
    const std::int32_t* earlier = keys + i;
    do {
      PIXELTRACK_UNROLL
      for (int step = 0; step < kAtOnce; step += 2) {
        // Two at a time, which halves the chains of minima.
        const Ints nearer = load(--earlier);
        const Ints farther = load(--earlier);
        from_level = min(from_level, min(level - nearer, level - farther));
        from_above = min(from_above, min(above - nearer, above - farther));
      }
    } while ((lane_bits(from_level > -1) & in_use) != 0);

    const auto within = [](Ints from, int rows) PIXELTRACK_LAMBDA { return from < INT32_MIN + rows * Key::kRow; };
    const Ints here = lane_numbers() + i;
    const Ints in_column_before = here - (from_above & (Key::kRow - 1));
    const Masks follows = own == previous + (Key::kRow + 1);
    const Ints in_own_column = select(follows, here - 1, here);
    store(select(within(from_above, 3), in_column_before, in_own_column), &parent[i]);
    const Masks needs_merge = within(from_above, 1) && !within(from_level, 1) && (follows || within(from_level, 2));
    merges.add(lane_bits(needs_merge) & in_use, here, select(follows, here, in_column_before) - 1);
  }
  merges.merge(parent);
  return true;
}

/// What the sweep remembers of a pixel: its column over the low bits of its index. Those are enough to find a
/// neighbour, since two columns hold fewer pixels than they can count.
struct Mark {
  static constexpr int kColumnShift = 22;
  static constexpr std::int32_t kIndexBits = (1 << kColumnShift) - 1;
  static constexpr int kNoneByte = 0x80;  ///< far to the left of every column

  /// The least mark in the pixel's column.
  static PIXELTRACK_HD Ints of_column(Ints address) { return PixelAddress::column(address) << kColumnShift; }
  /// The index of the marked pixel, which lies shortly before `here`.
  static PIXELTRACK_HD Ints index(Ints mark, Ints here) { return here - ((here - mark) & kIndexBits); }
};

/// For each pixel, the marks of the latest ones before it in the rows below, level and above.
struct Neighbours {
  std::int32_t* below;
  std::int32_t* level;
  std::int32_t* above;
};

/// Goes over the columns, and remembers the latest pixel in each line. Lines number the rows of all the group's
/// modules, with a gap between one module and the next.
[[gnu::noinline]] Neighbours sweep(Arena& scratch, const Pixels& pixels, int modules) {
  constexpr int kLinesPerModule = kModuleRows + 1;
  const int count = pixels.size;
  const Neighbours found = {scratch.array<std::int32_t>(count).data, scratch.array<std::int32_t>(count).data,
                            scratch.array<std::int32_t>(count).data};
  const Arena::Scope scope(scratch);
  std::int32_t* const latest = scratch.filled<std::int32_t>(modules * kLinesPerModule + 1, Mark::kNoneByte).data + 1;
  // Each pixel's own mark and line wait where its neighbours' marks will go.
  for (int i = 0; i < count; i += kLanes) {
    const Ints address = load_every_other(&pixels[i].address);
    store(Mark::of_column(address) | ((lane_numbers() + i) & Mark::kIndexBits), found.level + i);
    store(PixelAddress::module_in_group(address) * kLinesPerModule + PixelAddress::row(address), found.below + i);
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

/// A counting sort. The copy lives in `scratch`.
[[gnu::noinline]] Pixels sort_by_column(Arena& scratch, const Pixels unsorted) {
  const Pixels sorted = scratch.array<PackedPixel>(unsorted.size);
  const Arena::Scope scope(scratch);
  const Array<std::int32_t> next = scratch.zeros<std::int32_t>(kModuleColumns);
#pragma GCC unroll 4
  for (const PackedPixel& pixel : unsorted) ++next[PixelAddress::column(pixel.address)];
  make_starts(next);
#pragma GCC unroll 4
  for (const PackedPixel pixel : unsorted)
    sorted[static_cast<unsigned>(next[PixelAddress::column(pixel.address)]++)] = pixel;
  return sorted;
}

/// A pixel's earlier neighbours are among its three marks, whatever the order within a column. False if a pixel is
/// repeated.
bool join_by_column(Arena& scratch, const Pixels& pixels, int modules, Array<int> parent) {
  const Arena::Scope scope(scratch);
  const Neighbours marks = sweep(scratch, pixels, modules);
  Merges merges(scratch, pixels.size);
  unsigned repeats = 0;
  for (int i = 0; i < pixels.size; i += kLanes) {
    const Ints here = lane_numbers() + i;
    const Ints own_column = Mark::of_column(load_every_other(&pixels[i].address));
    const Ints out_of_touch = own_column - (1 << Mark::kColumnShift) - 1;
    const Ints below = load(marks.below + i);
    const Ints level = load(marks.level + i);
    const Ints above = load(marks.above + i);
    const Ints nearest = max(max(below, above), level);
    store(select(nearest > out_of_touch, Mark::index(nearest, here), here), &parent[i]);
    const Ints other = min(below, above);
    const unsigned in_use = first_lanes(pixels.size - i);
    merges.add(lane_bits(other > out_of_touch) & ~lane_bits(level > out_of_touch) & in_use, here,
               Mark::index(other, here));
    repeats |= ~lane_bits(level < own_column) & in_use;
  }
  if (repeats != 0) return false;
  merges.merge(parent);
  return true;
}

}  // namespace

Order find_parents(Arena& scratch, const ReadoutGroup& group, Pixels& pixels, Array<int> parent, FaultCounts& faults) {
  const int modules = static_cast<int>(group.modules.size());
  if (modules <= Key::kMostModules && join_ascending(scratch, pixels, parent)) return Order::kAscending;
  pixels = sort_by_column(scratch, pixels);
  while (!join_by_column(scratch, pixels, modules, parent)) pixels = drop_repeated_pixels(pixels, faults);
  return Order::kByColumn;
}

}  // namespace pixeltrack::cpu::PIXELTRACK_ISA
