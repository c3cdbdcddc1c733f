#include "backends/cpu/pixels.h"

#include <algorithm>

#include "engine/physics/fragment.h"

namespace pixeltrack::cpu {

void account_for_dropped_words(const Context& context, Pixels dropped, FaultCounts& faults) {
  const Tables& tables = context.tables;
  // A dead or noisy pixel is no fault, unless it is repeated. Those are gathered at the front.
  int masked = 0;
  for (const PackedPixel entry : dropped) {
    const int fed = PixelAddress::row(entry.address);
    const std::int32_t word = entry.signal;
    const ChipEntry<std::int32_t> chip = {tables.chips[fed][chip_index(word)]};
    if (const auto fault = fault_of_dropped_word(word, &tables.conditions.cabling[fed * kSlotsPerFed])) {
      count_fault(faults, fed, *fault);
    } else if (chip.is_read()) {
      const auto pixel = pixel_in_module(pixel_in_chip(word, chip.module() < kLayer0Modules), chip.place());
      dropped[masked++] = {PixelAddress::make(pixel.column, chip.module_in_group(), pixel.row),
                           PackedPixel::make_signal(fed, 0, 0)};
    }
  }
  drop_repeated_pixels({dropped.data, masked}, faults);
}

Pixels drop_repeated_pixels(Pixels pixels, FaultCounts& faults) {
  std::sort(pixels.begin(), pixels.end(), [](PackedPixel a, PackedPixel b) { return a.address < b.address; });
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

Array<int> number_hits(const Context& context, const Clusters& clusters) {
  const Array<int> numbers = context.scratch.array<int>(clusters.count);
  const Arena::Scope scope(context.scratch);
  const Array<int> next = context.scratch.zeros<int>(kModules);
  for (int i = 0; i < clusters.count; ++i) ++next[clusters.modules[i]];
  running_sums(next);
  const Array<int> first = context.scratch.array<int>(kModules);
  std::copy(next.begin(), next.end(), first.begin());

  // An insertion sort in each module, in which only clusters that start in the same column can be out of place.
  const Array<int> cluster_of = context.scratch.array<int>(clusters.count);
  const Array<int> last_address = context.scratch.filled<int>(kModules, -1);
  for (int i = 0; i < clusters.count; ++i) {
    const int module = clusters.modules[i];
    const std::int32_t address = clusters.first_addresses[i];
    int number = next[module]++;
    if (address > last_address[module]) {
      last_address[module] = address;
    } else {
      for (; number > first[module] && clusters.first_addresses[cluster_of[number - 1]] > address; --number) {
        numbers[cluster_of[number] = cluster_of[number - 1]] = number;
      }
    }
    numbers[cluster_of[number] = i] = number;
  }
  return numbers;
}

void report_pixels(const ReadoutGroup& group, Pixels pixels, Array<int> labels, Array<int> place_of, Result& result) {
  for (int i = 0; i < pixels.size; ++i) {
    const PackedPixel pixel = pixels[i];
    result.pixels.push_back(
        {.module = static_cast<std::uint16_t>(group.modules[PixelAddress::module_in_group(pixel.address)]),
         .column = static_cast<std::uint16_t>(PixelAddress::column(pixel.address)),
         .row = static_cast<std::uint8_t>(PixelAddress::row(pixel.address)),
         .adc = static_cast<std::uint8_t>(pixel.adc()),
         .charge = static_cast<std::uint16_t>(pixel.charge()),
         .hit = place_of[labels[i]] < place_of[labels[i] + 1] ? place_of[labels[i]] : -1});
  }
}

void finish_pixels(Array<int> numbers, Result& result) {
  for (Pixel& pixel : result.pixels) pixel.hit = pixel.hit < 0 ? -1 : numbers[pixel.hit];
  sort_pixels(result);
}

}  // namespace pixeltrack::cpu
