#include "backends/cpu/raw/pixels.h"

#include <algorithm>
#include <utility>

#include "engine/phase1/calibration.h"
#include "engine/phase1/fragment.h"

namespace pixeltrack::cpu {

void account_for_dropped_words(const Context& context, Pixels dropped, FaultCounts& faults) {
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
      const auto pixel = pixel_in_module(pixel_in_chip(word, chip.module() < kLayer0Modules), chip.place());
      dropped[masked++] = {PixelAddress::make(pixel.column, chip.module_in_group(), pixel.row),
                           PackedPixel::make_signal(fed, 0, 0)};
    }
  }
  drop_repeated_pixels({dropped.data, masked}, faults);
}

Pixels sort_by_column(Arena& scratch, Pixels unsorted) {
  const auto column_of = [](PackedPixel pixel) {
    return PixelAddress::column(static_cast<std::uint32_t>(pixel.address));
  };
  const Pixels sorted = scratch.array<PackedPixel>(unsorted.size);
  const Arena::Scope scope(scratch);
  const Array<int> next = scratch.zeros<int>(kModuleColumns);
#pragma GCC unroll 4
  for (const PackedPixel& pixel : unsorted) ++next[column_of(pixel)];
  running_sums(next);
#pragma GCC unroll 4
  for (const PackedPixel pixel : unsorted) sorted[static_cast<unsigned>(next[column_of(pixel)]++)] = pixel;
  return sorted;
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

KeptClusters keep_clusters(const Context& context, const ReadoutGroup& group, const FoundClusters& found,
                           const ModuleTally& tally) {
  const Array<Cluster> clusters = found.all;
  const auto column = [&] { return context.scratch.array<std::int32_t>(clusters.size + 1).data; };
  std::int32_t* const kept = column();
  std::int32_t* const modules = column();
  std::int32_t* const ranks = column();
  // These two count from 1, so that 0 can end a chain.
  std::int32_t* const addresses = column();
  std::int32_t* const earlier_in_module = column();
  addresses[0] = -1;

  const ClusterSettings settings = context.tables.settings.clusters;
  const std::int32_t* const group_modules = group.modules.data();
  bool* const lit = tally.lit.data;
  std::ptrdiff_t count = 0;
  for (int i = 0; i < clusters.size; ++i) {
    const std::int32_t address = clusters[i].first_address();
    const int module = group_modules[PixelAddress::module_in_group(address)];
    lit[module] = true;
    kept[count] = i;
    modules[count] = module;
    addresses[count + 1] = address;
    count += static_cast<int>(has_enough_charge(clusters[i].charge(), module, settings));
  }

  int* const hits = tally.hits.data;
  const KeptClusters all = {{kept, static_cast<int>(count)}, modules, ranks};
  if (found.order == Order::kAscending) {
#pragma GCC unroll 4
    for (std::ptrdiff_t i = 0; i < count; ++i) ranks[i] = hits[modules[i]]++;
    return all;
  }
  int* const latest = tally.latest.data;
  for (std::ptrdiff_t i = 0; i < count; ++i) {
    const std::int32_t address = addresses[i + 1];
    int rank = hits[modules[i]]++;
    int other = earlier_in_module[i + 1] = std::exchange(latest[modules[i]], static_cast<int>(i + 1));
    // Only clusters that start in the same column can be out of order.
    for (; PixelAddress::column(addresses[other] ^ address) == 0; other = earlier_in_module[other]) {
      const int is_later = static_cast<int>(addresses[other] > address);
      ranks[other - 1] += is_later;
      rank -= is_later;
    }
    ranks[i] = rank;
  }
  return all;
}

void report_pixels(Arena& scratch, const ReadoutGroup& group, Pixels pixels, Array<int> labels,
                   const KeptClusters& kept, int first_hit, Result& result) {
  const Arena::Scope scope(scratch);
  const Array<int> hit_of_label = scratch.filled<int>(pixels.size, -1);
  for (int i = 0; i < kept.cluster.size; ++i) hit_of_label[kept.cluster[i]] = first_hit + i;
  for (int i = 0; i < pixels.size; ++i) {
    const PackedPixel pixel = pixels[i];
    result.pixels.push_back(
        {.module = static_cast<std::uint16_t>(group.modules[PixelAddress::module_in_group(pixel.address)]),
         .column = static_cast<std::uint16_t>(PixelAddress::column(pixel.address)),
         .row = static_cast<std::uint8_t>(PixelAddress::row(pixel.address)),
         .adc = static_cast<std::uint8_t>(pixel.adc()),
         .charge = static_cast<std::uint16_t>(pixel.charge()),
         .hit = hit_of_label[labels[i]]});
  }
}

void renumber_hits(Arena& scratch, Array<int> numbers, Result& result) {
  const Arena::Scope scope(scratch);
  const Array<Hit> unsorted = scratch.array<Hit>(static_cast<int>(result.hits.size()));
  std::copy(result.hits.begin(), result.hits.end(), unsorted.begin());
  for (int i = 0; i < unsorted.size; ++i) result.hits[numbers[i]] = unsorted[i];
  for (Pixel& pixel : result.pixels) pixel.hit = pixel.hit < 0 ? -1 : numbers[pixel.hit];
  sort_pixels(result);
}

}  // namespace pixeltrack::cpu
