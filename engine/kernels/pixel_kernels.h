// From words to clusters. Pixels are never sorted: they find their neighbours in a hash set, and join them in a
// lock-free union-find (Jaiganesh and Burtscher, HPDC 2018).
//
// A kernel with `count` and `run` does one item of one event. A kernel with `run_team` does a whole event.
#pragma once

#include "engine/kernels/batch.h"
#include "engine/kernels/forest.h"
#include "engine/physics/calibration.h"
#include "engine/physics/fragment.h"

namespace pixeltrack::kernels {

/// Module, column and row in one word, which sorts as hits do.
struct PixelPlace {
  static constexpr std::int32_t kNowhere = -1;
  static constexpr std::int32_t kNextColumn = 1 << 8;

  static PIXELTRACK_HD std::int32_t make(int module, int column, int row) { return module << 17 | column << 8 | row; }
  static PIXELTRACK_HD int module(std::int32_t address) { return address >> 17; }
  static PIXELTRACK_HD int column(std::int32_t address) { return bits<16, 8>(address); }
  static PIXELTRACK_HD int row(std::int32_t address) { return bits<7, 0>(address); }
  static PIXELTRACK_HD int bucket(std::int32_t address) { return module(address) * 8 + column(address) / kChipColumns; }
};

/// In place of a parent.
inline constexpr std::int32_t kUnused = -1;
inline constexpr std::int32_t kRepeated = -2;

PIXELTRACK_HD int fed_of_word(const PixelArrays& pixels, int word) {
  int fed = 0;
  for (int step = 128; step > 0; step >>= 1) {
    if (fed + step < kMaxFeds && pixels.fed_start[fed + step] <= word) fed += step;
  }
  return fed;
}

PIXELTRACK_HD void count_fault(const Atomics auto& atomics, const EventView& event, int fed, FaultType type) {
  atomics.add(event.tally->faults[fed * kFaultTypes + static_cast<int>(type)], 1);
}

struct ForEachWord {
  static constexpr Items kItems = Items::kWords;
  static PIXELTRACK_HD int count(const EventView& event) { return event.word_count(); }
};

struct DecodeWords : ForEachWord {
  static constexpr const char* kName = "decode_words";

  static PIXELTRACK_HD void run(const Atomics auto& atomics, const Batch& batch, const EventView& event, int i) {
    const Constants& constants = *batch.constants;
    const PixelArrays& pixels = event.pixels;
    const std::int32_t word = pixels.words[i];
    const int fed = fed_of_word(pixels, i);
    const CablingSlot* const slots = &constants.cabling[fed * kSlotsPerFed];
    const WordFields<std::int32_t> fields = word_fields(word);
    const CablingSlot slot =
        is_valid_address(fields.link, fields.roc) ? slots[slot_in_fed(fields.link, fields.roc)] : CablingSlot{};
    const bool layer0 = slot.module < kLayer0Modules;
    const RowColumn<std::int32_t> in_chip = pixel_in_chip(word, layer0);
    if (slot.state != ChipState::kActive || !is_inside_chip(in_chip)) {
      if (const auto fault = fault_of_dropped_word(word, slots)) count_fault(atomics, event, fed, *fault);
      pixels.address[i] = PixelPlace::kNowhere;
      pixels.parent[i] = kUnused;
      return;
    }
    const ChipPlace<std::int32_t> place = chip_place(slot);
    const RowColumn<std::int32_t> pixel = pixel_in_module(in_chip, place);
    const GainCodes codes = constants.gains[gain_index<std::int32_t>(slot.module, pixel.column, place.half)];
    pixels.address[i] = PixelPlace::make(slot.module, pixel.column, pixel.row);
    pixels.parent[i] = is_dead_or_noisy<std::int32_t>(codes.pedestal, constants.gain_scale) ? kUnused : i;
    pixels.charge[i] = calibrated_charge<std::int32_t>(fields.adc, codes.gain, codes.pedestal, layer0,
                                                       constants.gain_scale, constants.settings.calibration);
  }
};

struct IsAt {
  const PixelArrays& pixels;
  std::int32_t address;

  PIXELTRACK_HD bool operator()(int pixel) const { return pixels.address[pixel] == address; }
};

struct IndexPixels : ForEachWord {
  static constexpr const char* kName = "index_pixels";

