// Benchmarks of the time that an event takes in each stage, and to encode and decode its request and its reply.
#include <algorithm>
#include <cstring>
#include <ctime>

#include "backends/registry.h"
#include "data/nominal_detector.h"
#include "data/raw_encoder.h"
#include "data/simulator.h"
#include "engine/monitor/monitor.h"
#include "pixeltrack/error.h"
#include "pixeltrack/v1/reconstruction.pb.h"
#include "proto/messages.h"
#include "proto/wire.h"
#include "server/codec.h"
#include "server/detector_metrics.h"
#include "tests/benchmarks/definitions.h"
#include "tests/service/whole_messages.h"

namespace pixeltrack::bench {
namespace {

const Conditions& conditions() {
  static const Conditions nominal = sim::nominal_conditions();
  return nominal;
}

/// Events at pile-up 50. There are several because the processor would learn the branches of a single event.
const std::vector<RawEvent>& sample() {
  static const std::vector<RawEvent> events = [] {
    const sim::Simulator simulator(conditions(), {});
    std::vector<RawEvent> simulated(8);
    for (std::size_t i = 0; i < simulated.size(); ++i) simulated[i] = simulator.simulate(i + 1).raw;
    return simulated;
  }();
  return events;
}

/// One worker of a back end, with a batch of events that it reconstructs again at each `run`.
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

double thread_seconds() {
  timespec now = {};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return static_cast<double>(now.tv_sec) + 1e-9 * static_cast<double>(now.tv_nsec);
}

/// Every FED reports a disabled link, amid its words.
RawEvent with_disabled_links(const RawEvent& sound) {
  RawEvent event;
  for (const Fragment& fragment : sound.fragments()) {
    std::vector<std::uint32_t> words(fragment.bytes.size() / 4 - 4);
    std::memcpy(words.data(), &fragment.bytes[8], 4 * words.size());
    words.insert(words.begin() + std::ssize(words) / 2, sim::payload_word(1, 25, 0, 0));
    event.add(fragment.fed, sim::make_fragment(fragment.fed, words));
  }
  return event;
}

/// Each round reconstructs the sample in four ways, one after another. The counters are the medians of their ratios.
void monitoring(benchmark::State& state, const std::string& /*backend*/) {
  Settings settings;
  settings.runtime.backend = "cpu";
  const std::unique_ptr<Backend> backend = make_backend(conditions(), settings);
  const std::unique_ptr<Worker> worker = backend->make_worker();
  const Monitor::Layout layout = std::make_shared<DetectorLayout>(make_layout(conditions(), {}));
  std::vector<RawEvent> faulty(sample().size());
  std::ranges::transform(sample(), faulty.begin(), with_disabled_links);
  Result result;
  Census census;
  // Where the events lie in memory changes their time by some percent, so each way first copies them to this one place.
  std::vector<RawEvent> copies = faulty;
  const auto seconds_for = [&](const std::vector<RawEvent>& events, Monitor* monitor, std::uint32_t lumisection) {
    copies = events;
    const double start = thread_seconds();
    for (const RawEvent& raw : copies) {
      const Event event = {.fragments = raw.fragments()};
      census.wants_module_hits = monitor != nullptr && monitor->wants_module_hits();
      const Work work = {.event = &event, .result = &result, .census = monitor != nullptr ? &census : nullptr};
      worker->reconstruct({&work, 1});
      if (monitor != nullptr) monitor->record({layout, {1, lumisection}, result, {}, census}, {});
    }
    return thread_seconds() - start;
  };

  Monitor sampling;
  Monitor full;
  for (Monitor* monitor : {&sampling, &full}) monitor->expect({&layout, 1});
  for (std::uint64_t i = 0; i < Monitor::kModuleEvents; i += sample().size()) seconds_for(sample(), &full, 1);
  std::map<std::string, std::vector<double>> ratios;
  std::uint32_t rounds = 0;
  for ([[maybe_unused]] auto round : state) {
    const double plain = seconds_for(sample(), nullptr, 0);
    ratios["first_events"].push_back(seconds_for(sample(), &sampling, rounds++ / 7) / plain);
    ratios["later_events"].push_back(seconds_for(sample(), &full, 1) / plain);
    ratios["disabled_links"].push_back(seconds_for(faulty, &full, 1) / plain);
  }
  for (auto& [name, all] : ratios) {
    std::ranges::sort(all);
    state.counters[name + "_percent"] = 100 * (all[all.size() / 2] - 1);
  }
  for (const char* counter : {"page_with_fit_ms", "page_ms"}) {
    const double start = thread_seconds();
    detector_metrics_page(sampling);
    state.counters[counter] = 1e3 * (thread_seconds() - start);
  }
}

void write_request(benchmark::State& state, const std::string& /*backend*/) {
  const Event event = {.fragments = sample().front().fragments()};
  v1::ReconstructRequest request;
  std::vector<std::byte> bytes;
  for ([[maybe_unused]] auto round : state) {
    encode_head({}, event, request);
    bytes.resize(request.ByteSizeLong() + input_bytes(event));
    write_input(event, write_fields(request, bytes.data()));
  }
}

void read_request(benchmark::State& state, const std::string& /*backend*/) {
  v1::ReconstructRequest message;
  encode_request({}, {.fragments = sample().front().fragments()}, message);
  const std::string bytes = message.SerializeAsString();
  // gRPC hands a message over in pieces, and the codec copies each fragment that lies across two of them. The size here
  // is the default for a frame of HTTP/2.
  constexpr std::size_t kPieceBytes = 16 << 10;
  std::vector<Piece> pieces;
  for (Piece rest = std::as_bytes(std::span(bytes)); !rest.empty(); rest = rest.subspan(pieces.back().size())) {
    pieces.push_back(rest.first(std::min(kPieceBytes, rest.size())));
  }
  Request request;
  for ([[maybe_unused]] auto round : state) native_codec().decode(PieceReader(pieces), request);
  if (request.event.fragments.size() != sample().front().fragments().size()) throw Error("the codec lost fragments");
}

Result typical_result() {
  return Reconstruction("cpu", std::span(sample()).first(1)).first_result();
}

void write_reply(benchmark::State& state, const std::string& /*backend*/) {
  const Result result = typical_result();
  const Request request = {};
  for ([[maybe_unused]] auto round : state) native_codec().encode(request, {result, nullptr});
}

void read_reply(benchmark::State& state, const std::string& /*backend*/) {
  Result result = typical_result();
  v1::ReconstructReply reply;
  encode_reply(1, result, reply);
  const std::string bytes = reply.SerializeAsString();
  const Piece whole = std::as_bytes(std::span(bytes));
  for ([[maybe_unused]] auto round : state) {
    read_head(PieceReader({&whole, 1}), reply);
    decode_reply(reply, PieceReader({&whole, 1}), result);
  }
}

}  // namespace

std::vector<Definition> event_benchmarks() {
  return {
      {"empty_event", Scope::kBackends, "an event without data: the cost of passing through every stage", empty_event},
      {"batch", Scope::kBackends, "eight simulated events at pile-up 50, on one worker", batch},
      {"stages", Scope::kBackends, "the same, with a counter of µs per event for each stage or kernel", stages},
      {"monitoring", Scope::kHost, "what watching the detector adds to those events on `cpu`, in counters", monitoring},
      {"write_request", Scope::kHost, "from one of those events to the bytes of its request", write_request},
      {"read_request", Scope::kHost, "from those bytes, in pieces of 16 KiB, to the event, by the server's codec",
       read_request},
      {"write_reply", Scope::kHost, "from its result to the bytes of its reply, by the server's codec", write_reply},
      {"read_reply", Scope::kHost, "from those bytes to the result, as a client reads them", read_reply}};
}

}  // namespace pixeltrack::bench
