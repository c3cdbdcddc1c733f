// Reads the requests and writes the replies of pixeltrack.v1.
#include <utility>

#include "pixeltrack/error.h"
#include "pixeltrack/v1/reconstruction.pb.h"
#include "proto/wire.h"
#include "server/codec.h"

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
    constexpr std::size_t kEntryBytes = sizeof(columns::WireOf<decltype(column)>);
    static_assert(kEntryBytes == 4, "a single number of another size has another wire type than kFixed32");
    if (std::cmp_not_equal(field.number, column.number)) return;
    kNativePicker.expect_to_parse(field.content.left() % kEntryBytes == 0);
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
    request.event = decode_request(fields, data, request);
    if (request.event.hits) {
      request.hits.from_beam_spot = request.event.hits->from_beam_spot;
      request.event.hits = request.hits.view();
    }
  }

  bool reads_lent_tracks() const override { return true; }

  std::size_t measure(const Request& /*request*/, const Verdict& verdict) const override {
    return most_reply_bytes(verdict.result, verdict.lent_tracks);
  }

  Reply encode(const Request& request, const Verdict& verdict) const override {
    v1::ReconstructReply head;
    encode_head(request.label.id, verdict.result, head);
    confirm(request.asked, head);
    if (verdict.conditions != nullptr) {
      head.set_conditions(verdict.conditions->name);
      head.set_conditions_hash(verdict.conditions->hash);
    }
    if (verdict.preset != nullptr) {
      head.set_preset(verdict.preset->name);
      head.set_preset_hash(verdict.preset->hash);
      head.set_version(PIXELTRACK_VERSION);
      head.set_wait_us(verdict.waited.count());
      head.set_work_us(verdict.worked.count());
    }
    Reply reply;
    write_tables(verdict.result, verdict.lent_tracks, [&](std::size_t table_bytes) {
      reply = Reply::of_size(head.ByteSizeLong() + table_bytes, request.reply_room);
      return write_fields(head, reply.bytes.data());
    });
    return reply;
  }
};

}  // namespace

const Codec& native_codec() {
  static const NativeCodec codec;
  return codec;
}

}  // namespace pixeltrack
