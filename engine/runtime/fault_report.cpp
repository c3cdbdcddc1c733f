#include "engine/runtime/fault_report.h"

#include <emmintrin.h>

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "engine/phase1/cms_errors.h"
#include "engine/phase1/fragment.h"
#include "engine/runtime/readout_tables.h"

namespace pixeltrack {
namespace {

using CountsOfFed = FaultCounts::value_type;

constexpr std::array kFaultsOfWords = {FaultType::kErrorWord, FaultType::kBadAddress, FaultType::kUnconnectedChip,
                                       FaultType::kPixelOutsideChip};

std::uint32_t& count_of(CountsOfFed& counts, FaultType type) {
  return counts[static_cast<int>(type)];
}

std::int32_t word_at(const Payload& payload, std::size_t index) {
  std::int32_t word = 0;
  std::memcpy(&word, payload.bytes + index * sizeof(word), sizeof(word));
  return word;
}

// The states that bits 11-8 of an error word of type 30 can report.
constexpr std::int32_t kStateOverflow = 1;
constexpr std::int32_t kStateWrongChipCount = 8;

std::uint32_t cms_type_of(FaultType fault, std::int32_t word) {
  if (fault == FaultType::kPixelOutsideChip) return cms_error::kOutsideChip;
  if (fault != FaultType::kErrorWord) return cms_error::kUnknownChip;
  const std::uint32_t type = word_fields(word).roc;
  return type == cms_error::kModuleTrailer && bits<11, 8>(word) == kStateOverflow ? cms_error::kOverflow : type;
}

/// True if the word before `index`, padding aside, has the same link and ROC field as `word`.
bool continues_run(const Payload& payload, std::size_t index, std::int32_t word) {
  while (index > 0) {
    if (const std::int32_t before = word_at(payload, --index); before != 0)
      return bits<31, 21>(before) == bits<31, 21>(word);
  }
  return false;
}

/// CMSSW looks at the link and ROC fields only where they change, so a run of words that share them gives one error.
bool counts_in_cmssw(const Payload& payload, std::size_t index, std::int32_t word, std::uint32_t type,
                     const ChipSlot* slots) {
  if (type == cms_error::kOutsideChip) return true;
  if (continues_run(payload, index, word)) return false;
  const std::int32_t link = word_fields(word).link;
  switch (type) {
    case cms_error::kDisabledLink:
      return is_valid_address(link, 1) && slots[slot_in_fed(link, 1)].state != ChipState::kUnconnected;
    case cms_error::kTimeout:
      return bits<20, 20>(word) != 0;  // A timeout comes as two words, and the second lacks this bit.
    case cms_error::kModuleTrailer:
      return bits<11, 8>(word) == kStateWrongChipCount;
    default:
      return true;
  }
}

/// Counts the errors of one FED after another. Its cost follows the errors, and not the size of its table.
class ErrorTable {
 public:
  void add(std::uint32_t link, std::uint32_t type, std::uint32_t count) {
    if (count == 0) return;
    const std::uint32_t cell = link * kTypes + type - cms_error::kDisabledLink;
    if (counts_[cell] == 0) used_[used_count_++] = cell;
    counts_[cell] += count;
  }

  /// Appends the errors in order of link and type, and forgets them.
  void move_to(std::uint32_t fed, std::vector<FedError>& errors) {
    const std::span used(used_.data(), std::exchange(used_count_, 0));
    std::ranges::sort(used);
    for (const std::uint32_t cell : used)
      errors.push_back({fed, cell / kTypes, cell % kTypes + cms_error::kDisabledLink, std::exchange(counts_[cell], 0)});
  }

 private:
  static constexpr std::uint32_t kTypes = cms_error::kOverflow - cms_error::kDisabledLink + 1;
  static constexpr std::uint32_t kCells = kTypes << 6;  // a word's link has 6 bits

