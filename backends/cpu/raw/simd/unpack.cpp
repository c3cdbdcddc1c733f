// From payload words to calibrated pixels.
//
// Table look-ups are scalar loops of their own: that beats gather instructions, and lets many cache misses overlap.
#include "backends/cpu/raw/simd/stages.h"

#include "engine/phase1/calibration.h"

namespace pixeltrack::cpu::PIXELTRACK_ISA {
namespace {

/// For a word that gives no pixel.
PIXELTRACK_HD Ints dropped_address(int fed) {
  return PixelAddress::make(PixelAddress::kDroppedColumn, 0, fed);
}

/// Appends a FED's words.
void locate_fed(const Context& context, int fed, const Payload& payload, LocatedWords& to) {
  const Arena::Scope scope(context.scratch);
  const int count = static_cast<int>(payload.words);
  std::int32_t* const words = to.words + to.count;
  std::int32_t* const addresses = to.addresses + to.count;
  std::int32_t* const gain_indices = to.gain_indices + to.count;
  to.count += count;
  const Array<std::int32_t> looked_up = context.scratch.array<std::int32_t>(count);

  const std::int32_t* const chips = context.tables.readout->chips[fed].data();
  std::memcpy(words, payload.bytes, payload.words * sizeof(std::int32_t));
  store(Ints(0), words + count);
  for (int i = 0; i < count; i += kLanes) store(chip_index(load(words + i)), &looked_up[i]);
#pragma GCC unroll 8
  for (std::int32_t& entry : looked_up) entry = chips[entry];
  store(Ints(ChipEntry<Ints>::kNotRead), looked_up.end());

  const Ints dropped = dropped_address(fed);
  for (int i = 0; i < count; i += kLanes) {
    const ChipEntry<Ints> chip = {load(&looked_up[i])};
    const RowColumn<Ints> in_chip = pixel_in_chip(load(words + i), chip.module() < kLayer0Modules);
    const RowColumn<Ints> pixel = pixel_in_module(in_chip, chip.place());
    const Masks is_pixel = chip.is_read() && is_inside_chip(in_chip);
    store(select(is_pixel, PixelAddress::make(pixel.column, chip.module_in_group(), pixel.row), dropped),
          addresses + i);
    store(select(is_pixel, gain_index(chip.module(), pixel.column, chip.place().half), Ints(0)), &gain_indices[i]);
  }
}

/// Appends each of a FED's words, which are `count` from `first` on, to the pixels or to the dropped ones.
void calibrate_fed(const Context& context, int fed, const LocatedWords& from, int first, int count, Pixels& pixels,
                   Pixels& dropped_words) {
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
  PackedPixel* next = pixels.end();
  for (int i = 0; i < count; i += kLanes) {
    const Ints adc = word_fields(load(words + i)).adc;
    const Ints codes = load(&looked_up[i]);
    const Ints pedestal = codes >> 8;
    const Masks layer0 = load(&gain_indices[i]) < gain_index(kLayer0Modules, 0, 0);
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
    if (payloads.of_fed[fed].words > 0) locate_fed(context, fed, payloads.of_fed[fed], to);
  }
}

Pixels unpack(const Context& context, const ReadoutGroup& group, const Payloads& payloads, const LocatedWords& located,
              FaultCounts& faults) {
  Pixels pixels = {context.scratch.array<PackedPixel>(located.count).data};
  const Arena::Scope scope(context.scratch);
  Pixels dropped = {context.scratch.array<PackedPixel>(located.count).data};
  for (const int fed : group.feds) {
    const int count = static_cast<int>(payloads.of_fed[fed].words);
    calibrate_fed(context, fed, located, pixels.size + dropped.size, count, pixels, dropped);
  }
  account_for_dropped_words(context, dropped, faults);
  return pixels;
}

}  // namespace pixeltrack::cpu::PIXELTRACK_ISA
