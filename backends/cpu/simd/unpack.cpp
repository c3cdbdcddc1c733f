// From payload words to calibrated pixels in order of column.
//
// Table look-ups are scalar loops of their own: that beats gather instructions, and lets many cache misses overlap.
// Words that give no pixel take no branch either. They sort behind the last column, and are looked at there.
#include "backends/cpu/simd/stages.h"

#include "engine/physics/calibration.h"

namespace pixeltrack::cpu::PIXELTRACK_ISA {
namespace {

/// Writes the address and the signal of each word.
void decode_fed(const Context& context, int fed, const Payload& payload, std::int32_t* addresses,
                std::int32_t* signals) {
  const Arena::Scope scope(context.scratch);
  const Conditions& conditions = context.tables.conditions;
  const int count = static_cast<int>(payload.words);
  const Array<std::int32_t> looked_up = context.scratch.array<std::int32_t>(count);

  const std::int32_t* const chips = context.tables.chips[fed].data();
  std::memcpy(signals, payload.bytes, payload.words * sizeof(std::int32_t));
  store(Ints(0), signals + count);
#pragma GCC unroll 4
  for (int i = 0; i < count; ++i) looked_up[i] = chips[bits<31, 32 - kChipAddressBits>(signals[i])];
  store(Ints(ChipEntry<Ints>::kNotRead), looked_up.end());

  const Ints dropped = PixelAddress::make(PixelAddress::kDroppedColumn, 0, fed);
  const Array<std::int32_t> gain_indices = context.scratch.array<std::int32_t>(count);
  for (int i = 0; i < count; i += kLanes) {
    const ChipEntry<Ints> chip = {load(&looked_up[i])};
    const RowColumn<Ints> in_chip = pixel_in_chip(load(signals + i), chip.module() < kLayer0Modules);
    const RowColumn<Ints> pixel = pixel_in_module(in_chip, chip.place());
    const Masks is_pixel = chip.is_read() && is_inside_chip(in_chip);
    store(select(is_pixel, PixelAddress::make(pixel.column, chip.module_in_group(), pixel.row), dropped),
          addresses + i);
    store(select(is_pixel, gain_index(chip.module(), pixel.column, chip.place().half), Ints(0)), &gain_indices[i]);
  }

  const GainCodes* const gains = conditions.gains.data();
#pragma GCC unroll 4
  for (int i = 0; i < count; ++i) looked_up[i] = __builtin_bit_cast(std::uint16_t, gains[gain_indices[i]]);

  const GainScale scale = conditions.gain_scale;
  const CalibrationSettings settings = context.tables.settings.calibration;
  for (int i = 0; i < count; i += kLanes) {
    const Ints word = load(signals + i);
    const Ints adc = word_fields(word).adc;
    const Ints codes = load(&looked_up[i]);
    const Ints pedestal = codes >> 8;
    const Masks layer0 = load(&gain_indices[i]) < gain_index(kLayer0Modules, 0, 0);
    const Ints charge = calibrated_charge(adc, codes & 0xFF, pedestal, layer0, scale, settings);
    const Ints address = select(is_dead_or_noisy(pedestal, scale), dropped, load(addresses + i));
    store(address, addresses + i);
    store(select(address == dropped, word, PackedPixel::make_signal(Ints(fed), adc, charge)), signals + i);
  }
}

}  // namespace

GroupPixels unpack(const Context& context, const ReadoutGroup& group, const Payloads& payloads, FaultCounts& faults) {
  int words = 0;
  for (const int fed : group.feds) words += static_cast<int>(payloads.of_fed[fed].words);
  const Array<PackedPixel> sorted = context.scratch.array<PackedPixel>(words);
  // Filling moves each column's start to its end, which is the start of the next.
  int* const column_start = context.scratch.zeros<int>(kModuleColumns + 3).data + 1;
  Array<int> next = {column_start + 1, kModuleColumns + 1};

  const Arena::Scope scope(context.scratch);
  const Array<std::int32_t> addresses = context.scratch.array<std::int32_t>(words);
  const Array<std::int32_t> signals = context.scratch.array<std::int32_t>(words);
  int done = 0;
  for (const int fed : group.feds) {
    const Payload& payload = payloads.of_fed[fed];
    if (payload.words > 0) decode_fed(context, fed, payload, &addresses[done], &signals[done]);
    done += static_cast<int>(payload.words);
  }

  for (const std::int32_t address : addresses) ++next[PixelAddress::column(address)];
  counts_to_starts(next);
  for (int i = 0; i < words; ++i) sorted[next[PixelAddress::column(addresses[i])]++] = {addresses[i], signals[i]};

  const int pixels = column_start[PixelAddress::kDroppedColumn];
  account_for_dropped_words(context, {sorted.data + pixels, words - pixels}, faults);
  return {{sorted.data, pixels}, column_start};
}

}  // namespace pixeltrack::cpu::PIXELTRACK_ISA
PIXELTRACK_END_ISA;
