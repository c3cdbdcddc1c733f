// CMS's numbers for the faults of pixel raw data (`SiPixelRawDataError` in CMSSW). Types 25 to 31 are the value of an
// error word's ROC field, and the unpacker assigns the others.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace pixeltrack::cms_error {

inline constexpr std::uint32_t kDisabledLink = 25;
inline constexpr std::uint32_t kFifoNearlyFull = 28;
inline constexpr std::uint32_t kTimeout = 29;
inline constexpr std::uint32_t kModuleTrailer = 30;
inline constexpr std::uint32_t kEventNumber = 31;
inline constexpr std::uint32_t kWrongFedId = 32;
inline constexpr std::uint32_t kNoTrailer = 33;
inline constexpr std::uint32_t kWrongLength = 34;
inline constexpr std::uint32_t kUnknownChip = 36;
inline constexpr std::uint32_t kOutsideChip = 37;
inline constexpr std::uint32_t kCrc = 39;
inline constexpr std::uint32_t kOverflow = 40;

struct Meaning {
  std::uint32_t type;
  std::string_view text;
};

/// Every type that can occur, in ascending order.
inline constexpr std::array<Meaning, 12> kMeanings = {{{kDisabledLink, "the FED has disabled the link"},
                                                       {kFifoNearlyFull, "a FIFO is nearly full"},
                                                       {kTimeout, "the link timed out"},
                                                       {kModuleTrailer, "the module's trailer reports trouble"},
                                                       {kEventNumber, "the event number disagrees"},
                                                       {kWrongFedId, "a header names another FED"},
                                                       {kNoTrailer, "a trailer lacks its marker"},
                                                       {kWrongLength, "a trailer gives another length"},
                                                       {kUnknownChip, "the cabling has no such chip"},
                                                       {kOutsideChip, "a pixel is outside its chip"},
                                                       {kCrc, "the trailer reports a CRC error"},
                                                       {kOverflow, "the module overflowed"}}};

}  // namespace pixeltrack::cms_error
