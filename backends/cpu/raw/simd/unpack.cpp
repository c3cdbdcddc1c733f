// From payload words to calibrated pixels.
//
// Table look-ups are scalar loops of their own: that beats gather instructions, and lets many cache misses overlap.
#include "backends/cpu/raw/simd/stages.h"

#include "backends/cpu/simd/shorts.h"
#include "engine/phase1/calibration.h"

namespace pixeltrack::cpu::PIXELTRACK_ISA {
namespace {

/// As many payload words as `Shorts` has lanes. Each field of a word fits in 16 bits, so `bits` gives it as `Shorts`,
/// and the formulas of engine/phase1 then work on twice as many words at once.
struct Words {
  const std::int32_t* first;
};

template <int High, int Low>
PIXELTRACK_HD Shorts bits(Words words) {
  // The ADC is the lowest byte. The pixel's address lies in the next two bytes, and the chip's in the last two.
  constexpr int kByte = Low < 8 ? 0 : High < 24 ? 1 : 2;
  return pixeltrack::bits<High - 8 * kByte, Low - 8 * kByte>(load_parts<kByte>(words.first));
}

/// Writes the `ChipEntry` of each word.
PIXELTRACK_HD void look_up_chips(const ChipEntries& chips, const std::int32_t* words, Array<std::int16_t> entries) {
#if HWY_TARGET <= HWY_AVX3
  // The table fits in twelve registers, and one shuffle picks 32 entries from two of them.
  constexpr int kPerShuffle = 2 * kShortLanes;
  static_assert(kSlotsPerFed % kPerShuffle == 0 && ChipEntry<Shorts>::kNotRead == -1);
  const std::int16_t* const table = &chips[1];
  for (int i = 0; i < entries.size; i += kShortLanes) {
    // Each shuffle replaces some lanes' slots by their entries. An address that is out of range stays -1.
    Shorts found = chip_index(Words{words + i}) - 1;
    const Shorts first_of_shuffle = found & -kPerShuffle;
    PIXELTRACK_UNROLL
    for (int first = 0; first < kSlotsPerFed; first += kPerShuffle) {
      found.raw.raw = _mm512_mask2_permutex2var_epi16(load(table + first).raw.raw, found.raw.raw,
                                                      lane_bits(first_of_shuffle == first),
                                                      load(table + first + kShortLanes).raw.raw);
    }
    store(found, &entries[i]);
  }
#else
  for (int i = 0; i < entries.size; i += kShortLanes) store(chip_index(Words{words + i}), &entries[i]);
#pragma GCC unroll 8
  for (std::int16_t& entry : entries) entry = chips[entry];
  store(Shorts(ChipEntry<Shorts>::kNotRead), entries.end());
#endif
}

/// Appends a FED's words.
void locate_fed(const Context& context, const ReadoutGroup& group, int fed, const Payload& payload, LocatedWords& to) {
  const Arena::Scope scope(context.scratch);
  const int count = static_cast<int>(payload.words);
  std::int32_t* const words = to.words + to.count;
  std::int32_t* const addresses = to.addresses + to.count;
  to.count += count;
  const Array<std::int16_t> entries = array_for_shorts<std::int16_t>(context.scratch, count);
  std::memcpy(words, payload.bytes, payload.words * sizeof(std::int32_t));
  look_up_chips(context.tables.readout->chips[fed], words, entries);

  const Shorts layer0_modules = group.layer0_modules;
  const std::int32_t dropped = PixelAddress::of_dropped_word(fed);
  for (int i = 0; i < count; i += kShortLanes) {
    const ChipEntry<Shorts> chip = {load(&entries[i])};
    const RowColumn<Shorts> in_chip = pixel_in_chip(Words{words + i}, chip.module_in_group() < layer0_modules);
    const RowColumn<Shorts> pixel = pixel_in_module(in_chip, chip.place());
    const ShortMasks is_pixel = chip.is_read() && is_inside_chip(in_chip);
    store_words(select(is_pixel, PixelAddress::low_half(pixel.column, pixel.row), dropped & 0xFFFF),
                select(is_pixel, PixelAddress::high_half(pixel.column, chip.module_in_group()), dropped >> 16),
                addresses + i);
  }
}

/// Appends each of a FED's words, which are `count` from `first` on, to the pixels or to the dropped ones.
void calibrate_fed(const Context& context, const ReadoutGroup& group, int fed, const LocatedWords& from, int first,
                   int count, const std::byte* upcoming, Pixels& pixels, Pixels& dropped_words) {
  const Arena::Scope scope(context.scratch);
  const std::int32_t* const words = from.words + first;
  const std::int32_t* const addresses = from.addresses + first;
  const std::int32_t* const gain_indices = from.gain_indices + first;
  const GainCodes* const gains = context.tables.readout->gains.data;
  const Array<std::int32_t> looked_up = context.scratch.array<std::int32_t>(count);
#pragma GCC unroll 8
  for (std::ptrdiff_t i = 0; i < count; ++i) looked_up[i] = __builtin_bit_cast(std::uint16_t, gains[gain_indices[i]]);

  store(Ints(0), looked_up.end());

  const Ints dropped = PixelAddress::of_dropped_word(fed);
  const GainScale scale = context.tables.readout->gain_scale;
  const CalibrationSettings settings = context.tables.settings.calibration;
  const Ints end_of_layer0 = PixelAddress::make(0, group.layer0_modules, 0);
  PackedPixel* next = pixels.end();
  for (int i = 0; i < count; i += kLanes) {
    prefetch_at(upcoming, i * sizeof(std::int32_t));
    const Ints adc = word_fields(load(words + i)).adc;
    const Ints codes = load(&looked_up[i]);
    const Ints pedestal = codes >> 8;
    const Masks layer0 = load(addresses + i) < end_of_layer0;
    const Ints charge = calibrated_charge(adc, codes & 0xFF, pedestal, layer0, scale, settings);
    const Ints address = load(addresses + i);
    store_pairs(address, PackedPixel::make_signal(Ints(fed), adc, charge), &next->address);
    const int lanes = min(kLanes, count - i);
    const unsigned dropped_lanes =
        lane_bits(address == dropped || is_dead_or_noisy(pedestal, scale)) & first_lanes(lanes);
    if (dropped_lanes == 0) [[likely]] {
      next += lanes;
      continue;
    }
    const PackedPixel* const pack = next;
    for (int lane = 0; lane < lanes; ++lane) {
      if ((dropped_lanes >> lane & 1) != 0) {
        dropped_words[dropped_words.size++] = {PixelAddress::of_dropped_word(fed), words[i + lane]};
      } else {
        *next++ = pack[lane];
      }
    }
  }
  pixels.size = static_cast<int>(next - pixels.data);
}

}  // namespace

void locate(const Context& context, const ReadoutGroup& group, const Payloads& payloads, LocatedWords& to) {
  to.count = 0;
  for (const int fed : group.feds) {
    if (payloads.of_fed[fed].words > 0) locate_fed(context, group, fed, payloads.of_fed[fed], to);
  }
  constexpr int kGainsPerLine = 64 / sizeof(GainCodes);
  std::int32_t* const indices = to.gain_indices;
  const std::int32_t* const addresses = to.addresses;
  const int first_place = group.first_place;
  std::int32_t* const lines = to.gain_lines.data;
  const int count = to.count;
  store(Ints(0), to.addresses + count);
  Ints before = 0;
  std::ptrdiff_t listed = 0;
  for (int i = 0; i < count; i += kLanes) {
    const Ints index = PixelAddress::gain_index(load(addresses + i), first_place);
    store(index, indices + i);
    const Compressor compress(lane_bits((index ^ shifted_up(index, before)) > kGainsPerLine - 1));
    before = index;
    store(compress(index), lines + listed);
    listed += compress.count();
  }
  to.gain_lines.size = static_cast<int>(listed);
}

Pixels unpack(const Context& context, const ReadoutGroup& group, const Payloads& payloads, const LocatedWords& located,
              const std::byte* upcoming, FaultCounts& faults) {
  Pixels pixels = {context.scratch.array<PackedPixel>(located.count).data};
  const Arena::Scope scope(context.scratch);
  Pixels dropped = {context.scratch.array<PackedPixel>(located.count).data};
  for (const int fed : group.feds) {
    const int count = static_cast<int>(payloads.of_fed[fed].words);
    calibrate_fed(context, group, fed, located, pixels.size + dropped.size, count, upcoming, pixels, dropped);
  }
  account_for_dropped_words(context, group, dropped, faults);
  return pixels;
}

}  // namespace pixeltrack::cpu::PIXELTRACK_ISA
