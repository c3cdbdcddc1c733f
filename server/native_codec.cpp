// Protobuf's parser would copy `Fragments.data`, which is nearly all of a request. So that field is picked out here,
// and the parser gets the others.
#include <fmt/core.h>

#include <climits>

#include "pixeltrack/error.h"
#include "pixeltrack/v1/reconstruction.pb.h"
#include "server/codec.h"

namespace pixeltrack {
namespace {

/// Room for 30,000 fragments, where an experiment has at most 4096 FEDs. Parsed fields take several times their bytes.
constexpr std::size_t kMaxParsedBytes = 256 << 10;

void expect_to_parse(bool holds) {
  if (!holds) throw Error("the request does not parse as a pixeltrack.v1.ReconstructRequest");
}

std::uint64_t read_varint(PieceReader& bytes) {
  std::uint64_t value = 0;
  for (int shift = 0;; shift += 7) {
    expect_to_parse(bytes.left() > 0 && shift < 64);
    const auto byte = std::to_integer<std::uint64_t>(bytes.next(1).front());
    value |= (byte & 0x7f) << shift;
    if (byte < 0x80) return value;
  }
}

enum WireType { kVarint = 0, kFixed64 = 1, kDelimited = 2, kFixed32 = 5 };

/// Hands the content of each delimited field `number` to `pick`, and appends all other fields to `others`.
template <class Pick>
void pick_field(PieceReader message, std::uint64_t number, std::string& others, const Pick& pick) {
  while (message.left() > 0) {
    PieceReader field = message;
    const std::uint64_t tag = read_varint(message);
    const std::uint64_t type = tag % 8;
    expect_to_parse(type == kVarint || type == kFixed64 || type == kDelimited || type == kFixed32);
    std::uint64_t size = type == kFixed64 ? 8 : type == kFixed32 ? 4 : read_varint(message);
    if (type == kVarint) size = 0;
    expect_to_parse(size <= message.left());
    const PieceReader content = message.split(size);
    if (type == kDelimited && tag / 8 == number) {
      pick(content);
      continue;
    }
    if (others.size() + field.left() - message.left() > kMaxParsedBytes) {
      throw Error(fmt::format("the request has over {} bytes besides Fragments.data", kMaxParsedBytes));
    }
    while (field.left() > message.left()) {
      const Piece run = field.next(field.left() - message.left());
      others.append(reinterpret_cast<const char*>(run.data()), run.size());
    }
  }
}

class NativeCodec final : public Codec {
 public:
  void decode(PieceReader message, Request& request) const override {
    std::string head;
    std::string columns;
    PieceReader data;
    v1::ReconstructRequest fields;
    const auto read_head = [&] {
      const bool parsed = fields.ParseFromString(head);
      request.label = {fields.id(), fields.run(), fields.lumisection(), fields.event()};
      return parsed;
    };
    try {
      pick_field(message, v1::ReconstructRequest::kFragmentsFieldNumber, head, [&](PieceReader table) {
        pick_field(table, v1::Fragments::kDataFieldNumber, columns, [&](PieceReader content) { data = content; });
      });
    } catch (const Error&) {
      read_head();
      throw;
    }
    expect_to_parse(read_head() && fields.mutable_fragments()->ParseFromString(columns));
    request.preset = fields.preset();
    request.time_budget_us = fields.time_budget_us();
    request.event = decode_request(fields, data, request.fragments, request.copies);
  }

  Reply encode(const Request& request, const Verdict& verdict) const override {
    // One for each thread rather than each event, so that it stays in the cache.
    thread_local v1::ReconstructReply columns;
    encode_reply(request.label.id, verdict.result, columns);
    // Without a set the status is not "ok", and the reply has been cleared.
    if (verdict.conditions != nullptr) {
      columns.set_conditions(verdict.conditions->name);
      columns.set_conditions_hash(verdict.conditions->hash);
    }
    Reply reply = {nullptr, columns.ByteSizeLong()};
    if (reply.size > INT_MAX)
      throw Error("the reply exceeds the 2 GiB that a message can hold; ask for fewer products");
    reply.bytes = std::make_unique_for_overwrite<std::byte[]>(reply.size);
    columns.SerializeWithCachedSizesToArray(reinterpret_cast<std::uint8_t*>(reply.bytes.get()));
    if (reply.size > kMaxKeptBytes) columns.Clear();
    return reply;
  }
};

}  // namespace

const Codec& native_codec() {
  static const NativeCodec codec;
  return codec;
}

}  // namespace pixeltrack
