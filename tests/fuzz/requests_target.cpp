// Two targets that feed any bytes to the server's handler of requests. Each request gets exactly one answer, and never
// the status `failed`.
#include <atomic>
#include <list>

#include "backends/registry.h"
#include "engine/formats/conditions_files.h"
#include "pixeltrack/v1/reconstruction.pb.h"
#include "proto/batches.h"
#include "server/batch.h"
#include "server/dispatcher.h"
#include "server/kserve/infer_codec.h"
#include "server/kserve/tensors.h"
#include "tests/fuzz/target.h"
#include "tests/service/whole_messages.h"
#include "tests/support/engine.h"
#include "tests/support/files.h"

namespace pixeltrack::fuzz {
namespace {

class Mailbox : public Recipient {
 public:
  bool has_gone() const override { return false; }
  bool wait_for_room(std::size_t /*bytes*/) override { return true; }
  void deliver(Delivery delivery) override {
    reply = std::move(delivery.reply);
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
  settings.presets.emplace_back(Preset{"other", {}}).reconstruction.quadruplets = true;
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
  require(parsed.ParseFromArray(reply.bytes.data(), static_cast<int>(reply.bytes.size())), "the reply must parse");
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

/// The parts of a server behind gRPC.
struct Handler {
  explicit Handler(const char* backend) {
    settings.runtime.backend = backend;
    backends = open_backends(settings);
    dispatcher.emplace(backends, scheduler.emplace(backends, Scheduler::Options{.threads = 1}),
                       metrics.emplace(backends), settings);
  }

  test::TemporaryFolder folder;
  Settings settings = served_settings(folder.path());
  Backends backends;
  std::optional<Metrics> metrics;
  std::optional<Scheduler> scheduler;
  std::optional<Dispatcher> dispatcher;
};

/// An input is a byte that picks the protocol, the size of the pieces in which the request arrives, and the request.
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
    handler_.dispatcher->submit(in_pieces(input.rest(), piece_size), protocol == kNative ? native_codec() : infer_codec,
                                mailbox);
    handler_.scheduler->wait();
    require(mailbox.deliveries == 1 && mailbox.reply, "there must be one answer");
    check_reply(*mailbox.reply, protocol);
  }

 private:
  Handler handler_{"cpu"};
  kserve::Models models_{handler_.settings};
};

/// An input is a byte that picks the back end, a batch with its size in front, 64 changes, and the client's shared
/// memory. A change is an offset and bits to flip there. The changes are made again and again while the server works.
class SharedTarget : public Target {
 public:
  std::vector<std::string> seeds() const override {
    std::vector<std::string> inputs;
    for (const RawEvent& raw : small_events()) {
      const OwnedHits hits = hits_of(raw);
      for (const Event& event : {Event{raw.fragments()}, Event{.fragments = {}, .hits = hits.view()}}) {
        const std::string request = native_request(event);
        v1::RequestBatch batch;
        batch.add_requests()->set_id(2);
        batch.set_memory_key(kKey);
        v1::SharedRequest& shared = *batch.add_shared();
        shared.mutable_request()->set_size(request.size());
        shared.mutable_reply_room()->set_offset(request.size());
        shared.mutable_reply_room()->set_size(kSpareBytes);
        std::string start = bytes_of<std::uint16_t>(batch.ByteSizeLong()) + batch.SerializeAsString();
        for (std::size_t i = 1; i <= kChanges; ++i)
          start += bytes_of(Change{static_cast<std::uint16_t>(i * 997), 0x11});
        for (const char backend : {'0', '1'}) inputs.push_back(std::string(1, backend).append(start).append(request));
      }
    }
    return inputs;
  }

  void run(Input input) override {
    Handler& handler = input.take<std::uint8_t>() % 2 == 0 ? on_cpu_ : on_a_device_;
    const Message batch = in_pieces(input.take_bytes(input.take<std::uint16_t>()), 7);
    const auto changes = input.take<std::array<Change, kChanges>>();
    // The memory is on the heap, so that ASan sees an access beyond it.
    const auto memory = std::make_shared<std::vector<std::byte>>(input.rest().size() + kSpareBytes);
    std::ranges::copy(std::as_bytes(std::span(input.rest())), memory->begin());
    std::vector<Message> requests;
    try {
      requests = requests_of(batch, [&](std::uint64_t key) {
        return key == kKey ? MemoryView{*memory, memory} : MemoryView();
      });
    } catch (const Error&) {
      return;
    }

    std::list<Mailbox> mailboxes;
    for (const Message& request : requests)
      handler.dispatcher->submit(request, native_codec(), mailboxes.emplace_back());
    for (int round = 0; round < 10'000 && !mailboxes.empty() && mailboxes.back().deliveries == 0; ++round) {
      for (const Change& change : changes)
        (*memory)[change.offset % memory->size()] ^= static_cast<std::byte>(change.bits);
    }
    handler.scheduler->wait();
    auto request = requests.begin();
    for (const Mailbox& mailbox : mailboxes) {
      require(mailbox.deliveries == 1 && mailbox.reply, "there must be one answer");
      const Reply& reply = *mailbox.reply;
      const std::span<std::byte> room = request++->reply_room;
      // The changes and other replies may have spoilt a reply in shared memory, so only its place is checked.
      if (!reply.is_shared()) check_reply(reply, kNative);
      require(!reply.is_shared() || (reply.bytes.data() == room.data() && reply.bytes.size() <= room.size()),
              "a reply must keep to its room");
    }
  }

 private:
  struct Change {
    std::uint16_t offset;
    std::uint16_t bits;
  };
  static constexpr std::size_t kChanges = 64;
  static constexpr std::uint64_t kKey = 1;
  static constexpr std::size_t kSpareBytes = 4096;  ///< after those of the input

  Handler on_cpu_{"cpu"};
  Handler on_a_device_{"checked"};
};

}  // namespace

std::unique_ptr<Target> make_requests_target() {
  return std::make_unique<RequestsTarget>();
}

std::unique_ptr<Target> make_shared_target() {
  return std::make_unique<SharedTarget>();
}

}  // namespace pixeltrack::fuzz
