#include "backends/cpu/raw/pixels.h"

#include <algorithm>

#include "engine/phase1/fragment.h"

namespace pixeltrack::cpu {

void account_for_dropped_words(const Context& context, const ReadoutGroup& group, Pixels dropped, FaultCounts& faults) {
  const ReadoutTables& tables = *context.tables.readout;
  // A dead or noisy pixel is no fault, unless it is repeated. Those are gathered at the front.
  int masked = 0;
  for (const PackedPixel entry : dropped) {
    const int fed = PixelAddress::row(entry.address);
    const std::int32_t word = entry.signal;
    const ChipEntry<std::int32_t> chip = {tables.chips[fed][chip_index(word)]};
    if (const auto fault = fault_of_dropped_word(word, &tables.cabling[fed * kSlotsPerFed])) {
      count_fault(faults, fed, *fault);
    } else if (chip.is_read()) {
      const auto pixel =
          pixel_in_module(pixel_in_chip(word, chip.module_in_group() < group.layer0_modules), chip.place());
      dropped[masked++] = {PixelAddress::make(pixel.column, chip.module_in_group(), pixel.row),
                           PackedPixel::make_signal(fed, 0, 0)};
    }
  }
  drop_repeated_pixels({dropped.data, masked}, faults);
}

void sort_by_comparing(Pixels pixels) {
  std::ranges::sort(pixels, {}, &PackedPixel::address);
}

Pixels drop_repeated_pixels(Pixels pixels, FaultCounts& faults) {
  sort_by_comparing(pixels);
  int kept = 0;
  std::int32_t previous = -1;
  for (int i = 0; i < pixels.size; ++i) {
    const PackedPixel pixel = pixels[i];
    if (pixel.address == previous || (i + 1 < pixels.size && pixels[i + 1].address == pixel.address)) {
      count_fault(faults, pixel.fed_index(), FaultType::kRepeatedPixel);
    } else {
      pixels[kept++] = pixel;
    }
    previous = pixel.address;
  }
  return {pixels.data, kept};
}

}  // namespace pixeltrack::cpu
