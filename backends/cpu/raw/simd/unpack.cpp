// From payload words to calibrated pixels.
//
// Table look-ups are scalar loops of their own: that beats gather instructions, and lets many cache misses overlap.
#include "backends/cpu/raw/simd/stages.h"

#include "backends/cpu/simd/shorts.h"
#include "engine/phase1/calibration.h"

namespace pixeltrack::cpu::PIXELTRACK_ISA {
namespace {

/// For a word that gives no pixel.
PIXELTRACK_HD Ints dropped_address(int fed) {
  return PixelAddress::make(PixelAddress::kDroppedColumn, 0, fed);
}

/// Writes the `ChipEntry` of each word. Both arrays need two packs to spare.
PIXELTRACK_HD void look_up_chips(const ChipEntries& chips, const std::int32_t* words, Array<std::int32_t> entries) {
#if HWY_TARGET <= HWY_AVX3
  // The table fits in twelve registers, and one shuffle picks 32 entries from two of them.
  constexpr int kPerShuffle = 2 * kShortLanes;
  static_assert(kSlotsPerFed % kPerShuffle == 0);
  const auto* const table = reinterpret_cast<const std::int16_t*>(&chips[1]);
  const ShortTag tag;
  for (int i = 0; i < entries.size; i += kShortLanes) {
    const Shorts slot =
        as_shorts(pair_of(chip_index(load(words + i)), chip_index(load(words + i + kLanes)))) - hn::Set(tag, 1);
    Shorts found = as_shorts(-1);
    PIXELTRACK_UNROLL
    for (std::int16_t first = 0; first < kSlotsPerFed; first += kPerShuffle) {
      const Shorts own = {
          _mm512_permutex2var_epi16(load(table + first).raw, slot.raw, load(table + first + kShortLanes).raw)};
      found = hn::IfThenElse(hn::Gt(slot, hn::Set(tag, static_cast<std::int16_t>(first - 1))), own, found);
    }
    store(as_pairs(found) & 0xFFFF, &entries[i]);
    store((as_pairs(found) >> 16) & 0xFFFF, &entries[i + kLanes]);
  }
#else
  for (int i = 0; i < entries.size; i += kLanes) store(chip_index(load(words + i)), &entries[i]);
#pragma GCC unroll 8
  for (std::int32_t& entry : entries) entry = chips[entry];
  store(Ints(ChipEntry<Ints>::kNotRead), entries.end());
#endif
}

/// Appends a FED's words.
void locate_fed(const Context& context, const ReadoutGroup& group, int fed, const Payload& payload, LocatedWords& to) {
  const Arena::Scope scope(context.scratch);
  const int count = static_cast<int>(payload.words);
  std::int32_t* const words = to.words + to.count;
  std::int32_t* const addresses = to.addresses + to.count;
  std::int32_t* const gain_indices = to.gain_indices + to.count;
  to.count += count;
  const Array<std::int32_t> looked_up = context.scratch.array<std::int32_t>(count + kMaxLanes);
  std::memcpy(words, payload.bytes, payload.words * sizeof(std::int32_t));
  store(Ints(0), words + count);
  look_up_chips(context.tables.readout->chips[fed], words, {looked_up.data, count});

  const Ints dropped = dropped_address(fed);
  const Ints layer0_modules = group.layer0_modules;
  const Ints first_place = group.first_place;
  for (int i = 0; i < count; i += kLanes) {
    const ChipEntry<Ints> chip = {load(&looked_up[i])};
    const RowColumn<Ints> in_chip = pixel_in_chip(load(words + i), chip.module_in_group() < layer0_modules);
    const RowColumn<Ints> pixel = pixel_in_module(in_chip, chip.place());
    const Masks is_pixel = chip.is_read() && is_inside_chip(in_chip);
    store(select(is_pixel, PixelAddress::make(pixel.column, chip.module_in_group(), pixel.row), dropped),
          addresses + i);
    store(select(is_pixel, gain_index(chip.module_in_group() + first_place, pixel.column, chip.place().half), Ints(0)),
          &gain_indices[i]);
  }
}

/// Appends each of a FED's words, which are `count` from `first` on, to the pixels or to the dropped ones.
void calibrate_fed(const Context& context, const ReadoutGroup& group, int fed, const LocatedWords& from, int first,
                   int count, Pixels& pixels, Pixels& dropped_words) {
  const Arena::Scope scope(context.scratch);
  const std::int32_t* const words = from.words + first;
  const std::int32_t* const addresses = from.addresses + first;
  const std::int32_t* const gain_indices = from.gain_indices + first;
  const GainCodes* const gains = context.tables.readout->gains.data;
  const Array<std::int32_t> looked_up = context.scratch.array<std::int32_t>(count);
#pragma GCC unroll 8
  for (std::ptrdiff_t i = 0; i < count; ++i) looked_up[i] = __builtin_bit_cast(std::uint16_t, gains[gain_indices[i]]);

  store(Ints(0), looked_up.end());

  const Ints dropped = dropped_address(fed);
  const GainScale scale = context.tables.readout->gain_scale;
  const CalibrationSettings settings = context.tables.settings.calibration;
  const Ints end_of_layer0 = gain_index(group.first_place + group.layer0_modules, 0, 0);
  PackedPixel* next = pixels.end();
  for (int i = 0; i < count; i += kLanes) {
    const Ints adc = word_fields(load(words + i)).adc;
    const Ints codes = load(&looked_up[i]);
    const Ints pedestal = codes >> 8;
    const Masks layer0 = load(&gain_indices[i]) < end_of_layer0;
    const Ints charge = calibrated_charge(adc, codes & 0xFF, pedestal, layer0, scale, settings);
    const Ints address = select(is_dead_or_noisy(pedestal, scale), dropped, load(addresses + i));
    store_pairs(address, PackedPixel::make_signal(Ints(fed), adc, charge), &next->address);
    const int lanes = min(kLanes, count - i);
    const unsigned dropped_lanes = lane_bits(address == dropped) & first_lanes(lanes);
    if (dropped_lanes == 0) [[likely]] {
      next += lanes;
      continue;
    }
    const PackedPixel* const pack = next;
    for (int lane = 0; lane < lanes; ++lane) {
      if ((dropped_lanes >> lane & 1) != 0) {
        dropped_words[dropped_words.size++] = {pack[lane].address, words[i + lane]};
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
  const std::int32_t* const indices = to.gain_indices;
  std::int32_t* const lines = to.gain_lines.data;
  const int count = to.count;
  store(Ints(0), to.gain_indices + count);
  std::ptrdiff_t listed = 0;
  for (int i = 0; i < count; i += kLanes) {
    const Ints index = load(indices + i);
    const Compressor compress(lane_bits((index ^ load(indices + i + 1)) > kGainsPerLine - 1));
    store(compress(index), lines + listed);
    listed += compress.count();
  }
  to.gain_lines.size = static_cast<int>(listed);
}

Pixels unpack(const Context& context, const ReadoutGroup& group, const Payloads& payloads, const LocatedWords& located,
              FaultCounts& faults) {
  Pixels pixels = {context.scratch.array<PackedPixel>(located.count).data};
  const Arena::Scope scope(context.scratch);
  Pixels dropped = {context.scratch.array<PackedPixel>(located.count).data};
  for (const int fed : group.feds) {
    const int count = static_cast<int>(payloads.of_fed[fed].words);
    calibrate_fed(context, group, fed, located, pixels.size + dropped.size, count, pixels, dropped);
  }
  account_for_dropped_words(context, group, dropped, faults);
  return pixels;
}

}  // namespace pixeltrack::cpu::PIXELTRACK_ISA
