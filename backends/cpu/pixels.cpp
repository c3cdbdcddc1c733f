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

void order_clusters(const Context& context, Clusters& clusters) {
  const Array<ClusterKey> sorted = context.scratch.array<ClusterKey>(clusters.keys.size);
  Array<int> next = context.scratch.zeros<int>(kModules);
  for (const ClusterKey key : clusters.keys) ++next[key.module];
  running_sums(next);
  for (const ClusterKey key : clusters.keys) sorted[next[key.module]++] = key;

  const auto comes_before = [](const ClusterKey& a, const ClusterKey& b) {
    const auto both = [](const ClusterKey& key) {
      return std::int64_t{key.module} << 32 | static_cast<std::uint32_t>(key.first_address);
    };
    return both(a) < both(b);
  };
  // Clusters were found in order of column, so only those that start in the same one can be out of place.
  for (int i = 1; i < sorted.size; ++i) {
    for (int j = i; j > 0 && comes_before(sorted[j], sorted[j - 1]); --j) std::swap(sorted[j], sorted[j - 1]);
  }
  clusters.keys = sorted;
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

void finish_pixels(const Context& context, const Clusters& clusters, Result& result) {
  const Arena::Scope scope(context.scratch);
  const Array<int> hit_of_cluster = context.scratch.array<int>(clusters.keys.size);
  for (int hit = 0; hit < clusters.keys.size; ++hit) hit_of_cluster[clusters.keys[hit].cluster] = hit;
  for (Pixel& pixel : result.pixels) pixel.hit = pixel.hit < 0 ? -1 : hit_of_cluster[pixel.hit];
  sort_pixels(result);
}

}  // namespace pixeltrack::cpu
