#include "backends/cpu/raw/pixels.h"

#include <algorithm>

#include "engine/phase1/fragment.h"

namespace pixeltrack::cpu {

void account_for_dropped_word(const ReadoutTables& tables, int fed_index, std::int32_t word, FaultCounts& faults) {
  if (const auto fault = fault_of_dropped_word(word, &tables.cabling[fed_index * kSlotsPerFed]))
    count_fault(faults, fed_index, *fault);
}

Pixels drop_repeated_pixels(Pixels pixels, FaultCounts& faults) {
  std::ranges::sort(pixels, {}, &PackedPixel::address);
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
