// Reads the requests and writes the replies of pixeltrack.v1.
#include <utility>

#include "pixeltrack/error.h"
#include "pixeltrack/v1/reconstruction.pb.h"
#include "server/codec.h"
#include "server/field_picker.h"

namespace pixeltrack {
namespace {

/// The limit leaves room for 30,000 fragments, where an experiment has at most 4096 FEDs.
constexpr FieldPicker kNativePicker = {"a pixeltrack.v1.ReconstructRequest",
                                       "Fragments.data and the columns of HitInput", 256 << 10};

/// Appends a field of a `v1::HitInput` to its column, or returns false if it is no column. Protobuf lets a column come
/// in several packed runs, or even number by number.
bool take_hit_column(WireField field, OwnedHits& hits) {
  if (field.type != kDelimited && field.type != kFixed32) return false;
  bool taken = false;
  columns::for_each(columns::kHitInput, [&](const auto& column) {
    constexpr std::size_t kNumberBytes = sizeof(columns::WireOf<decltype(column)>);
    static_assert(kNumberBytes == 4, "a single number of another size has another wire type than kFixed32");
    if (std::cmp_not_equal(field.number, column.number)) return;
    kNativePicker.expect_to_parse(field.content.left() % kNumberBytes == 0);
    field.content.append_to(column.value(hits));
    taken = true;
  });
  return taken;
}

class NativeCodec final : public Codec {
 public:
  void decode(PieceReader message, Request& request) const override {
    // These get the small fields of the request and of its two tables, for protobuf to parse.
    std::string head;
    std::string rest_of_fragments;
    std::optional<std::string> rest_of_hits;
    PieceReader data;
    request.hits.clear();
    request.asked = {};
    const auto take_table = [&](const WireField& field) {
      if (field.type != kDelimited) return false;
      if (field.number == v1::ReconstructRequest::kFragmentsFieldNumber) {
        kNativePicker.pick(field.content, v1::Fragments::kDataFieldNumber, rest_of_fragments,
                           [&](PieceReader content) { data = content; });
        return true;
      }
      if (field.number != v1::ReconstructRequest::kHitsFieldNumber) return false;
      if (!rest_of_hits) rest_of_hits.emplace();
      kNativePicker.offer(field.content, *rest_of_hits,
                          [&](const WireField& column) { return take_hit_column(column, request.hits); });
      return true;
    };

    v1::ReconstructRequest fields;
    const auto read_head = [&] {
      const bool parsed = fields.ParseFromString(head);
      request.label = {fields.id(), fields.run(), fields.lumisection(), fields.event()};
      return parsed;
    };
    try {
      kNativePicker.offer(message, head, take_table);
    } catch (const Error&) {
      read_head();
      throw;
    }
    kNativePicker.expect_to_parse(read_head() && fields.mutable_fragments()->ParseFromString(rest_of_fragments) &&
                                  (!rest_of_hits || fields.mutable_hits()->ParseFromString(*rest_of_hits)));
    request.asked = what_is_asked(fields);
    request.preset = fields.preset();
    request.time_budget_us = fields.time_budget_us();
    request.event = decode_request(fields, data, request.fragments, request.copies);
    if (request.event.hits) {
      request.hits.from_beam_spot = request.event.hits->from_beam_spot;
      request.event.hits = request.hits.view();
    }
  }

  ReplySize measure(const Request& /*request*/, const Verdict& verdict) const override {
    const std::size_t bytes = most_reply_bytes(verdict.result);
    return {.built = bytes, .while_building = 2 * bytes};
  }

  Reply encode(const Request& request, const Verdict& verdict) const override {
    // Each thread reuses one message, so that its columns stay in the cache.
    thread_local v1::ReconstructReply message;
    encode_reply(request.label.id, verdict.result, message);
    confirm(request.asked, message);
    // Without conditions the status is not "ok", so `encode_reply` has cleared those of the previous event.
    if (verdict.conditions != nullptr) {
      message.set_conditions(verdict.conditions->name);
      message.set_conditions_hash(verdict.conditions->hash);
    }
    Reply reply = Reply::of_size(message.ByteSizeLong());
    message.SerializeWithCachedSizesToArray(reply.start());
    if (reply.size > kMaxKeptBytes) message.Clear();
    return reply;
  }
};

}  // namespace

const Codec& native_codec() {
  static const NativeCodec codec;
  return codec;
}

}  // namespace pixeltrack
