// Picks fields out of a serialised protobuf message. Protobuf's parser would copy the field that holds an event, which
// is nearly all of a request. So the codecs pick that field out, and the parser gets only the other fields.
#pragma once

#include <fmt/core.h>

#include <cstdint>
#include <string>
#include <string_view>

#include "pixeltrack/error.h"
#include "proto/pieces.h"

namespace pixeltrack {

enum WireType { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };

struct WireField {
  std::uint64_t number;
  WireType type;
  PieceReader content;  ///< empty for a varint
};

/// Each method throws `Error`.
struct FieldPicker {
  void expect_to_parse(bool holds) const {
    if (!holds) throw Error(fmt::format("the request does not parse as {}", request_name));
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
        throw Error(fmt::format("the request has over {} bytes besides {}", max_other_bytes, picked_name));
      }
      others.resize(end);
      field.copy_to(std::as_writable_bytes(std::span(others).subspan(start)));
    }
  }

  // Errors quote these two names.
  std::string_view request_name;
  std::string_view picked_name;
  std::size_t max_other_bytes;  ///< limited, since parsed fields take several times their bytes in memory
};

}  // namespace pixeltrack
