// Step 1 of docs/method.md, with the errors of docs/monitoring.md: from fragments to faults, one word after another.
#include <algorithm>
#include <cstring>
#include <optional>

#include "tests/reference/reference.h"

namespace pixeltrack::reference {
namespace {

class FedReader {
 public:
  FedReader(std::uint32_t fed, const Readout& readout, const ReconstructionSettings& settings, Unpacked& out)
      : fed_(fed), readout_(readout), settings_(settings), out_(out) {}

  void read(std::span<const std::byte> bytes, bool is_repeated) {
    if (bytes.size() % 8 != 0 || bytes.size() < 16) return note(FaultType::kMalformedFragment);
    std::vector<std::uint64_t> rest(bytes.size() / 8);
    std::memcpy(rest.data(), bytes.data(), bytes.size());
    const std::size_t length = rest.size();
    const bool as_cmssw = settings_.cmssw_unpacking;
    if (as_cmssw && (rest.back() & 4) != 0) return note(FaultType::kCrcError, 0, 39);

    const std::optional<Chain> headers = take_chain(rest, 0x5);
    std::ranges::reverse(rest);
    const std::optional<Chain> trailers = take_chain(rest, 0xA);
    std::ranges::reverse(rest);
    if (!headers || !trailers || (!as_cmssw && (headers->is_broken || trailers->is_broken)))
      return note(FaultType::kMalformedFragment);
    if (!as_cmssw && std::ranges::any_of(trailers->words, [](std::uint64_t word) { return (word & 4) != 0; }))
      return note(FaultType::kCrcError, 0, 39);
    if (is_repeated) return note(FaultType::kRepeatedFragment);

    if (trailers->is_broken) note(FaultType::kMalformedFragment, 0, 33);
    for (std::size_t i = 0; i < (as_cmssw ? headers->words.size() : 1); ++i) {
      if ((headers->words[i] >> 8 & 0xFFF) != fed_) note(FaultType::kWrongFedId, 0, 32);
    }
    for (std::size_t i = 0; i < (as_cmssw ? trailers->words.size() : 1); ++i) {
      if ((trailers->words[i] >> 32 & 0xFFFFFF) != length) note(FaultType::kWrongLength, 0, 34);
    }
    for (const std::uint64_t pair : rest) {
      read_word(static_cast<std::uint32_t>(pair));
      read_word(pair >> 32);
    }
  }

  void report() const {
    for (const auto& [type, count] : faults_) out_.faults.push_back({fed_, type, count});
    for (const auto& [of, count] : errors_) out_.errors.push_back({fed_, of.first, of.second, count});
  }

 private:
  struct Chain {
    std::vector<std::uint64_t> words;
    bool is_broken = false;  ///< it has ended at a word without the marker
  };

  /// Takes headers or trailers off the front. Gives nothing if the words run out first.
  static std::optional<Chain> take_chain(std::vector<std::uint64_t>& rest, std::uint64_t marker) {
    Chain chain;
    while (!rest.empty()) {
      const std::uint64_t word = rest.front();
      rest.erase(rest.begin());
      chain.is_broken = word >> 60 != marker;
      if (!chain.is_broken) chain.words.push_back(word);
      if (chain.is_broken || (word & 8) == 0) return chain;
    }
    return std::nullopt;
  }

  CablingSlot chip_at(std::uint32_t link, std::uint32_t roc) const {
    if (link < 1 || link > 48 || roc < 1 || roc > 8) return {};
    const std::size_t slot = (fed_ - 1200) * 384 + (link - 1) * 8 + roc;
    return slot < readout_.cabling.size() ? readout_.cabling[slot] : CablingSlot();
  }

  void read_word(std::uint32_t word) {
    const std::uint32_t link = word >> 26;
    const std::uint32_t roc = word >> 21 & 31;
    const CablingSlot chip = chip_at(link, roc);
    const bool is_connected = chip.state != ChipState::kUnconnected;
    if (is_connected && std::ranges::count(settings_.masked_modules, chip.module) > 0) return;
    ++out_.words;
    if (word == 0) return;
    const bool is_new = std::exchange(last_address_, word >> 21) != word >> 21;
    if (is_connected) return read_pixel(word, link, chip);
    if (roc == 26 || roc == 27 || (settings_.cmssw_unpacking && !is_new)) return;
    if (roc >= 25) return read_error_word(word, link, roc);
    const bool is_in_range = link >= 1 && link <= 48 && roc >= 1 && roc <= 8;
    note(is_in_range ? FaultType::kUnconnectedChip : FaultType::kBadAddress, link, 36);
  }

  void read_pixel(std::uint32_t word, std::uint32_t link, const CablingSlot& chip) {
    const bool is_inside = chip.module < 96
                               ? (word >> 8 & 127) < 80 && (word >> 15 & 63) < 52
                               : (word >> 8 & 255) >= 2 && (word >> 8 & 255) < 162 && (word >> 16 & 31) < 26;
    if (!is_inside) return note(FaultType::kPixelOutsideChip, link, 37);
    if (chip.state == ChipState::kActive) ++out_.pixels_of_module[chip.module];
  }

  void read_error_word(std::uint32_t word, std::uint32_t link, std::uint32_t type) {
    const std::uint32_t state = word >> 8 & 15;
    if (settings_.cmssw_unpacking) {
      if (type == 25 && chip_at(link, 1).state == ChipState::kUnconnected) return;
      if (type == 29 && (word >> 20 & 1) == 0) return;
      if (type == 30 && state != 1 && state != 8) return;
    }
    note(FaultType::kErrorWord, link, type == 30 && state == 1 ? 40 : type);
  }

  void note(FaultType type, std::uint32_t link = 0, std::uint32_t cms_type = 0) {
    ++faults_[type];
    if (cms_type != 0) ++errors_[{link, cms_type}];
  }

  std::uint32_t fed_;
  const Readout& readout_;
  const ReconstructionSettings& settings_;
  Unpacked& out_;
  std::uint32_t last_address_ = UINT32_MAX;
  std::map<FaultType, std::uint32_t> faults_;
  std::map<std::pair<std::uint32_t, std::uint32_t>, std::uint32_t> errors_;
};

}  // namespace

Unpacked unpack(std::span<const Fragment> fragments, const Readout& readout, const ReconstructionSettings& settings) {
  Unpacked unpacked;
  std::vector<std::uint32_t> feds = readout.feds;
  std::ranges::sort(feds);
  for (const std::uint32_t fed : feds) {
    std::vector<std::span<const std::byte>> sent;
    for (const Fragment& fragment : fragments) {
      if (fragment.fed == fed && !fragment.bytes.empty()) sent.push_back(fragment.bytes);
    }
    if (sent.empty()) unpacked.silent_feds.push_back(fed);
    FedReader reader(fed, readout, settings, unpacked);
    for (const std::span<const std::byte> bytes : sent) reader.read(bytes, sent.size() > 1);
    reader.report();
  }
  return unpacked;
}

}  // namespace pixeltrack::reference
