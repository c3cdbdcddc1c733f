// Finds clusters by union-find, among pixels in ascending order of address. Each pixel takes one earlier pixel that it
// touches as its parent: the highest of the three in the previous column, or else the one below itself.
//
// A pixel whose parent is one row higher may also touch a pixel one row lower, which can be in another tree. The two
// trees are merged afterwards. That is not needed if the pixel in its own row of the previous column is lit, since that
// pixel has connected them already.
#include "backends/cpu/raw/simd/stages.h"

#include "backends/cpu/simd/shorts.h"

namespace pixeltrack::cpu::PIXELTRACK_ISA {
namespace {

/// From a pixel's address down to that of its *target*, which is one row higher in the previous column.
constexpr int kToTarget = (1 << PixelAddress::kColumnShift) - 1;

/// Where a look back along the list has got to, in 16 bits. From the top down: by how many rows the pixel that it has
/// reached lies below the target, which is negative until the target is passed; how many places back that pixel is;
/// and a flag, which says that exactly one unlit pixel lies between that pixel and the one before it.
struct Look {
  static constexpr int kRowShift = 6;
  static constexpr int kRow = 1 << kRowShift;
  static constexpr int kPlace = 2;
  static constexpr int kMostPlaces = kRow / kPlace - 1;
  static constexpr int kFlag = 1;
  /// Any gap of this size leads past the target and the two rows below it.
  static constexpr int kWidestGap = kToTarget + 3;

