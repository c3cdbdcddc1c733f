#include "engine/runtime/charge_watch.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <utility>
#include <vector>

#include "engine/phase1/addresses.h"
#include "engine/phase1/calibration.h"
#include "engine/runtime/payloads.h"
#include "engine/runtime/readout_tables.h"

namespace pixeltrack {

struct ChipGains {
  struct Chip {
    GainCodes codes = {};
    bool in_layer0 = false;
    bool gives_pixels = false;
  };

  FedSet feds;
  GainScale scale;
  std::vector<Chip> of_slot;
};

namespace {

/// No readout chip reports a pixel with fewer electrons; their thresholds are at 1500 or more.
constexpr std::int32_t kFaintCharge = 500;
/// Every event pays for the first sample. The second is taken only if the first leaves doubt.
constexpr std::int64_t kFirstSampleWords = 32;
constexpr std::int64_t kSecondSampleWords = 4096;
/// A few slow particles can saturate most pixels of a smaller event.
constexpr int kFewestPixels = 8;

/// The columns of a chip differ by a few percent, which is nothing beside the factor of 47 between CMS's two units.
ChipGains::Chip first_living_column(const Conditions& conditions, const CablingSlot& slot) {
  if (slot.state != ChipState::kActive) return {};
  const ChipPlace<std::int32_t> place = chip_place(slot);
  for (int column = 0; column < kChipColumns; ++column) {
    const int in_module = pixel_in_module<std::int32_t>({0, column}, place).column;
    const GainCodes codes = conditions.readout->gains[gain_index<std::int32_t>(slot.module, in_module, place.half)];
    if (!is_dead_or_noisy<std::int32_t>(codes.pedestal, conditions.readout->gain_scale)) {
      return {codes, slot.module < kLayer0Modules, true};
    }
  }
  return {};
}

/// Gives `take` the charges of about `sample_words` of the words, evenly spread, or of all if there are no more.
template <class Take>
void sample_charges(const Payloads& payloads, std::int64_t sample_words, const ChipGains& gains,
                    const CalibrationSettings& calibration, Take take) {
  const auto stride = static_cast<std::size_t>(std::max<std::int64_t>(payloads.words / sample_words, 1));
  std::size_t next = 0;
  for (int fed = 0; fed < kMaxFeds; ++fed) {
    const Payload& payload = payloads.of_fed[fed];
    for (; next < payload.words; next += stride) {
      std::int32_t word = 0;
      std::memcpy(&word, payload.bytes + next * sizeof(word), sizeof(word));
      const WordFields<std::int32_t> fields = word_fields(word);
      if (!is_valid_address(fields.link, fields.roc)) continue;
      const ChipGains::Chip& chip = gains.of_slot[cabling_slot(kFirstFed + fed, fields.link, fields.roc)];
      if (!chip.gives_pixels) continue;
      take(calibrated_charge<std::int32_t>(fields.adc, chip.codes.gain, chip.codes.pedestal, chip.in_layer0,
                                           gains.scale, calibration));
    }
    next -= payload.words;
  }
}

struct ChargeTally {
  int pixels = 0;
  int saturated = 0;
  int faint = 0;

  int suspect() const { return std::max(saturated, faint); }
};

}  // namespace

std::shared_ptr<const ChipGains> make_chip_gains(const Conditions& conditions) {
  const auto gains = std::make_shared<ChipGains>(
      ChipGains{make_fed_set(conditions.readout->feds), conditions.readout->gain_scale, {}});
  gains->of_slot.resize(kPaddedCablingSlots);
  std::transform(conditions.readout->cabling.begin(), conditions.readout->cabling.end(), gains->of_slot.begin(),
                 [&](const CablingSlot& slot) { return first_living_column(conditions, slot); });
  return gains;
}

ChargeWatch::ChargeWatch(std::shared_ptr<const ChipGains> gains, const ReconstructionSettings& settings)
    : gains_(std::move(gains)),
      calibration_(settings.calibration),
      // A preset with a much lower threshold does not count in electrons, and loses no hits to small charges.
      faint_charge_(std::min(kFaintCharge, settings.clusters.threshold / 4)) {}

std::optional<std::string> ChargeWatch::check(std::span<const Fragment> fragments, Clock::time_point now) const {
  Clock::time_point quiet_until = quiet_until_;
  if (now < quiet_until) return std::nullopt;
  FaultCounts faults = {};
  const Payloads payloads = find_payloads(fragments, gains_->feds, false, faults);
  const auto tally = [&](std::int64_t sample_words) {
    ChargeTally counted;
    sample_charges(payloads, sample_words, *gains_, calibration_, [&](std::int32_t charge) {
      ++counted.pixels;
      counted.saturated += charge >= calibration_.max_charge ? 1 : 0;
      counted.faint += charge < faint_charge_ ? 1 : 0;
    });
    return counted;
  };
  if (const ChargeTally first = tally(kFirstSampleWords); 4 * first.suspect() < first.pixels) return std::nullopt;
  const ChargeTally second = tally(kSecondSampleWords);
  if (second.pixels < kFewestPixels || 2 * second.suspect() <= second.pixels) return std::nullopt;
  if (!quiet_until_.compare_exchange_strong(quiet_until, now + std::chrono::minutes(1))) return std::nullopt;

  const std::string symptom = second.saturated >= second.faint
                                  ? fmt::format("saturate at {} electrons", calibration_.max_charge)
                                  : fmt::format("have under {} electrons, so hits are lost", faint_charge_);
  return fmt::format(
      "about {:.0f} % of the pixels {}. The calibration factors ({} in layer 0, else {}) may not be those of gain.bin: "
      "state the right ones in calibration.toml beside it",
      100. * second.suspect() / second.pixels, symptom, calibration_.layer0.factor, calibration_.others.factor);
}

}  // namespace pixeltrack
