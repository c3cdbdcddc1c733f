// The server's own reading of requests agrees with protobuf's, however the bytes are cut into pieces.
#include "server/codec.h"

#include <gmock/gmock.h>

#include <random>

#include "server/kserve/infer_codec.h"
#include "server/kserve/tensors.h"
#include "tests/service/raw_call.h"
#include "tests/support/engine.h"

namespace pixeltrack::test {
namespace {

std::vector<Piece> cut_into_pieces(const std::string& bytes, std::size_t size) {
  std::vector<Piece> pieces = {Piece()};
  for (Piece rest = std::as_bytes(std::span(bytes)); !rest.empty(); rest = rest.subspan(pieces.back().size())) {
    pieces.push_back(rest.first(std::min(size, rest.size())));
  }
  return pieces;
}

std::string canonical(const EventLabel& label, const Event& event) {
  v1::ReconstructRequest request;
  encode_request(label, event, request);
  return request.SerializeAsString();
}

std::optional<std::string> read_by_codec(const std::string& bytes, std::size_t piece_size) {
  try {
    Request request;
    native_codec().decode(PieceReader(cut_into_pieces(bytes, piece_size)), request);
    return canonical(request.label, request.event);
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::optional<std::string> read_by_protobuf(const std::string& bytes) {
  try {
    v1::ReconstructRequest request;
    EventParts parts;
    if (!request.ParseFromString(bytes)) return std::nullopt;
    return canonical({request.id(), request.run(), request.lumisection(), request.event()},
                     decode_request(request, parts));
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::string small_request() {
  const Piece text = std::as_bytes(std::span("the bytes of three fragments"));
  const std::vector<Fragment> fragments = {{1200, text.first(9)}, {1201, {}}, {7, text.subspan(9)}};
  return canonical({UINT64_MAX, 2, 3, 4}, {fragments, BeamSpot{1, 2, 3}, {.pixels = true}});
}

TEST(NativeCodec, ReadsARequestInPiecesOfAnySize) {
  const std::string bytes = small_request();
  for (std::size_t size = 1; size <= bytes.size(); ++size) EXPECT_EQ(read_by_codec(bytes, size), bytes) << size;
}

TEST(NativeCodec, ReadsHitsInPiecesOfAnySizeAndInEveryFormThatProtobufDoes) {
  using namespace std::string_literals;
  const OwnedHits hits = {{1, 2}, {3, 4}, {5, 6}, {7, 8}, {9, 10}, {11, 12}, {-13, 14}, true};
  const std::string bytes = canonical({1, 2, 3, 4}, {.fragments = {}, .hits = hits.view()});
  for (std::size_t size = 1; size <= bytes.size(); ++size) EXPECT_EQ(read_by_codec(bytes, size), bytes) << size;

  const std::string no_hits = "\x52\0"s;
  const std::string another_packed_module = "\x52\x06\x0a\x04\x09\0\0\0"s;
  const std::string another_single_module = "\x52\x05\x0d\x08\0\0\0"s;
  const std::string unknown_field = "\x52\x03\xa0\x06\x01"s;
  const std::string in_pieces = bytes + another_single_module + another_packed_module + unknown_field;
  for (const std::string& request : {no_hits, in_pieces}) {
    ASSERT_TRUE(read_by_protobuf(request));
    EXPECT_EQ(read_by_codec(request, 3), read_by_protobuf(request));
    EXPECT_NE(read_by_codec(request, 3), read_by_codec("", 1));
  }
  const std::string three_bytes_of_a_module = "\x52\x05\x0a\x03\x09\0\0"s;
  EXPECT_FALSE(read_by_protobuf(three_bytes_of_a_module) || read_by_codec(three_bytes_of_a_module, 3));
}

TEST(NativeCodec, CopiesOnlyFragmentsThatLieAcrossPieces) {
  const std::string bytes = small_request();
  Request request;
  native_codec().decode(PieceReader(cut_into_pieces(bytes, bytes.size())), request);
  EXPECT_THAT(request.copies, testing::IsEmpty());
  native_codec().decode(PieceReader(cut_into_pieces(bytes, bytes.size() - 1)), request);
  EXPECT_EQ(request.copies.size(), 1);
}

TEST(NativeCodec, MergesRepeatedFieldsAndPassesOverUnknownOnesAsProtobufDoes) {
  using namespace std::string_literals;
  const std::string unknown = "\xa0\x06\x01"s + "\xa9\x06" + "12345678" + "\xb2\x06\x02hi" + "\xbd\x06" + "1234";
  const std::string one_more_byte = "\x3a\x0a\x0d\x09\0\0\0\x15\x01\0\0\0"s;  // not packed
  const std::string other_data = "\x3a\x20\x1a\x1e"s + std::string(30, 'x');
  const std::string bytes = unknown + small_request() + one_more_byte + unknown + other_data + "\x08\x05";
  ASSERT_TRUE(read_by_protobuf(bytes));
  EXPECT_EQ(read_by_codec(bytes, 7), read_by_protobuf(bytes));
}

TEST(NativeCodec, NeverReadsADamagedRequestOtherwiseThanProtobuf) {
  const std::string good = small_request();
  for (std::size_t size = 0; size < good.size(); ++size) {
    EXPECT_EQ(read_by_codec(good.substr(0, size), 5), read_by_protobuf(good.substr(0, size))) << size;
  }
  std::mt19937 random(1);
  for (int round = 0; round < 2000; ++round) {
    std::string bytes = good;
    bytes[random() % bytes.size()] = static_cast<char>(random());
    // It may refuse more: groups, which proto3 does not have.
    if (const std::optional<std::string> read = read_by_codec(bytes, 5)) {
      EXPECT_EQ(read, read_by_protobuf(bytes)) << round;
    }
  }
}

TEST(NativeCodec, RefusesMoreFragmentsThanAnyDetectorHasAndKeepsTheId) {
  const std::vector<Fragment> fragments(40'000);
  const std::string bytes = canonical({.id = 9}, {fragments});
  Request request;
  EXPECT_THAT([&] { native_codec().decode(PieceReader(cut_into_pieces(bytes, 1000)), request); },
              fails_with("besides Fragments.data"));
  EXPECT_EQ(request.label.id, 9);
}

/// The event of `small_request`, as tensors.
std::string small_infer_request() {
  inference::ModelInferRequest request;
  request.set_model_name(kDefaultPreset);
  const auto add = [&](const char* name, const char* datatype, std::size_t length, const std::string& bytes) {
    auto& input = *request.add_inputs();
    input.set_name(name);
    input.set_datatype(datatype);
    input.add_shape(static_cast<std::int64_t>(length));
    request.add_raw_input_contents(bytes);
  };
  const auto bytes_of = [](auto... values) {
    return (std::string(reinterpret_cast<const char*>(&values), sizeof(values)) + ...);
  };
  const std::string raw = bytes_of(3, 1200, 9) + "the bytes" + bytes_of(1201, 0, 7, 20) + " of three fragments" + '\0';
  add("beam_spot", "FP32", 3, bytes_of(1.F, 2.F, 3.F));
  add("event_id", "UINT64", 3, bytes_of(2UL, 3UL, 4UL));
  add("raw", "UINT8", raw.size(), raw);
  request.add_outputs()->set_name("pixel_adc");
  return request.SerializeAsString();
}

TEST(InferCodec, ReadsARequestInPiecesOfAnySizeAndCopiesNothingThatLiesTogether) {
  const kserve::Models models({});
  const std::string bytes = small_infer_request();
  Request request;
  for (std::size_t size = 1; size <= bytes.size(); ++size) {
    kserve::InferCodec(models, false).decode(PieceReader(cut_into_pieces(bytes, size)), request);
    request.label.id = UINT64_MAX;
    EXPECT_TRUE(std::exchange(request.event.products.long_tracks, false)) << "it names no output of five hits";
    EXPECT_EQ(canonical(request.label, request.event), small_request()) << size;
  }
  EXPECT_THAT(request.copies, testing::IsEmpty());
}

TEST(Codecs, MeasureAReplyCloselyFromAboveBeforeTheyBuildIt) {
  const Result result = Engine()(simulate({.pileup = 5}));
  const ConditionsSource conditions = {"name", "folder"};
  const kserve::Models models({});
  const kserve::InferCodec infer(models, true);
  Request request;
  for (std::size_t place = 0; place < kserve::outputs().size(); ++place) request.kserve.outputs.push_back(place);
  for (const Codec* codec : std::array<const Codec*, 2>{&native_codec(), &infer}) {
    const std::size_t size = codec->encode(request, {result, &conditions}).bytes.size();
    EXPECT_THAT(codec->measure(request, {result, &conditions}),
                testing::AllOf(testing::Ge(size), testing::Le(size + size / 20)));
  }
}

TEST(InferCodec, AnswersADamagedRequestWithAResponseThatParses) {
  const kserve::Models models({});
  const kserve::InferCodec codec(models, true);
  const ConditionsSource conditions = {"name", "folder"};
  const std::string good = small_infer_request();
  std::mt19937 random(1);
  Request request;
  for (std::size_t round = 0; round < 1000; ++round) {
    const bool cut = round < good.size();
    std::string bytes = good.substr(0, round);
    if (!cut) bytes[random() % bytes.size()] = static_cast<char>(random());
    Result result;
    try {
      codec.decode(PieceReader(cut_into_pieces(bytes, 5)), request);
      EXPECT_FALSE(cut) << round;
    } catch (const Error& error) {
      result.status = Status::kInvalid;
      result.message = error.what();
    }
    const Reply reply = codec.encode(request, {result, &conditions});
    inference::ModelStreamInferResponse response;
    ASSERT_TRUE(response.ParseFromArray(reply.bytes.data(), static_cast<int>(reply.bytes.size()))) << round;
    EXPECT_EQ(response.error_message().empty(), result.status == Status::kOk) << round;
    EXPECT_EQ(response.infer_response().raw_output_contents_size() > 0, result.status == Status::kOk) << round;
  }
}

}  // namespace
}  // namespace pixeltrack::test
