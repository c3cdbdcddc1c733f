// Any bytes through the server's handler of requests. Each gets exactly one answer, and never the status `failed`.
//
// An input is a byte that picks the protocol, the size of the pieces in which the request arrives, and the request.
#include <atomic>

#include "backends/registry.h"
#include "engine/io/conditions_files.h"
#include "pixeltrack/v1/reconstruction.pb.h"
#include "server/dispatcher.h"
#include "tests/fuzz/target.h"
#include "tests/support/engine.h"
#include "tests/support/files.h"

namespace pixeltrack::fuzz {
namespace {

class Mailbox : public Recipient {
 public:
  bool has_gone() const override { return false; }
  void deliver(std::optional<Reply> answer, std::size_t /*held_bytes*/) override {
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

class RequestsTarget : public Target {
 public:
  std::vector<std::string> seeds() const override {
    std::vector<std::string> inputs;
    for (const RawEvent& raw : small_events()) {
      v1::ReconstructRequest request;
      encode_request({1, 2, 3, 4}, {raw.fragments(), BeamSpot(), test::kEverything}, request);
      request.set_preset("other");
      request.set_time_budget_us(60'000'000);
      inputs.push_back(bytes_of<std::uint8_t>(0) + bytes_of<std::uint16_t>(999) + request.SerializeAsString());
    }
    return inputs;
  }

  void run(Input input) override {
    input.take<std::uint8_t>();
    const std::size_t piece_size = input.take<std::uint16_t>() + 1;
    Mailbox mailbox;
    dispatcher_.submit(in_pieces(input.rest(), piece_size), native_codec(), mailbox);
    scheduler_.wait();
    require(mailbox.deliveries == 1 && mailbox.reply, "there must be one answer");
    v1::ReconstructReply reply;
    require(reply.ParseFromArray(mailbox.reply->bytes.get(), static_cast<int>(mailbox.reply->size)),
            "the reply must parse");
    Result result;
    decode_reply(reply, result);
    require(result.status != Status::kFailed, result.message);
  }

 private:
  test::TemporaryFolder folder_;
  Settings settings_ = served_settings(folder_.path());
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
