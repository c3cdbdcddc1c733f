// The frame of a FED fragment, and the words in it that are not pixels.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "engine/phase1/addresses.h"
#include "pixeltrack/result.h"

namespace pixeltrack {

/// What the headers and trailers say.
struct Frame {
  bool malformed = true;
  bool crc_error = false;
  bool lacks_trailer = false;  ///< a word that should be a trailer has no such marker, and is passed over
  std::uint32_t wrong_fed_ids = 0;
  std::uint32_t wrong_lengths = 0;
  std::size_t payload_offset = 0;  ///< bytes
  std::size_t payload_words = 0;   ///< of 32 bits
  std::uint32_t bunch_crossing = 0;
  bool has_header = true;  ///< if not, `bunch_crossing` means nothing
};

/// A header or a trailer.
class FrameWord {
 public:
  static constexpr std::size_t kBytes = 8;

  PIXELTRACK_HD FrameWord(const std::byte* fragment, std::size_t index) {
    __builtin_memcpy(&word_, fragment + index * kBytes, kBytes);
  }

  PIXELTRACK_HD bool is_header() const { return word_ >> 60 == 0x5; }
  PIXELTRACK_HD bool is_trailer() const { return word_ >> 60 == 0xA; }
  PIXELTRACK_HD bool chain_goes_on() const { return (word_ & 8) != 0; }
  PIXELTRACK_HD bool crc_error() const { return (word_ & 4) != 0; }
  PIXELTRACK_HD std::uint32_t fed() const { return (word_ >> 8) & 0xFFF; }
  PIXELTRACK_HD std::uint32_t bunch_crossing() const { return (word_ >> 20) & 0xFFF; }
  PIXELTRACK_HD std::size_t length() const { return (word_ >> 32) & 0xFFFFFF; }

 private:
  std::uint64_t word_ = 0;
};

PIXELTRACK_HD Frame read_frame(std::uint32_t fed, const std::byte* bytes, std::size_t size) {
  const std::size_t length = size / FrameWord::kBytes;
  if (size % FrameWord::kBytes != 0 || length < 2) return {};

  std::size_t begin = 0;
  for (bool more = true; more; ++begin) {
    if (begin == length || !FrameWord(bytes, begin).is_header()) return {};
    more = FrameWord(bytes, begin).chain_goes_on();
  }
  std::size_t end = length;
  bool crc_error = false;
  for (bool more = true; more; --end) {
    const FrameWord trailer(bytes, end - 1);
    if (end == begin || !trailer.is_trailer()) return {};
    more = trailer.chain_goes_on();
    crc_error = crc_error || trailer.crc_error();
  }
  return {.malformed = false,
          .crc_error = crc_error,
          .wrong_fed_ids = FrameWord(bytes, 0).fed() != fed ? 1U : 0U,
          .wrong_lengths = FrameWord(bytes, length - 1).length() != length ? 1U : 0U,
          .payload_offset = begin * FrameWord::kBytes,
          .payload_words = 2 * (end - begin),
          .bunch_crossing = FrameWord(bytes, 0).bunch_crossing()};
}

/// As CMSSW reads a frame. The last word's CRC bit comes before all else. A word without its marker ends the headers or
/// the trailers, and is passed over. Every header and trailer is checked, and not only the outermost.
inline Frame read_frame_as_cmssw(std::uint32_t fed, const std::byte* bytes, std::size_t size) {
  const std::size_t length = size / FrameWord::kBytes;
  if (size % FrameWord::kBytes != 0 || length < 2) return {};
  if (FrameWord(bytes, length - 1).crc_error()) return {.malformed = false, .crc_error = true};

  Frame frame = {.malformed = false};
  std::size_t begin = 0;
  for (bool more = true; more; ++begin) {
    if (begin == length) return {};
    const FrameWord header(bytes, begin);
    more = header.is_header() && header.chain_goes_on();
    if (header.is_header() && header.fed() != fed) ++frame.wrong_fed_ids;
  }
  std::size_t end = length;
  for (bool more = true; more; --end) {
    if (end == begin) return {};
    const FrameWord trailer(bytes, end - 1);
    more = trailer.is_trailer() && trailer.chain_goes_on();
    frame.lacks_trailer = !trailer.is_trailer();
    if (trailer.is_trailer() && trailer.length() != length) ++frame.wrong_lengths;
  }
  frame.payload_offset = begin * FrameWord::kBytes;
  frame.payload_words = 2 * (end - begin);
  frame.has_header = FrameWord(bytes, 0).is_header();
  frame.bunch_crossing = FrameWord(bytes, 0).bunch_crossing();
  return frame;
}

/// From this value of the ROC field on, a word is a filler or reports an error.
inline constexpr int kFirstErrorRoc = 25;

/// The fault of a word that gives no pixel, if it has one. `slots` is the FED's part of the cabling map, with one
/// slot to spare at the end. Only a slot's state and module are read.
template <class Slot>
PIXELTRACK_HD std::optional<FaultType> fault_of_dropped_word(std::int32_t word, const Slot* slots) {
  const WordFields<std::int32_t> fields = word_fields(word);
  const bool filler = fields.roc == 26 || fields.roc == 27;
  if (word == 0 || filler) return std::nullopt;
  if (fields.roc >= kFirstErrorRoc) return FaultType::kErrorWord;
  if (!is_valid_address(fields.link, fields.roc)) return FaultType::kBadAddress;
  const Slot& slot = slots[slot_in_fed(fields.link, fields.roc)];
  if (slot.state == ChipState::kUnconnected) return FaultType::kUnconnectedChip;
  if (!is_inside_chip(pixel_in_chip(word, slot.module < kLayer0Modules))) return FaultType::kPixelOutsideChip;
  return std::nullopt;
}

}  // namespace pixeltrack