  std::array<std::uint32_t, kCells> counts_ = {};
  std::array<std::uint16_t, kCells> used_;
  std::size_t used_count_ = 0;
};

/// Moves `end` back over words whose ROC field is too low for an error word. It may stop short near the payload's
/// start.
std::size_t back_to_error_word(const Payload& payload, std::size_t end) {
  constexpr std::size_t kWords = 16;
  for (; end >= kWords; end -= kWords) {
    const auto rocs = [&](std::size_t quarter) {
      const auto* const words = reinterpret_cast<const __m128i*>(payload.bytes + (end - kWords) * sizeof(std::int32_t));
      return _mm_and_si128(_mm_srli_epi32(_mm_loadu_si128(words + quarter), 21), _mm_set1_epi32(31));
    };
    const __m128i all = _mm_packs_epi16(_mm_packs_epi32(rocs(0), rocs(1)), _mm_packs_epi32(rocs(2), rocs(3)));
    const unsigned found = _mm_movemask_epi8(_mm_cmpgt_epi8(all, _mm_set1_epi8(kFirstErrorRoc - 1)));
    if (found != 0) return end - kWords + std::bit_width(found);
  }
  return end;
}

/// Adds a FED's faulty words to `errors`, and takes those that CMSSW would not count out of `counts`.
///
/// Real data has words for disabled links in every event, so this is made quick for FEDs whose only faults are error
/// words. It starts from the end, where CMSSW's packer writes them, and stops once it has met all that were counted.
void read_faulty_words(const Payload& payload, const ChipSlot* slots, bool as_cmssw, CountsOfFed& counts,
                       ErrorTable& errors) {
  CountsOfFed unmet = counts;
  std::uint32_t all_unmet = 0;
  for (const FaultType type : kFaultsOfWords) all_unmet += count_of(unmet, type);
  for (std::size_t end = payload.words; end > 0 && all_unmet > 0;) {
    if (all_unmet == count_of(unmet, FaultType::kErrorWord)) end = back_to_error_word(payload, end);
    if (end == 0) break;
    const std::int32_t word = word_at(payload, --end);
    const std::optional<FaultType> fault = fault_of_dropped_word(word, slots);
    if (!fault || count_of(unmet, *fault) == 0) continue;
    --count_of(unmet, *fault);
    --all_unmet;
    const std::uint32_t type = cms_type_of(*fault, word);
    if (as_cmssw && !counts_in_cmssw(payload, end, word, type, slots)) {
      --count_of(counts, *fault);
    } else {
      errors.add(word_fields(word).link, type, 1);
    }
  }
}

}  // namespace

std::vector<ChipSlot> make_chip_slots(const Readout& readout) {
  std::vector<ChipSlot> slots(kPaddedCablingSlots);
  std::ranges::transform(readout.cabling, slots.begin(), [](const CablingSlot& slot) {
    return ChipSlot{slot.module, slot.state};
  });
  return slots;
}

void report_faults(const FaultCounts& counted, const Payloads& payloads, std::span<const ChipSlot> slots, bool as_cmssw,
                   Result& result) {
  ErrorTable errors;
  for (std::uint32_t index = 0; index < kMaxFeds; ++index) {
    const std::uint32_t fed = kFirstFed + index;
    if (payloads.silent[index]) result.silent_feds.push_back(fed);
    std::uint32_t any = 0;
    for (const std::uint32_t count : counted[index]) any |= count;
    if (any == 0) continue;

    CountsOfFed counts = counted[index];
    read_faulty_words(payloads.of_fed[index], &slots[index * kSlotsPerFed], as_cmssw, counts, errors);
    errors.add(0, cms_error::kWrongFedId, count_of(counts, FaultType::kWrongFedId));
    errors.add(0, cms_error::kNoTrailer, payloads.without_trailer[index] ? 1 : 0);
    errors.add(0, cms_error::kWrongLength, count_of(counts, FaultType::kWrongLength));
    errors.add(0, cms_error::kCrc, count_of(counts, FaultType::kCrcError));
    errors.move_to(fed, result.fed_errors);
    for (int type = 0; type < kFaultTypes; ++type) {
      if (counts[type] == 0) continue;
      result.faults.push_back({fed, static_cast<FaultType>(type), counts[type]});
      result.counts.errors += counts[type];
    }
  }
}

}  // namespace pixeltrack
