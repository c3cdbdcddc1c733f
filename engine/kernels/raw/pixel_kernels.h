// From words, which may come in any order, to pixels that are grouped by module and cut into tiles.
//
// This is a counting sort. A tile is a run of whole modules with about `kTilePixels` pixels, which one team clusters.
#pragma once

#include <array>

#include "engine/kernels/kinds.h"
#include "engine/kernels/raw/records.h"
#include "engine/kernels/sort.h"
#include "engine/model/results.h"
#include "engine/phase1/calibration.h"
#include "engine/phase1/fragment.h"

namespace pixeltrack::kernels {

/// Module, column and row in one word, which sorts as hits do. Rows and columns have values to spare, so a step off
/// the module leads to no pixel.
struct PixelPlace {
  static constexpr std::int32_t kNowhere = -1;
  static constexpr std::int32_t kNextColumn = 1 << 8;

  static PIXELTRACK_HD std::int32_t make(int module, int column, int row) { return module << 17 | column << 8 | row; }
  static PIXELTRACK_HD int module(std::int32_t address) { return address >> 17; }
  static PIXELTRACK_HD int column(std::int32_t address) { return bits<16, 8>(address); }
  static PIXELTRACK_HD int row(std::int32_t address) { return bits<7, 0>(address); }
};

PIXELTRACK_HD void count_fault(const Atomics auto& atomics, const EventView& event, int fed, FaultType type) {
  atomics.add(event.pixels.faults[fed * kFaultTypes + static_cast<int>(type)], 1);
}

/// Also gives each pixel a rank within its module. A team counts its own pixels first, so that it needs only one atomic
/// in device memory for each module that it meets.
struct DecodeWords : ForEachWord {
  static constexpr const char* kName = "decode_words";
  static constexpr int kChunk = 2048;

  struct Shared {
    struct alignas(4) Rank {
      std::int16_t module;  ///< negative for a word that is no pixel
      std::int16_t in_chunk;
    };
    /// How many of the chunk's pixels the module has, and later the rank of the first of those.
    std::array<std::int32_t, kModules> of_module;
    std::array<Rank, kChunk> of_word;
  };

  static PIXELTRACK_HD void run_chunk(const Team auto& team, const Batch& batch, const EventView& event, int first,
                                      int count) {
    Shared& shared = team.template shared<Shared>();
    const PixelArrays pixels = event.pixels;
    const Decoder decoder(*batch.constants);
    const int first_fed = fed_of_word(pixels, first, 0, kMaxFeds - 1);
    const int last_fed = fed_of_word(pixels, first + count - 1, first_fed, kMaxFeds - 1);
    team.for_each(kModules, [&](int module) PIXELTRACK_LAMBDA { shared.of_module[module] = 0; });
    team.for_each(count, [&](int i) PIXELTRACK_LAMBDA {
      const int fed = fed_of_word(pixels, first + i, first_fed, last_fed);
      const DecodedPixel pixel = decoder.decode(team.atomics, event, pixels.words[first + i], fed);
      pixels.decoded.put(first + i, pixel);
      const int module = PixelPlace::module(pixel.address);
      const int rank = module < 0 ? 0 : team.atomics.add(shared.of_module[module], 1);
      shared.of_word[i] = {static_cast<std::int16_t>(module), static_cast<std::int16_t>(rank)};
    });
    team.for_each(kModules, [&](int module) PIXELTRACK_LAMBDA {
      std::int32_t& own = shared.of_module[module];
      if (own > 0) own = team.atomics.add(pixels.module_start[module], own);
    });
    team.for_each(count, [&](int i) PIXELTRACK_LAMBDA {
      const Shared::Rank rank = shared.of_word[i];
      if (rank.module >= 0) pixels.rank_in_module[first + i] = shared.of_module[rank.module] + rank.in_chunk;
    });
  }

  /// The word's FED index, which is known to be from `lowest` to `highest`.
  static PIXELTRACK_HD int fed_of_word(const PixelArrays& pixels, int word, int lowest, int highest) {
    return bisect(lowest, highest, [&](int fed) PIXELTRACK_LAMBDA { return pixels.fed_start[fed + 1] <= word; });
  }

