// What an event costs: in each stage, and on its way to and from the wire.
#include "backends/registry.h"
#include "data/nominal_detector.h"
#include "data/simulator.h"
#include "pixeltrack/error.h"
#include "pixeltrack/v1/reconstruction.pb.h"
#include "proto/messages.h"
#include "tests/benchmarks/definitions.h"

namespace pixeltrack::bench {
namespace {

const Conditions& conditions() {
  static const Conditions nominal = sim::nominal_conditions();
  return nominal;
}

/// At pile-up 50. One event alone would teach the processor its branches.
const std::vector<RawEvent>& sample() {
  static const std::vector<RawEvent> events = [] {
    const sim::Simulator simulator(conditions(), {});
    std::vector<RawEvent> simulated(8);
    for (std::size_t i = 0; i < simulated.size(); ++i) simulated[i] = simulator.simulate(i + 1).raw;
    return simulated;
  }();
  return events;
}

/// One worker, and a batch for it.
class Reconstruction {
 public:
  Reconstruction(const std::string& name, std::span<const RawEvent> raw) : results_(raw.size()) {
    Settings settings;
    settings.runtime.backend = name;
    backend_ = make_backend(conditions(), settings);
    worker_ = backend_->make_worker();
    for (const RawEvent& event : raw) events_.push_back({.fragments = event.fragments()});
    for (std::size_t i = 0; i < raw.size(); ++i) batch_.push_back({&events_[i], &results_[i]});
    run();
  }

  void run() {
    worker_->reconstruct(batch_);
    for (const Result& result : results_) {
      if (result.status != Status::kOk) throw Error(result.message);
    }
  }
  StageTimes& stage_times() const { return backend_->stage_times(); }
  const Result& first_result() const { return results_.front(); }

 private:
  std::unique_ptr<Backend> backend_;
  std::unique_ptr<Worker> worker_;
  std::vector<Event> events_;
  std::vector<Result> results_;
  std::vector<Work> batch_;
};

void empty_event(benchmark::State& state, const std::string& backend) {
  Reconstruction reconstruction(backend, std::array{RawEvent()});
  for ([[maybe_unused]] auto round : state) reconstruction.run();
}

void batch(benchmark::State& state, const std::string& backend) {
  Reconstruction reconstruction(backend, sample());
  for ([[maybe_unused]] auto round : state) reconstruction.run();
}

void stages(benchmark::State& state, const std::string& backend) {
  Reconstruction reconstruction(backend, sample());
  reconstruction.stage_times().enable();
  for ([[maybe_unused]] auto round : state) reconstruction.run();
  for (const auto& [stage, seconds] : reconstruction.stage_times().totals()) {
    state.counters[std::string(stage) + "_us"] = {1e6 * seconds / static_cast<double>(sample().size()),
                                                  benchmark::Counter::kAvgIterations};
  }
}

void write_request(benchmark::State& state, const std::string& /*backend*/) {
  const Event event = {.fragments = sample().front().fragments()};
  v1::ReconstructRequest request;
  std::string bytes;
  for ([[maybe_unused]] auto round : state) {
    encode_request({}, event, request);
    request.SerializeToString(&bytes);
  }
}

void read_request(benchmark::State& state, const std::string& /*backend*/) {
  v1::ReconstructRequest request;
  encode_request({}, {.fragments = sample().front().fragments()}, request);
  const std::string bytes = request.SerializeAsString();
  std::vector<Fragment> fragments;
  for ([[maybe_unused]] auto round : state) {
    request.ParseFromString(bytes);
    decode_request(request, fragments);
  }
}

Result typical_result() {
  return Reconstruction("cpu", std::span(sample()).first(1)).first_result();
}

void write_reply(benchmark::State& state, const std::string& /*backend*/) {
  const Result result = typical_result();
  v1::ReconstructReply reply;
  std::string bytes;
  for ([[maybe_unused]] auto round : state) {
    encode_reply(1, result, reply);
    reply.SerializeToString(&bytes);
  }
}

void read_reply(benchmark::State& state, const std::string& /*backend*/) {
  Result result = typical_result();
  v1::ReconstructReply reply;
  encode_reply(1, result, reply);
  const std::string bytes = reply.SerializeAsString();
  for ([[maybe_unused]] auto round : state) {
    reply.ParseFromString(bytes);
    decode_reply(reply, result);
  }
}

}  // namespace

std::vector<Definition> event_benchmarks() {
  return {
      {"empty_event", Scope::kBackends, "an event without data: the cost of passing through every stage", empty_event},
      {"batch", Scope::kBackends, "eight simulated events at pile-up 50, on one worker", batch},
      {"stages", Scope::kBackends, "the same, with a counter of µs per event for each stage or kernel", stages},
      {"write_request", Scope::kHost, "from one of those events to the bytes of its request", write_request},
      {"read_request", Scope::kHost, "the way back, through protobuf's parser", read_request},
      {"write_reply", Scope::kHost, "from its result to the bytes of its reply", write_reply},
      {"read_reply", Scope::kHost, "the way back", read_reply}};
}

}  // namespace pixeltrack::bench
