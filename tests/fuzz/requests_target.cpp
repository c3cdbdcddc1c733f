// Feeds any bytes to the server's handler of requests. Each gets exactly one answer, and never the status `failed`.
//
// An input is a byte that picks the protocol, the size of the pieces in which the request arrives, and the request.
#include <atomic>

#include "backends/registry.h"
#include "engine/formats/conditions_files.h"
#include "pixeltrack/v1/reconstruction.pb.h"
#include "server/dispatcher.h"
#include "server/kserve/infer_codec.h"
#include "server/kserve/tensors.h"
#include "tests/fuzz/target.h"
#include "tests/support/engine.h"
#include "tests/support/files.h"

namespace pixeltrack::fuzz {
namespace {

class Mailbox : public Recipient {
 public:
  bool has_gone() const override { return false; }
  bool wait_for_room(std::size_t /*bytes*/) override { return true; }
  void deliver(std::optional<Reply> answer, Held /*held*/) override {
    reply = std::move(answer);
    ++deliveries;
  }

  std::optional<Reply> reply;
  std::atomic<int> deliveries = 0;
};

/// Each piece is an allocation of its own, so that ASan sees a read beyond it.
Message in_pieces(std::string_view bytes, std::size_t piece_size) {
  const auto copies = std::make_shared<Copies>();
  for (Input input(bytes); !input.rest().empty();) {
    const auto piece = std::as_bytes(std::span(input.take_bytes(piece_size)));
    copies->emplace_back(piece.begin(), piece.end());
  }
  return {{copies->begin(), copies->end()}, copies};
}

Settings served_settings(const std::filesystem::path& folder) {
  write_conditions(folder, test::nominal());
  Settings settings = test::cpu_settings();
  settings.conditions = {covering_every_run(folder)};
  settings.conditions.front().last = {1000, 0};
  settings.presets.push_back({"other", {}, {.quadruplets = true}});
  settings.server.max_request_bytes = 30'000;
  settings.limits.links = settings.limits.ntuplets = 5000;
  return settings;
}

enum Protocol : std::uint8_t { kNative, kInferUnary, kInferStream, kProtocols };

OwnedHits hits_of(const RawEvent& raw) {
  OwnedHits hits = {.from_beam_spot = true};
  for (const Hit& hit : test::Engine()(raw).hits) {
    columns::for_each(columns::kHitInput, [&](const auto& column) { column.value(hits).push_back(column.value(hit)); });
  }
  return hits;
}

std::string native_request(const Event& input) {
  v1::ReconstructRequest request;
  encode_request({1, 2, 3, 4}, {input.fragments, BeamSpot(), test::kEverything, input.hits}, request);
  request.set_preset("other");
  request.set_time_budget_us(60'000'000);
  return request.SerializeAsString();
}

std::string infer_request(const Event& given, std::initializer_list<const char*> outputs) {
  std::string event = bytes_of<std::uint32_t>(given.fragments.size());
  for (const auto& [fed, bytes] : given.fragments) {
    event += bytes_of(fed) + bytes_of<std::uint32_t>(bytes.size());
    event.append(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  }
  inference::ModelInferRequest request;
  request.set_model_name(kDefaultPreset);
  request.set_id("one");
  (*request.mutable_parameters())["timeout"].set_int64_param(60'000'000);
  const auto add_input = [&](const char* name, const char* datatype, std::size_t length, const std::string& bytes) {
    auto& input = *request.add_inputs();
    input.set_name(name);
    input.set_datatype(datatype);
    input.add_shape(static_cast<std::int64_t>(length));
    request.add_raw_input_contents(bytes);
  };
  add_input("event_id", "UINT64", 3, bytes_of(std::array<std::uint64_t, 3>{2, 3, 4}));
  add_input("beam_spot", "FP32", 3, bytes_of(BeamSpot()));
  if (given.hits) {
    add_input("input_hit_from_beam_spot", "BOOL", 1, bytes_of(given.hits->from_beam_spot));
    columns::for_each(columns::kHitInput, [&](const auto& column) {
      const kserve::Tensor& tensor = kserve::inputs()[kserve::kFromBeamSpot + column.number];
      const auto values = column.value(*given.hits);
      add_input(tensor.name.c_str(), tensor.datatype().c_str(), values.size(),
                {reinterpret_cast<const char*>(values.data()), values.size_bytes()});
    });
  } else {
    add_input("raw", "UINT8", event.size(), event);
  }
  for (const char* name : outputs) request.add_outputs()->set_name(name);
  return request.SerializeAsString();
}

template <class Parsed>
Parsed parse(const Reply& reply) {
  Parsed parsed;
  require(parsed.ParseFromArray(reply.start(), static_cast<int>(reply.size)), "the reply must parse");
  return parsed;
}

void check_reply(const Reply& reply, Protocol protocol) {
  constexpr int kInternal = 13;
  if (protocol == kNative) {
    Result result;
    const auto message = parse<v1::ReconstructReply>(reply);
    decode_reply(message, result);
    require(result.status != Status::kOk || !message.input().empty(), "a result must confirm its input");
    require(result.status != Status::kFailed, result.message);
  } else if (protocol == kInferStream) {
    const auto response = parse<inference::ModelStreamInferResponse>(reply);
    require(response.error_message().empty() != response.infer_response().outputs().empty(),
            "either outputs or an error");
  } else if (reply.error_code == 0) {
    require(!parse<inference::ModelInferResponse>(reply).outputs().empty(), "a success must have outputs");
  } else {
    require(reply.error_code != kInternal && !reply.error.empty(), reply.error);
  }
}

class RequestsTarget : public Target {
 public:
  std::vector<std::string> seeds() const override {
    std::vector<std::string> inputs;
    const auto add = [&](Protocol protocol, const std::string& request) {
      inputs.push_back(bytes_of(protocol) + bytes_of<std::uint16_t>(999) + request);
    };
    std::vector<RawEvent> events = small_events();
    // Changes to its requests fall on the other fields.
    events.emplace_back();
    for (const RawEvent& raw : events) {
      const OwnedHits hits = hits_of(raw);
      for (const Event& event : {Event{raw.fragments()}, Event{.fragments = {}, .hits = hits.view()}}) {
        add(kNative, native_request(event));
        add(kInferUnary, infer_request(event, {}));
        add(kInferStream, infer_request(event, {"pixel_adc", "hit_x", "rejected_track_chi2"}));
      }
    }
    return inputs;
  }

  void run(Input input) override {
    const auto protocol = static_cast<Protocol>(input.take<std::uint8_t>() % kProtocols);
    const kserve::InferCodec infer_codec(models_, protocol == kInferStream);
    const std::size_t piece_size = input.take<std::uint16_t>() + 1;
    Mailbox mailbox;
    dispatcher_.submit(in_pieces(input.rest(), piece_size), protocol == kNative ? native_codec() : infer_codec,
                       mailbox);
    scheduler_.wait();
    require(mailbox.deliveries == 1 && mailbox.reply, "there must be one answer");
    check_reply(*mailbox.reply, protocol);
  }

 private:
  test::TemporaryFolder folder_;
  Settings settings_ = served_settings(folder_.path());
  kserve::Models models_{settings_};
  Backends backends_ = open_backends(settings_);
  Metrics metrics_{backends_};
  Scheduler scheduler_{backends_, {.threads = 1}};
  Dispatcher dispatcher_{backends_, scheduler_, metrics_, settings_};
};

}  // namespace

std::unique_ptr<Target> make_requests_target() {
  return std::make_unique<RequestsTarget>();
}

}  // namespace pixeltrack::fuzz
