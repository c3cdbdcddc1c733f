// From payload words to calibrated pixels in order of column.
//
// Table look-ups are scalar loops of their own: that beats gather instructions, and lets many cache misses overlap.
// Words that give no pixel take no branch either. They sort behind the last column, and are looked at there.
#include "backends/cpu/simd/stages.h"

#include "engine/physics/calibration.h"

namespace pixeltrack::cpu::PIXELTRACK_ISA {
namespace {

PIXELTRACK_HD std::uint32_t column_of(const PackedPixel& pixel) {
  return PixelAddress::column(static_cast<std::uint32_t>(pixel.address));
}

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

  const std::int32_t* const chips = context.tables.chips[fed].data();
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

/// Writes a pixel for each of a FED's words, which are `count` from `first` on.
void calibrate_fed(const Context& context, int fed, const LocatedWords& from, int first, int count,
                   PackedPixel* pixels) {
  const Arena::Scope scope(context.scratch);
  const std::int32_t* const words = from.words + first;
  const std::int32_t* const addresses = from.addresses + first;
  const std::int32_t* const gain_indices = from.gain_indices + first;
  const GainCodes* const gains = context.tables.gains.data;
  const Array<std::int32_t> looked_up = context.scratch.array<std::int32_t>(count);
#pragma GCC unroll 8
  for (std::ptrdiff_t i = 0; i < count; ++i) looked_up[i] = __builtin_bit_cast(std::uint16_t, gains[gain_indices[i]]);

  store(Ints(0), looked_up.end());

  const Ints dropped = dropped_address(fed);
  const GainScale scale = context.tables.conditions.gain_scale;
  const CalibrationSettings settings = context.tables.settings.calibration;
  for (int i = 0; i < count; i += kLanes) {
    const Ints word = load(words + i);
    const Ints adc = word_fields(word).adc;
    const Ints codes = load(&looked_up[i]);
    const Ints pedestal = codes >> 8;
    const Masks layer0 = load(&gain_indices[i]) < gain_index(kLayer0Modules, 0, 0);
    const Ints charge = calibrated_charge(adc, codes & 0xFF, pedestal, layer0, scale, settings);
    const Ints address = select(is_dead_or_noisy(pedestal, scale), dropped, load(addresses + i));
    store_pairs(address, select(address == dropped, word, PackedPixel::make_signal(Ints(fed), adc, charge)),
                &pixels[i].address);
  }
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
  const int words = located.count;
  const Array<PackedPixel> sorted = context.scratch.array<PackedPixel>(words);
  const Arena::Scope scope(context.scratch);
  const Pixels unsorted = context.scratch.array<PackedPixel>(words);
  int done = 0;
  for (const int fed : group.feds) {
    const int count = static_cast<int>(payloads.of_fed[fed].words);
    calibrate_fed(context, fed, located, done, count, &unsorted[done]);
    done += count;
  }

  const Array<int> next = context.scratch.zeros<int>(kModuleColumns + 1);
#pragma GCC unroll 4
  for (const PackedPixel& pixel : unsorted) ++next[column_of(pixel)];
  running_sums(next);
  const int pixels = next[PixelAddress::kDroppedColumn];
#pragma GCC unroll 4
  for (std::ptrdiff_t i = 0; i < words; ++i) {
    const PackedPixel pixel = unsorted[i];
    sorted[static_cast<unsigned>(next[column_of(pixel)]++)] = pixel;
  }
  account_for_dropped_words(context, {sorted.data + pixels, words - pixels}, faults);
  return {sorted.data, pixels};
}

}  // namespace pixeltrack::cpu::PIXELTRACK_ISA