  static PIXELTRACK_HD void run(const Atomics auto& atomics, const Batch& /*batch*/, const EventView& event, int i) {
    const PixelArrays& pixels = event.pixels;
    const std::int32_t address = pixels.address[i];
    if (address == PixelPlace::kNowhere) return;
    const int first = pixels.by_address.insert(atomics, address, i, IsAt{pixels, address});
    if (first == i) return;
    atomics.store(pixels.parent[first], kRepeated);
    atomics.store(pixels.parent[i], kRepeated);
  }
};

struct JoinPixels : ForEachWord {
  static constexpr const char* kName = "join_pixels";

  static PIXELTRACK_HD void run(const Atomics auto& atomics, const Batch& /*batch*/, const EventView& event, int i) {
    const PixelArrays& pixels = event.pixels;
    const std::int32_t state = atomics.load(pixels.parent[i]);
    if (state == kRepeated) count_fault(atomics, event, fed_of_word(pixels, i), FaultType::kRepeatedPixel);
    if (state < 0) return;
    // Rows and columns have values to spare, so a step off the module leads to no pixel.
    const std::int32_t beside = pixels.address[i] + PixelPlace::kNextColumn;
    join(atomics, pixels, i, pixels.address[i] + 1);
    // A pixel straight beside is joined to the two diagonal ones already, within its own column.
    if (join(atomics, pixels, i, beside)) return;
    join(atomics, pixels, i, beside - 1);
    join(atomics, pixels, i, beside + 1);
  }

  /// False if there is no usable pixel at `address`.
  static PIXELTRACK_HD bool join(const Atomics auto& atomics, const PixelArrays& pixels, int a, std::int32_t address) {
    const int b = pixels.by_address.find(address, IsAt{pixels, address});
    if (b == IndexSet::kMissing || atomics.load(pixels.parent[b]) < 0) return false;
    join_trees(atomics, pixels.parent, a, b, [&](int pixel) PIXELTRACK_LAMBDA { return pixels.address[pixel]; });
    return true;
  }
};

struct ChainPixels : ForEachWord {
  static constexpr const char* kName = "chain_pixels";

  static PIXELTRACK_HD void run(const Atomics auto& atomics, const Batch& /*batch*/, const EventView& event, int i) {
    const PixelArrays& pixels = event.pixels;
    if (atomics.load(pixels.parent[i]) >= 0) pixels.of_cluster.add(atomics, find_root(atomics, pixels.parent, i), i);
  }
};

struct KeepClusters : ForEachWord {
  static constexpr const char* kName = "keep_clusters";

  static PIXELTRACK_HD void run(const Atomics auto& atomics, const Batch& batch, const EventView& event, int i) {
    const PixelArrays& pixels = event.pixels;
    if (pixels.parent[i] != i) return;
    const int module = PixelPlace::module(pixels.address[i]);
    if (atomics.exchange(pixels.module_lit[module], 1) == 0) atomics.add(event.tally->modules, 1);
    std::uint64_t charge = 0;
    for (int p = pixels.of_cluster.begin(i); p != Chains::kEnd; p = pixels.of_cluster.next[p])
      charge += pixels.charge[p];
    pixels.hit[i] = -1;
    if (!has_enough_charge(charge, module, batch.constants->settings.clusters)) return;

    const int bucket = PixelPlace::bucket(pixels.address[i]);
    pixels.kept_roots.add(atomics, bucket, i);
    atomics.add(pixels.bucket_start[bucket], 1);
    const int kept = atomics.add(event.tally->hits, 1);
    if (kept < event.hits.root.size) event.hits.root[kept] = i;
  }
};

/// Runs after `MakeHits`.
struct ListPixels {
  static constexpr const char* kName = "list_pixels";
  static constexpr Items kItems = Items::kListedPixels;
  static PIXELTRACK_HD int count(const EventView& event) { return event.pixels.output.size; }

  static PIXELTRACK_HD void run(const Atomics auto& atomics, const Batch& /*batch*/, const EventView& event, int i) {
    const PixelArrays& pixels = event.pixels;
    const std::int32_t address = pixels.address[i];
    pixels.output[i] = atomics.load(pixels.parent[i]) < 0
                           ? Pixel{}
                           : Pixel{static_cast<std::uint16_t>(PixelPlace::module(address)),
                                   static_cast<std::uint16_t>(PixelPlace::column(address)),
                                   static_cast<std::uint8_t>(PixelPlace::row(address)),
                                   static_cast<std::uint8_t>(word_fields(pixels.words[i]).adc),
                                   pixels.charge[i],
                                   pixels.hit[find_root(atomics, pixels.parent, i)]};
  }
};

}  // namespace pixeltrack::kernels
