// The headers of an FRD file (docs/formats.md), as CMSSW's IOPool/Streamer defines them.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace pixeltrack::frd {

/// A file header starts with one of these. A file without a header starts with its first event.
inline constexpr std::string_view kFileVersion1 = "RAW_0001";
inline constexpr std::string_view kFileVersion2 = "RAW_0002";

/// These two follow the text. Both sizes count the text too.
struct FileHeader1 {
  std::uint16_t header_bytes;
  std::uint16_t events;
  std::uint32_t lumisection;
  std::uint64_t file_bytes;
};
struct FileHeader2 {
  std::uint16_t header_bytes;
  std::uint16_t data_type;
  std::uint32_t events;
  std::uint32_t run;
  std::uint32_t lumisection;
  std::uint64_t file_bytes;
};

struct EventHeader {
  static constexpr std::uint16_t kSimulated = 1;

  std::uint16_t version;
  std::uint16_t flags;  ///< 0 in version 5
  std::uint32_t run;
  std::uint32_t lumisection;
  std::uint32_t number;
  std::uint32_t payload_bytes;
  std::uint32_t checksum;
};

static_assert(sizeof(FileHeader1) == 16 && sizeof(FileHeader2) == 24 && sizeof(EventHeader) == 24);

/// A larger payload means a corrupt file: CMS's events have a few megabytes.
inline constexpr std::uint32_t kMaxPayloadBytes = 1 << 30;

/// The CRC-32C of up to `kMaxPayloadBytes`.
std::uint32_t checksum(std::span<const std::byte> payload);

}  // namespace pixeltrack::frd
