// Sorts a readout group's pixels by address, for words that come in another order, such as the detector's own.
//
// A counting sort puts the pixels into bands, which are a few columns of one module. Each pixel then finds its place by
// counting the others of its band that are on the wrong side of it. Neither step has a branch for each pixel.
#include "backends/cpu/raw/simd/stages.h"

namespace pixeltrack::cpu::PIXELTRACK_ISA {
namespace {

/// The time to order a band grows with the square of its pixels. With a larger band, `sort_by_comparing` takes over.
constexpr int kLargestBand = 256;

/// A pixel's band is its address shifted right by this. There are about two bands for each pixel.
int band_shift(int modules, int pixels) {
  const auto addresses = static_cast<unsigned>(modules) << PixelAddress::kModuleShift;
  const auto per_band = addresses / static_cast<unsigned>(pixels + 1) / 3;
  return std::clamp<int>(std::bit_width(per_band), PixelAddress::kColumnShift, PixelAddress::kModuleShift);
}

PIXELTRACK_HD void scatter(const Pixels from, const std::int32_t* places, PackedPixel* to) {
#pragma GCC unroll 8
  for (std::ptrdiff_t i = 0; i < from.size; ++i) to[places[i]] = from[i];
}

/// A counting sort by band. A cluster's pixels mostly follow one another, so it counts whole *runs* of pixels that have
/// the same band.
[[gnu::noinline]] void sort_into_bands(Arena& scratch, const Pixels from, int bands, int shift, PackedPixel* to) {
  const Arena::Scope scope(scratch);
  const auto new_column = [&]() PIXELTRACK_LAMBDA { return scratch.array<std::int32_t>(from.size + 1).data; };
  std::int32_t* const band = new_column();
  std::int32_t* const first = new_column();   // a run's first pixel; later, how far the run moves
  std::int32_t* const places = new_column();  // a pixel's run; later, its place in `to`
  std::ptrdiff_t runs = 0;
  Ints before = -1;
  for (int i = 0; i < from.size; i += kLanes) {
    const Ints own = load_every_other(&from[i].address) >> shift;
    const Masks starts = !(own == shifted_up(own, before));
    const Compressor compress(lane_bits(starts) & first_lanes(from.size - i));
    store(compress(own), band + runs);
    store(compress.lanes() + i, first + runs);
    store(add_if(starts, count_before(starts), 1) + static_cast<int>(runs - 1), places + i);
    runs += compress.count();
    before = own;
  }
  first[runs] = from.size;

  const Array<std::int32_t> start = scratch.zeros<std::int32_t>(bands);
#pragma GCC unroll 2
  for (std::ptrdiff_t run = 0; run < runs; ++run) {
    first[run] = start[band[run]] - first[run];
    start[band[run]] = first[run] + first[run + 1];
  }
  make_starts(start);
#pragma GCC unroll 4
  for (std::ptrdiff_t run = 0; run < runs; ++run) first[run] += start[band[run]];
  for (int i = 0; i < from.size; i += kLanes) {
    const Ints moves = pick(load(first + places[i]), load(places + i) - places[i]);
    store(lane_numbers() + i + moves, places + i);
  }
  scatter(from, places, to);
}

/// Writes where each pixel belongs, or returns false if a band is too large.
[[gnu::noinline]] bool find_places(Arena& scratch, const Pixels pixels, int shift, std::int32_t* places) {
  constexpr int kAtOnce = 4;
  constexpr int kMargin = kLargestBand + kMaxLanes;
  const Arena::Scope scope(scratch);
  std::int32_t* const addresses = scratch.array<std::int32_t>(pixels.size + 2 * kMargin).data + kMargin;
  for (int i = 0; i < pixels.size; i += kLanes) store(load_every_other(&pixels[i].address), addresses + i);
  for (int i = 0; i < kMargin; i += kLanes) {
    store(Ints(-1), addresses - kMargin + i);
    store(Ints(INT32_MAX), addresses + pixels.size + i);
  }
  const Ints within_band = (1 << shift) - 1;
  for (int i = 0; i < pixels.size; i += kLanes) {
    const std::int32_t* const here = addresses + i;
    const Ints own = load(here);
    Ints moves_down = 0;
    Ints moves_up = 0;
    int reach = 0;
    const auto count_next = [&]() PIXELTRACK_LAMBDA {
      PIXELTRACK_UNROLL
      for (int k = 0; k < kAtOnce; ++k) {
        ++reach;
        moves_down = add_if(own < load(here - reach), moves_down, 1);
        moves_up = add_if(own > load(here + reach), moves_up, 1);
      }
    };
    const auto band_goes_on = [&]() PIXELTRACK_LAMBDA {
      const Ints nearer = min((own ^ load(here - reach - 1)) & INT32_MAX, own ^ load(here + reach + 1));
      return (~lane_bits(nearer > within_band) & first_lanes(pixels.size - i)) != 0;
    };
    count_next();
    for (count_next(); band_goes_on(); count_next()) {
      if (reach == kLargestBand) return false;
    }
    store(lane_numbers() + i + moves_up - moves_down, places + i);
  }
  return true;
}

}  // namespace

void sort_by_address(Arena& scratch, const Pixels pixels, int modules) {
  const Arena::Scope scope(scratch);
  const int shift = band_shift(modules, pixels.size);
  const Pixels by_band = scratch.array<PackedPixel>(pixels.size);
  sort_into_bands(scratch, pixels, modules << (PixelAddress::kModuleShift - shift), shift, by_band.data);
  const Array<std::int32_t> places = scratch.array<std::int32_t>(pixels.size);
  if (!find_places(scratch, by_band, shift, places.data)) return sort_by_comparing(pixels);
  scatter(by_band, places.data, pixels.data);
}

}  // namespace pixeltrack::cpu::PIXELTRACK_ISA