  /// Holds copies of the constants, which the compiler would otherwise load again after every store.
  class Decoder {
   public:
    PIXELTRACK_HD explicit Decoder(const Constants& constants)
        : cabling_(constants.readout->cabling),
          gains_(constants.readout->gains),
          gain_scale_(constants.readout->gain_scale),
          calibration_(constants.settings.calibration) {}

    PIXELTRACK_HD DecodedPixel decode(const Atomics auto& atomics, const EventView& event, std::int32_t word,
                                      int fed) const {
      const CablingSlot* const slots = &cabling_[fed * kSlotsPerFed];
      const WordFields<std::int32_t> fields = word_fields(word);
      const CablingSlot slot =
          is_valid_address(fields.link, fields.roc) ? slots[slot_in_fed(fields.link, fields.roc)] : CablingSlot{};
      const bool layer0 = slot.module < kLayer0Modules;
      const RowColumn<std::int32_t> in_chip = pixel_in_chip(word, layer0);
      if (slot.state != ChipState::kActive || !is_inside_chip(in_chip)) {
        if (const auto fault = fault_of_dropped_word(word, slots)) count_fault(atomics, event, fed, *fault);
        return {PixelPlace::kNowhere, 0, 0, 0};
      }
      const ChipPlace<std::int32_t> place = chip_place(slot);
      const RowColumn<std::int32_t> pixel = pixel_in_module(in_chip, place);
      const GainCodes codes = gains_[gain_index<std::int32_t>(slot.module, pixel.column, place.half)];
      const std::int32_t charge =
          calibrated_charge<std::int32_t>(fields.adc, codes.gain, codes.pedestal, layer0, gain_scale_, calibration_);
      const bool usable = !is_dead_or_noisy<std::int32_t>(codes.pedestal, gain_scale_);
      return {PixelPlace::make(slot.module, pixel.column, pixel.row), static_cast<std::uint16_t>(usable ? charge : 0),
              static_cast<std::uint8_t>(fields.adc), static_cast<std::uint8_t>(fed)};
    }

   private:
    Span<CablingSlot> cabling_;
    Span<GainCodes> gains_;
    GainScale gain_scale_;
    CalibrationSettings calibration_;
  };
};

/// Tile t has the modules whose first pixel lies from t to t + 1 times `kTilePixels`. A long module leaves the tiles
/// after it empty.
struct PlanTiles : ForEachEvent {
  static constexpr const char* kName = "plan_tiles";

  static PIXELTRACK_HD void run_team(const Team auto& team, const Batch& /*batch*/, const EventView& event) {
    const Span<std::int32_t> module_start = event.pixels.module_start;
    const Span<std::int32_t> tile_start = event.pixels.tile_start;
    team.scan(module_start.data, kModules + 1);
    team.for_each(tile_start.size, [&](int tile) PIXELTRACK_LAMBDA {
      const auto is_earlier = [&](int module) PIXELTRACK_LAMBDA { return module_start[module] < tile * kTilePixels; };
      tile_start[tile] = module_start[bisect(0, kModules, is_earlier)];
    });
  }
};

struct GroupPixels : ForEachWord {
  static constexpr const char* kName = "group_pixels";
  static constexpr int kChunk = 1024;

  static PIXELTRACK_HD void run_chunk(const Team auto& team, const Batch& /*batch*/, const EventView& event, int first,
                                      int count) {
    const PixelArrays pixels = event.pixels;
    team.for_each(count, [&](int i) PIXELTRACK_LAMBDA {
      const DecodedPixel pixel = pixels.decoded[first + i];
      if (pixel.address == PixelPlace::kNowhere) return;
      const int module = PixelPlace::module(pixel.address);
      pixels.grouped.put(pixels.module_start[module] + pixels.rank_in_module[first + i], pixel);
    });
  }
};

}  // namespace pixeltrack::kernels
