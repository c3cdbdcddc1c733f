// The requests and replies of pixeltrack.v1.
#include "pixeltrack/error.h"
#include "pixeltrack/v1/reconstruction.pb.h"
#include "server/codec.h"
#include "server/field_picker.h"

namespace pixeltrack {
namespace {

/// Room for 30,000 fragments, where an experiment has at most 4096 FEDs.
constexpr FieldPicker kNativePicker = {"a pixeltrack.v1.ReconstructRequest", "Fragments.data", 256 << 10};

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
      kNativePicker.pick(message, v1::ReconstructRequest::kFragmentsFieldNumber, head, [&](PieceReader table) {
        kNativePicker.pick(table, v1::Fragments::kDataFieldNumber, columns,
                           [&](PieceReader content) { data = content; });
      });
    } catch (const Error&) {
      read_head();
      throw;
    }
    kNativePicker.expect_to_parse(read_head() && fields.mutable_fragments()->ParseFromString(columns));
    request.preset = fields.preset();
    request.time_budget_us = fields.time_budget_us();
    request.event = decode_request(fields, data, request.fragments, request.copies);
  }

  ReplySize measure(const Request& /*request*/, const Verdict& verdict) const override {
    const std::size_t bytes = most_reply_bytes(verdict.result);
    return {.built = bytes, .while_building = 2 * bytes};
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
    Reply reply = Reply::of_size(columns.ByteSizeLong());
    columns.SerializeWithCachedSizesToArray(reply.start());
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
