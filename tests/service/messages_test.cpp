// Events and results survive the trip through serialised messages, and messages that disagree with themselves do not.
#include "proto/messages.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <cctype>
#include <functional>
#include <random>

#include "engine/model/cold_memory.h"
#include "engine/model/results.h"
#include "pixeltrack/raw_file.h"
#include "pixeltrack/v1/reconstruction.pb.h"
#include "proto/confirmation.h"
#include "tests/service/whole_messages.h"

namespace pixeltrack {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

/// Fills every member from the whole range of its type.
Result random_result(std::uint64_t seed, std::uint32_t rows) {
  std::mt19937_64 random(seed);
  const auto fill = [&]<class... T>(T&... members) {
    ((members = std::is_same_v<T, float> ? static_cast<T>(std::normal_distribution<float>()(random))
                                         : static_cast<T>(random())),
     ...);
  };
  const auto row_or_none = [&] { return static_cast<std::int32_t>(random() % (rows + 1)) - 1; };
  Result result;
  Counts& counts = result.counts;
  fill(counts.modules, counts.words, counts.ntuplets, counts.tracks, counts.errors, counts.bunch_crossing,
       result.field);
  fill(result.beam_spot.x, result.beam_spot.sigma_z, result.beam_spot.dy_dz, result.layer_hits.emplace_back());
  counts.hits = counts.vertices = rows;
  for (std::uint32_t row = 0; row < rows; ++row) {
    Fault& fault = result.faults.emplace_back(Fault{.type = static_cast<FaultType>(random() % kFaultTypes)});
    fill(fault.fed, fault.count);
    FedError& error = result.fed_errors.emplace_back();
    fill(error.fed, error.link, error.cms_type, error.count, result.silent_feds.emplace_back());
    Vertex& vertex = result.vertices.emplace_back();
    fill(vertex.z, vertex.weight, vertex.chi2, vertex.ndof, vertex.pt2);
    Hit& hit = result.hits.emplace_back();
    fill(hit.module, hit.iphi, hit.size_x, hit.size_y, hit.x_local, hit.y_local, hit.var_x, hit.var_y, hit.x, hit.y,
         hit.z, hit.charge);
    Pixel& pixel = result.pixels.emplace_back(Pixel{.hit = row_or_none()});
    fill(pixel.module, pixel.column, pixel.row, pixel.adc, pixel.charge);
    TrackHit& on_track = result.track_hits.emplace_back();
    fill(on_track.hit, on_track.detector_id, on_track.module, on_track.layer, on_track.x_local, on_track.var_y,
         on_track.z);
    VertexPosition& position = result.vertex_positions.emplace_back();
    fill(position.x, position.y, position.z, position.covariance[5], position.chi2, position.ndof);
    const auto grade = static_cast<Grade>(random() % kGradeNames.size());
    Track& track = result.tracks.emplace_back(Track{.vertex = row_or_none(),
                                                    .hit_count = static_cast<std::uint8_t>(3 + random() % 3),
                                                    .quality = quality_of(grade),
                                                    .fitted = random() % 2 == 0,
                                                    .grade = grade,
                                                    .nearest_vertex = row_or_none()});
    fill(track.phi, track.tip, track.q_over_pt, track.cot_theta, track.zip, track.chi2, track.score, track.layers);
    for (float& entry : track.covariance) fill(entry);
    for (int i = 0; i < track.hit_count; ++i) track.hits[i] = random() % rows;
  }
  return result;
}

template <class Message>
Message through_the_wire(const Message& message) {
  Message received;
  EXPECT_TRUE(received.ParseFromString(message.SerializeAsString()));
  return received;
}

std::string upper(std::string_view text) {
  std::string result(text);
  for (char& letter : result) letter = static_cast<char>(std::toupper(letter));
  return result;
}

TEST(Messages, ResultsComeBackUnchangedThroughAReusedReply) {
  Result refusal;
  refuse(refusal, Status::kTooBusy, "too many hits");
  v1::ReconstructReply reply;
  Result decoded;
  for (const Result& result : {random_result(1, 3000), random_result(2, 7), random_result(3, 0), random_result(4, 1),
                               refusal, random_result(5, 50)}) {
    encode_reply(UINT64_MAX, result, reply);
    const v1::ReconstructReply received = through_the_wire(reply);
    decode_reply(received, decoded);
    EXPECT_EQ(received.id(), UINT64_MAX);
    EXPECT_EQ(received.has_tracks(), result.status == Status::kOk);
    EXPECT_TRUE(decoded == result) << result.tracks.size() << " rows";
  }
}

TEST(Messages, LongTracksComeBackWithAllTheirHits) {
  Result result = random_result(1, 20);
  const std::vector<std::uint32_t> nine = {9, 8, 7, 6, 5, 4, 3, 2, 1};
  set_hits(result.tracks[0], nine, result);
  set_hits(result.tracks[7], std::span(nine).last(6), result);
  v1::ReconstructReply reply;
  encode_reply(1, result, reply);
  EXPECT_EQ(reply.tracks().hit_count(0), 9);
  EXPECT_LE(reply.ByteSizeLong(), most_reply_bytes(result));
  Result decoded;
  decode_reply(through_the_wire(reply), decoded);
  EXPECT_TRUE(decoded == result);
  EXPECT_EQ(decoded.tracks[0].hit_count, 5);
  EXPECT_THAT(decoded.tracks[0].hits, testing::ElementsAre(9, 8, 7, 6, 5));
  EXPECT_TRUE(std::ranges::equal(decoded.hits_of(decoded.tracks[0]), nine));
  EXPECT_EQ(decoded.hits_of(decoded.tracks[1]).size(), decoded.tracks[1].hit_count);
}

TEST(Messages, AServerThatDoesNotKnowLongTracksNeedNotConfirmThem) {
  v1::ReconstructRequest request;
  encode_request({}, {.fragments = {}, .products = {.long_tracks = true}}, request);
  EventParts parts;
  EXPECT_TRUE(decode_request(request, parts).products.long_tracks);
  v1::ReconstructReply reply;
  reply.set_status(v1::STATUS_OK);
  EXPECT_EQ(why_unconfirmed(what_is_asked(request), reply), std::nullopt);
}

TEST(Messages, AReplyIsReadInPiecesOfAnySizeAndWithColumnsInSeveralRuns) {
  Result result = random_result(1, 3);
  v1::ReconstructReply reply;
  encode_reply(1, result, reply);
  v1::ReconstructReply more_faults;
  *more_faults.mutable_faults() = reply.faults();
  const std::string bytes = reply.SerializeAsString() + more_faults.SerializeAsString();
  for (int row = 0; row < 3; ++row) result.faults.push_back(Fault(result.faults[row]));
  for (std::size_t size = 1; size <= bytes.size(); ++size) {
    std::vector<Piece> pieces;
    for (Piece rest = std::as_bytes(std::span(bytes)); !rest.empty(); rest = rest.subspan(pieces.back().size())) {
      pieces.push_back(rest.first(std::min(size, rest.size())));
    }
    Result decoded;
    read_head(PieceReader(pieces), reply);
    decode_reply(reply, PieceReader(pieces), decoded);
    ASSERT_TRUE(decoded == result) << size;
  }
}

TEST(Messages, AStreamingCopyOfAnySizeToAnyPlaceTouchesNothingElse) {
  std::array<std::byte, 300> from;
  for (std::size_t i = 0; i < from.size(); ++i) from[i] = static_cast<std::byte>(i | 1);
  for (std::size_t offset = 0; offset <= kCacheLineBytes; ++offset) {
    for (std::size_t size = 0; size <= from.size(); ++size) {
      std::array<std::byte, 400> to = {};
      std::array<std::byte, 400> expected = {};
      std::copy_n(from.begin(), size, &expected[offset]);
      ASSERT_EQ(StreamingCopier().copy(std::span(from).first(size), &to[offset]), &to[offset + size]);
      ASSERT_TRUE(to == expected) << size << " bytes at " << offset;
    }
  }
}

TEST(Messages, EnumValuesHaveTheEnginesNames) {
  Result result = random_result(1, 100);
  v1::ReconstructReply reply;
  encode_reply(1, result, reply);
  for (int row = 0; row < 100; ++row) {
    EXPECT_EQ(v1::FaultType_Name(reply.faults().type(row)), "FAULT_TYPE_" + upper(name(result.faults[row].type)));
    EXPECT_EQ(v1::Quality_Name(reply.tracks().quality(row)), "QUALITY_" + upper(name(result.tracks[row].quality)));
  }
  for (const Status status : kStatuses) {
    result.status = status;
    encode_reply(1, result, reply);
    EXPECT_EQ(v1::Status_Name(reply.status()), "STATUS_" + upper(name(status)));
  }
}

TEST(Messages, EventsComeBackUnchangedThroughAReusedRequest) {
  RawEvent raw;
  raw.add(1200, std::as_bytes(std::span("first\0fragment")));
  raw.add(7, {});
  raw.add(1200, std::as_bytes(std::span("again")));
  v1::ReconstructRequest request;
  EventParts parts;

  encode_request({.id = 1, .run = 2, .lumisection = 3, .event = 1ULL << 40},
                 {raw.fragments(), BeamSpot{0.1F, 0, -3}, {.hits = true, .rejected_tracks = true}}, request);
  const v1::ReconstructRequest received = through_the_wire(request);
  Event event = decode_request(received, parts);

  EXPECT_EQ(std::tuple(received.id(), received.run(), received.lumisection(), received.event()),
            std::tuple(1U, 2U, 3U, 1ULL << 40));
  EXPECT_EQ(event.beam_spot, (BeamSpot{0.1F, 0, -3}));
  EXPECT_THAT(event.products,
              testing::FieldsAre(true, false, true, false, Grade::kHighPurity, false, false, false, false));
  EXPECT_TRUE(std::ranges::equal(event.fragments, raw.fragments(), [](const Fragment& a, const Fragment& b) {
    return a.fed == b.fed && std::ranges::equal(a.bytes, b.bytes);
  }));

  encode_request({}, {.fragments = {}, .products = {.pixels = true}}, request);
  event = decode_request(request, parts);
  EXPECT_TRUE(event.fragments.empty());
  EXPECT_FALSE(event.beam_spot);
  EXPECT_THAT(event.products,
              testing::FieldsAre(false, true, false, false, Grade::kHighPurity, false, false, false, false));
}

TEST(Messages, ABeamSpotAtTheOriginIsNotTakenForNone) {
  v1::ReconstructRequest request;
  encode_request({}, {.fragments = {}, .beam_spot = BeamSpot()}, request);
  EventParts parts;
  EXPECT_TRUE(decode_request(through_the_wire(request), parts).beam_spot);
}

TEST(Messages, ARequestWhoseColumnsDisagreeIsRefused) {
  v1::ReconstructRequest request;
  v1::Fragments& table = *request.mutable_fragments();
  EventParts parts;
  const auto decode = [&] { decode_request(request, parts); };
  table.set_data("12345678");
  table.add_fed(1200);
  EXPECT_THAT(decode, ThrowsMessage<Error>(HasSubstr("Fragments.size has 0 entries")));
  table.add_size(7);
  EXPECT_THAT(decode, ThrowsMessage<Error>(HasSubstr("adds up to 7 bytes")));
  // In 32 bits these would add up to the 8 bytes that are there.
  table.set_size(0, UINT32_MAX);
  table.add_fed(1201);
  table.add_size(9);
  EXPECT_THAT(decode, ThrowsMessage<Error>(HasSubstr("adds up to 4294967304 bytes")));
}

TEST(Messages, AReplyWithAnyColumnCutShortIsRefused) {
  v1::ReconstructReply intact;
  encode_reply(1, random_result(1, 4), intact);
  int cut = 0;
  for (const char* table_name : {"faults", "tracks", "vertices", "hits", "pixels", "track_hits", "vertex_positions"}) {
    const auto* field = v1::ReconstructReply::descriptor()->FindFieldByName(table_name);
    for (int i = 0; i < field->message_type()->field_count(); ++i, ++cut) {
      v1::ReconstructReply reply = intact;
      google::protobuf::Message* table = v1::ReconstructReply::GetReflection()->MutableMessage(&reply, field);
      table->GetReflection()->RemoveLast(table, field->message_type()->field(i));
      Result result;
      EXPECT_THROW(decode_reply(reply, result), Error) << field->message_type()->field(i)->full_name();
    }
  }
  EXPECT_GE(cut, 59);
}

TEST(Messages, AReplyWithAnImpossibleValueIsRefused) {
  using Reply = v1::ReconstructReply;
  const std::vector<std::pair<std::string, std::function<void(Reply&)>>> cases = {
      {"Pixels.row holds 256", [](Reply& r) { r.mutable_pixels()->set_row(0, 256); }},
      {"Hits.iphi holds -40000", [](Reply& r) { r.mutable_hits()->set_iphi(0, -40000); }},
      {"Tracks.quality holds 0", [](Reply& r) { r.mutable_tracks()->set_quality(0, 0); }},
      {"quality 9", [](Reply& r) { r.mutable_tracks()->set_quality(0, 9); }},
      {"Tracks.vertex points to row 4", [](Reply& r) { r.mutable_tracks()->set_vertex(0, 4); }},
      {"Tracks.hits points to row 4", [](Reply& r) { r.mutable_tracks()->set_hits(0, 4); }},
      {"Pixels.hit points to row -2", [](Reply& r) { r.mutable_pixels()->set_hit(0, -2); }},
      {"Vertices.z has 4 entries where 5", [](Reply& r) { r.mutable_counts()->set_vertices(5); }},
      {"Tracks.hits points to row 7", [](Reply& r) {
         v1::Tracks& tracks = *r.mutable_tracks();
         for (; tracks.hit_count(3) < 6; tracks.add_hits(0)) tracks.set_hit_count(3, tracks.hit_count(3) + 1);
         tracks.set_hits(tracks.hits_size() - 1, 7);
       }}};
  for (const auto& [cause, spoil] : cases) {
    Reply reply;
    encode_reply(1, random_result(1, 4), reply);
    spoil(reply);
    Result result;
    EXPECT_THAT([&] { decode_reply(reply, result); }, ThrowsMessage<Error>(HasSubstr(cause)));
  }
}

TEST(Messages, AReplyMustConfirmTheInputAndEachOption) {
  v1::ReconstructRequest request;
  encode_request({}, {.fragments = {}, .products = {.pixels = true}}, request);
  const Asked raw = what_is_asked(request);
  request.mutable_hits()->set_from_beam_spot(true);
  const Asked hits = what_is_asked(request);

  v1::ReconstructReply reply;
  reply.set_status(v1::STATUS_OK);
  EXPECT_EQ(why_unconfirmed(raw, reply), std::nullopt) << "from release 0.1";
  EXPECT_THAT(why_unconfirmed(hits, reply), testing::Optional(HasSubstr("the input `hits`")));

  confirm(hits, reply);
  EXPECT_EQ(reply.input(), "hits");
  EXPECT_THAT(reply.options(), testing::ElementsAre("products.pixels", "hits.from_beam_spot"));
  EXPECT_EQ(why_unconfirmed(hits, reply), std::nullopt);
  reply.mutable_options()->RemoveLast();
  EXPECT_THAT(why_unconfirmed(hits, reply), testing::Optional(HasSubstr("the option `hits.from_beam_spot`")));
}

TEST(Messages, AStatusFromALaterReleaseMeansNoResult) {
  v1::ReconstructReply reply;
  reply.set_status(static_cast<v1::Status>(99));
  reply.set_message("something new");
  Result result;
  decode_reply(reply, result);
  EXPECT_EQ(result.status, Status::kFailed);
  EXPECT_EQ(result.message, "unknown status 99: something new");
}

}  // namespace
}  // namespace pixeltrack
