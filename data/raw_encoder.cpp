#include "data/raw_encoder.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <string_view>

#include "engine/phase1/addresses.h"

namespace pixeltrack::sim {
namespace {

int chip_index(int module, int half, int column) {
  return module * kChipsPerModule + half * kChipsPerModule / 2 + column / kChipColumns;
}

[[noreturn]] void reject(const Digi& digi, std::string_view cause) {
  throw Error(fmt::format("cannot encode module {}, row {}, column {}, ADC {}: {}.", digi.module, digi.row, digi.column,
                          digi.adc, cause));
}

}  // namespace

std::vector<std::byte> make_fragment(std::uint32_t fed, std::span<const std::uint32_t> payload, std::uint32_t trigger) {
  constexpr std::uint32_t kHeaderMarker = 0x5U << 28;
  constexpr std::uint32_t kTrailerMarker = 0xAU << 28;
  // The lower half of each 64-bit word comes first.
  std::vector<std::uint32_t> halves = {(fed & 0xFFF) << 8, kHeaderMarker | (trigger & 0xFFFFFF)};
  for (const std::uint32_t word : payload) halves.push_back(word);
  if (halves.size() % 2 != 0) halves.push_back(0);
  const auto length = static_cast<std::uint32_t>(halves.size() / 2 + 1);
  halves.push_back(0);
  halves.push_back(kTrailerMarker | length);
  const auto bytes = std::as_bytes(std::span(halves));
  return {bytes.begin(), bytes.end()};
}

RawEncoder::RawEncoder(const Conditions& conditions, WordOrder order)
    : order_(order), feds_(conditions.readout->feds), chips_(kModules * kChipsPerModule) {
  for (const std::uint32_t fed : feds_) {
    for (int link = 1; link <= kLinksPerFed; ++link) {
      for (int roc = 1; roc <= kRocsPerLink; ++roc) {
        const int index = cabling_slot(fed, link, roc);
        if (index >= kCablingSlots || conditions.readout->cabling[index].state == ChipState::kUnconnected) continue;
        const CablingSlot& slot = conditions.readout->cabling[index];
        const auto place = chip_place(slot);
        chips_[chip_index(slot.module, place.half, place.first_column)] = {slot.state, fed, link, roc,
                                                                           place.first_column};
      }
    }
  }
}

const RawEncoder::Chip& RawEncoder::chip_of(const Digi& digi) const {
  const auto within = [](int value, int count) { return value >= 0 && value < count; };
  if (!within(digi.module, kModules) || !within(digi.row, kModuleRows) || !within(digi.column, kModuleColumns)) {
    reject(digi, "there is no such pixel");
  }
  return chips_[chip_index(digi.module, digi.row / kChipRows, digi.column)];
}

FedWord RawEncoder::encode(const Digi& digi) const {
  const Chip& chip = chip_of(digi);
  if (chip.state == ChipState::kUnconnected) reject(digi, "its chip is not cabled to a FED that is unpacked");
  if (digi.adc < 0 || digi.adc > UINT8_MAX) reject(digi, "the ADC must be from 0 to 255");
  const int row = digi.row < kChipRows ? digi.row : kModuleRows - 1 - digi.row;
  const int column = std::abs(digi.column - chip.first_column);
  const int pixel =
      digi.module < kLayer0Modules ? column << 7 | row : (column / 2) << 8 | (2 * (kChipRows - row) + column % 2);
  return {chip.fed, payload_word(chip.link, chip.roc, pixel, digi.adc)};
}

RawEvent RawEncoder::make_event(std::span<const Digi> digis, std::uint32_t trigger) const {
  std::array<std::vector<std::uint32_t>, kMaxFeds> payloads;
  for (const Digi& digi : digis) {
    const FedWord encoded = encode(digi);
    payloads[encoded.fed - kFirstFed].push_back(encoded.word);
  }
  if (order_ == WordOrder::kChips) {
    // A word's bits are its link, its chip and its double column, from the top down.
    for (std::vector<std::uint32_t>& payload : payloads) std::ranges::sort(payload);
  }
  RawEvent event;
  for (const std::uint32_t fed : feds_) event.add(fed, make_fragment(fed, payloads[fed - kFirstFed], trigger));
  return event;
}

}  // namespace pixeltrack::sim