  static PIXELTRACK_HD Shorts flagged(Shorts look, Shorts gap, int sign) {
    return add_if(gap == 2, look, sign * kFlag);
  }
  static PIXELTRACK_HD Shorts start(Shorts gap) { return flagged(-kToTarget * kRow, gap, 1); }
  /// What to add to a look, so that it moves from a pixel to the one before.
  static PIXELTRACK_HD Shorts step(Shorts gap, Shorts gap_before) {
    return flagged(flagged((min(gap, kWidestGap) << kRowShift) + kPlace, gap, -1), gap_before, 1);
  }
  /// True if the look has ended at the target, or less than `rows` below it.
  static PIXELTRACK_HD ShortMasks ends_within(Shorts look, int rows) { return (look & INT16_MAX) < rows * kRow; }
  static PIXELTRACK_HD Shorts places(Shorts look) { return (look >> 1) & kMostPlaces; }
};

/// A number for each pixel, with room for a pack of them on either side.
std::int16_t* new_column(Arena& arena, int pixels) {
  constexpr int kBefore = 2 * kMaxLanes;
  static_assert(kBefore > Look::kMostPlaces);
  std::int16_t* const column = array_for_shorts<std::int16_t>(arena, kBefore + pixels).data + kBefore;
  std::fill(column - kBefore, column, 0);
  return column;
}

/// Writes each pixel's gap, by which its address exceeds that of the pixel before. Returns false if any is not
/// positive.
[[gnu::noinline]] bool find_gaps(const Pixels pixels, std::int16_t* gaps) {
  Ints before = -Look::kWidestGap;
  for (int i = 0; i < pixels.size; i += kLanes) {
    const Ints address = load_pairs(&pixels[i].address)[0];
    const Ints gap = address - shifted_up(address, before);
    if ((lane_bits(gap < 1) & first_lanes(pixels.size - i)) != 0) return false;
    store_saturated(gap, gaps + i);
    before = address;
  }
  store(Shorts(Look::kWidestGap), gaps + pixels.size);
  return true;
}

/// All lanes look back together, each until it has reached or passed its target. A look stays negative if that is too
/// many places away.
[[gnu::noinline]] void look_back(Arena& scratch, const std::int16_t* gaps, int count, std::int16_t* looks) {
  constexpr int kAtFirst = kShortLanes > 16 ? 11 : 7;
  constexpr int kAtOnce = 4;
  static_assert((Look::kMostPlaces - kAtFirst) % kAtOnce == 0);
  const Arena::Scope scope(scratch);
  std::int16_t* const steps = new_column(scratch, count);
  for (int i = 0; i < count; i += kShortLanes) store(Look::step(load(gaps + i), load(gaps + i - 1)), steps + i);
  for (int i = 0; i < count; i += kShortLanes) {
    Shorts look = Look::start(load(gaps + i)) + load(steps + i);
    int places = 1;
    const auto go_back = [&]() PIXELTRACK_LAMBDA { look = add_if(look < 0, look, load(steps + i - places++)); };
    PIXELTRACK_UNROLL
    for (int k = 1; k < kAtFirst; ++k) go_back();
    while (lane_bits(look < 0) != 0 && places < Look::kMostPlaces) {
      PIXELTRACK_UNROLL
      for (int k = 0; k < kAtOnce; ++k) go_back();
    }
    store(look, looks + i);
  }
}

/// Merges a pixel's tree with those of all its neighbours in the previous column, however far back they are.
[[gnu::noinline]] void merge_by_search(const Pixels pixels, int pixel, Array<int> parent) {
  const std::int32_t target = pixels[pixel].address - kToTarget;
  const PackedPixel* other = std::ranges::lower_bound(&pixels[max(pixel - kModuleRows - 2, 0)], &pixels[pixel],
                                                      target - 2, {}, &PackedPixel::address);
  for (; other->address <= target; ++other) merge_trees(parent, pixel, static_cast<int>(other - pixels.data));
}

/// Returns false, and does nothing, if the order is not ascending or a pixel is repeated.
[[gnu::noinline]] bool join_ascending(Arena& scratch, const Pixels pixels, Array<int> parent) {
  const Arena::Scope scope(scratch);
  const int count = pixels.size;
  std::int16_t* const gaps = new_column(scratch, count);
  if (!find_gaps(pixels, gaps)) return false;
  std::int16_t* const looks = new_column(scratch, count);
  look_back(scratch, gaps, count, looks);

  std::int16_t* const to_parent = new_column(scratch, count);
  // These pixels may touch a tree besides their parent's.
  Array<int> unfinished = {array_for_shorts<int>(scratch, count).data};
  for (int i = 0; i < count; i += kShortLanes) {
    const Shorts look = load(looks + i);
    const ShortMasks follows = load(gaps + i) == 1;
    store(select(Look::ends_within(look, 3), Look::places(look), zero_unless(follows, 1)), to_parent + i);
    // The target of the pixel below is level with this pixel. Where there is no such pixel, the flag tells whether the
    // previous column has a pixel in the row below and none level.
    const ShortMasks is_apart =
        (follows && !Look::ends_within(load(looks + i - 1), 1)) || (!follows && (look & Look::kFlag) > 0);
    const unsigned lanes = lane_bits((Look::ends_within(look, 1) && is_apart) || look < 0);
    PIXELTRACK_UNROLL
    for (int first = 0; first < kShortLanes; first += kLanes) {
      const Compressor compress(lanes >> first & first_lanes(kLanes));
      store(compress.lanes() + (i + first), unfinished.end());
      unfinished.size += compress.count();
    }
  }
  for (int i = 0; i < count; i += kLanes) store(lane_numbers() + i - load_widened(to_parent + i), &parent[i]);
  for (const int i : unfinished) {
    if (looks[i] < 0) [[unlikely]] {
      merge_by_search(pixels, i, parent);
    } else {
      // The other tree is that of the pixel below this one, or else of the pixel before its parent.
      merge_trees(parent, i, i - 1 - (gaps[i] == 1 ? 0 : to_parent[i]));
    }
  }
  return true;
}

}  // namespace

void find_parents(Arena& scratch, Pixels& pixels, Array<int> parent, FaultCounts& faults) {
  while (!join_ascending(scratch, pixels, parent)) pixels = drop_repeated_pixels(pixels, faults);
}

}  // namespace pixeltrack::cpu::PIXELTRACK_ISA
