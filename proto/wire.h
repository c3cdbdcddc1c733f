// Reads and writes single fields of protobuf's wire format. Protobuf's own classes would copy the fields that hold an
// event or a table, which are nearly all of a message. So those fields are handled here, and protobuf gets the others.
#pragma once

#include <fmt/core.h>

#include <bit>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

#include "pixeltrack/error.h"
#include "proto/pieces.h"

namespace pixeltrack {

enum WireType { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };

static_assert(std::endian::native == std::endian::little, "packed columns are read and written in the host's order");

/// A varint holds seven bits of its number in each byte.
constexpr std::size_t varint_bytes(std::uint64_t value) {
  return (std::bit_width(value | 1) + 6) / 7;
}

/// The size of a length-delimited field with `content` bytes, its tag and length included.
constexpr std::size_t field_bytes(int number, std::size_t content) {
  return varint_bytes(number << 3) + varint_bytes(content) + content;
}

/// The most bytes of a tag and the varint after it.
inline constexpr std::size_t kMaxFieldStartBytes = 15;

// These write at `out`, and return the place after what they have written.
inline std::byte* write_varint(std::uint64_t value, std::byte* out) {
  for (; value >= 0x80; value >>= 7) *out++ = static_cast<std::byte>(value | 0x80);
  *out++ = static_cast<std::byte>(value);
  return out;
}
inline std::byte* write_tag(int number, WireType type, std::byte* out) {
  return write_varint(number << 3 | type, out);
}
/// Writes all of a length-delimited field but its content.
inline std::byte* start_field(int number, std::size_t content, std::byte* out) {
  return write_varint(content, write_tag(number, kDelimited, out));
}
inline std::byte* write_bytes(Piece bytes, std::byte* out) {
  if (!bytes.empty()) std::memcpy(out, bytes.data(), bytes.size());
  return out + bytes.size();
}
/// Writes the fields of a protobuf message, which has not changed since the call of its `ByteSizeLong`.
template <class Message>
std::byte* write_fields(const Message& message, std::byte* out) {
  return reinterpret_cast<std::byte*>(message.SerializeWithCachedSizesToArray(reinterpret_cast<std::uint8_t*>(out)));
}

struct WireField {
  std::uint64_t number;
  WireType type;
  PieceReader content;  ///< empty for a varint
};

/// Picks fields out of a serialised message. Each method throws `Error` if the message does not parse. It reads each
/// tag and length only once, so it stays within the message even if a client changes that meanwhile in shared memory.
struct FieldPicker {
  void expect_to_parse(bool holds) const {
    if (!holds) throw Error(fmt::format("the {} does not parse as {}", role, type_name));
  }

  std::uint64_t read_varint(PieceReader& bytes) const {
    std::uint64_t value = 0;
    for (int shift = 0;; shift += 7) {
      expect_to_parse(bytes.left() > 0 && shift < 64);
      const auto byte = std::to_integer<std::uint64_t>(bytes.next(1).front());
      value |= (byte & 0x7f) << shift;
      if (byte < 0x80) return value;
    }
  }

  /// Hands the content of each delimited field `number` to `take`, and appends all other fields to `others`.
  template <class Take>
  void pick(PieceReader message, std::uint64_t number, std::string& others, const Take& take) const {
    offer(message, others, [&](const WireField& field) {
      if (field.type != kDelimited || field.number != number) return false;
      take(field.content);
      return true;
    });
  }

  /// Shows each field to `take`, and appends the fields for which that returns false to `others`.
  template <class Take>
  void offer(PieceReader message, std::string& others, const Take& take) const {
    while (message.left() > 0) {
      PieceReader field = message;
      const std::uint64_t tag = read_varint(message);
      const std::uint64_t type = tag % 8;
      expect_to_parse(type == kVarint || type == kFixed64 || type == kDelimited || type == kFixed32);
      std::uint64_t size = type == kFixed64 ? 8 : type == kFixed32 ? 4 : read_varint(message);
      if (type == kVarint) size = 0;
      expect_to_parse(size <= message.left());
      if (take(WireField{tag / 8, static_cast<WireType>(type), message.split(size)})) continue;
      const std::size_t start = others.size();
      const std::size_t end = start + field.left() - message.left();
      if (end > max_other_bytes) {
        throw Error(fmt::format("the {} has over {} bytes besides {}", role, max_other_bytes, picked_name));
      }
      others.resize(end);
      field.copy_to(std::as_writable_bytes(std::span(others).subspan(start)));
    }
  }

  // Errors quote the names.
  std::string_view type_name;
  std::string_view picked_name;
  std::size_t max_other_bytes;  ///< limited, since parsed fields take several times their bytes in memory
  std::string_view role = "request";
};

}  // namespace pixeltrack
