// From pixels to raw data: the reverse of the first step of the reconstruction.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "data/simulation_settings.h"
#include "engine/conditions/conditions.h"
#include "pixeltrack/raw_file.h"

namespace pixeltrack::sim {

/// A pixel that fired. Row and column are the module's.
struct Digi {
  int module = 0;
  int row = 0;
  int column = 0;
  int adc = 0;

  bool operator==(const Digi&) const = default;
};

struct FedWord {
  std::uint32_t fed = 0;
  std::uint32_t word = 0;
};

/// Packs a payload word. `pixel` fills bits 8 to 20. A `roc` of 25 or more makes an error word or a filler.
constexpr std::uint32_t payload_word(std::uint32_t link, std::uint32_t roc, std::uint32_t pixel, std::uint32_t adc) {
  return link << 26 | roc << 21 | pixel << 8 | adc;
}

/// Frames a FED's words: one header, the payload padded to whole 64-bit words, and one trailer.
std::vector<std::byte> make_fragment(std::uint32_t fed, std::span<const std::uint32_t> payload,
                                     std::uint32_t trigger = 1);

class RawEncoder {
 public:
  explicit RawEncoder(const Conditions& conditions, WordOrder order = WordOrder::kModules);

  /// The state of the pixel's chip. A chip whose FED is not in the conditions' list counts as unconnected. Throws
  /// `Error` for a pixel outside the detector.
  ChipState chip_state(const Digi& digi) const { return chip_of(digi).state; }

  /// Masked chips are encoded like active ones. Throws `Error` for an unconnected chip or a field out of range.
  FedWord encode(const Digi& digi) const;

  /// One fragment for each FED of the conditions, with its words in the order given, unless they go by chip.
  RawEvent make_event(std::span<const Digi> digis, std::uint32_t trigger = 1) const;

 private:
  struct Chip {
    ChipState state = ChipState::kUnconnected;
    std::uint32_t fed = 0;
    int link = 0;
    int roc = 0;
    int first_column = 0;
  };

  const Chip& chip_of(const Digi& digi) const;

  WordOrder order_;
  std::vector<std::uint32_t> feds_;
  std::vector<Chip> chips_;  ///< by module, then by place in the module
};

}  // namespace pixeltrack::sim
