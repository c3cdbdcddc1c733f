#include "server/metrics.h"

#include <fmt/core.h>
#include <prometheus/counter.h>
#include <prometheus/exposer.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>

#include <array>
#include <exception>
#include <string>
#include <thread>

#include "engine/model/results.h"
#include "pixeltrack/error.h"

namespace pixeltrack {
namespace {

prometheus::Labels device_labels(const Backend& backend) {
  return {{"backend", backend.name()}, {"device", std::to_string(backend.device_index())}};
}

/// Asks the allocators at each scrape.
class MemoryMetrics final : public prometheus::Collectable {
 public:
  explicit MemoryMetrics(const Backends& backends) : backends_(backends) {}

  std::vector<prometheus::MetricFamily> Collect() const override {  // NOLINT(readability-identifier-naming)
    prometheus::Registry registry;
    const auto gauge = [&](const char* metric, const char* help, const prometheus::Labels& labels, std::int64_t value) {
      prometheus::BuildGauge().Name(metric).Help(help).Register(registry).Add(labels).Set(static_cast<double>(value));
    };
    const auto counter = [&](const char* metric, const char* help, const prometheus::Labels& labels,
                             std::int64_t value) {
      prometheus::BuildCounter().Name(metric).Help(help).Register(registry).Add(labels).Increment(
          static_cast<double>(value));
    };
    for (const auto& backend : backends_) {
      for (const MemoryUse& use : backend->memory_use()) {
        prometheus::Labels labels = device_labels(*backend);
        labels["memory"] = use.kind;
        gauge("pixeltrack_allocator_live_bytes", "Memory in use.", labels, use.live_bytes);
        gauge("pixeltrack_allocator_cached_bytes", "Memory kept for later use.", labels, use.cached_bytes);
        counter("pixeltrack_allocator_hits_total", "Blocks taken from the cache.", labels, use.hits);
        counter("pixeltrack_allocator_misses_total", "Blocks asked of the runtime.", labels, use.misses);
      }
    }
    return registry.Collect();
  }

 private:
  const Backends& backends_;
};

}  // namespace

struct Metrics::State {
  State(const Address& requested, const Backends& backends)
      : memory(std::make_shared<MemoryMetrics>(backends)), exposer(requested.text()), address(requested) {
    for (const auto& backend : backends) add_backend(*backend);
    auto& by_type = counters("pixeltrack_faults_total", "Faulty fragments and words in the raw data.");
    for (int type = 0; type < kFaultTypes; ++type) {
      faults.at(type) = &by_type.Add({{"type", std::string(name(static_cast<FaultType>(type)))}});
    }
    exposer.RegisterCollectable(memory);
    exposer.RegisterCollectable(registry);
    address.port = exposer.GetListeningPorts().at(0);
  }

  /// The devices of one back end share its counters of events.
  void add_backend(const Backend& backend) {
    BackendSeries& series = by_backend.emplace_back();
    for (const Status status : kStatuses) {
      series.events.at(static_cast<std::size_t>(status)) =
          &counters("pixeltrack_events_total", "Events answered.")
               .Add({{"status", std::string(name(status))}, {"backend", backend.name()}});
    }
    series.batch_size = &prometheus::BuildHistogram()
                             .Name("pixeltrack_batch_size")
                             .Help("Events in each batch.")
                             .Register(*registry)
                             .Add(device_labels(backend), std::vector<double>{1, 2, 4, 8, 16, 32, 64, 128, 256});
    gauges("pixeltrack_build_info", "Always 1; the labels describe the server.")
        .Add({{"version", PIXELTRACK_VERSION}, {"backend", backend.name()}, {"device", backend.device()}})
        .Set(1);
  }

  prometheus::Family<prometheus::Counter>& counters(const char* metric, const char* help) const {
    return prometheus::BuildCounter().Name(metric).Help(help).Register(*registry);
  }
  prometheus::Family<prometheus::Gauge>& gauges(const char* metric, const char* help) const {
    return prometheus::BuildGauge().Name(metric).Help(help).Register(*registry);
  }

  std::shared_ptr<prometheus::Registry> registry = std::make_shared<prometheus::Registry>();
  std::shared_ptr<MemoryMetrics> memory;
  prometheus::Exposer exposer;
  Address address;

  struct BackendSeries {
    std::array<prometheus::Counter*, kStatuses.size()> events = {};
    prometheus::Histogram* batch_size = nullptr;
  };
  std::vector<BackendSeries> by_backend;
  std::array<prometheus::Counter*, kFaultTypes> faults = {};
  prometheus::Counter& request_bytes = counters("pixeltrack_request_bytes_total", "Size of the requests.").Add({});
  prometheus::Counter& reply_bytes = counters("pixeltrack_reply_bytes_total", "Size of the replies.").Add({});
  prometheus::Counter& hits = counters("pixeltrack_hits_total", "Hits found.").Add({});
  prometheus::Counter& tracks = counters("pixeltrack_tracks_total", "Good tracks found.").Add({});
  prometheus::Counter& vertices = counters("pixeltrack_vertices_total", "Vertices found.").Add({});
  prometheus::Counter& refused_calls =
      counters("pixeltrack_refused_calls_total", "Unary calls and streams refused at their limit.").Add({});
  prometheus::Gauge& in_flight = gauges("pixeltrack_events_in_flight", "Events queued or being worked on.").Add({});
  prometheus::Gauge& open_streams = gauges("pixeltrack_open_streams", "Streams of events that are open.").Add({});
  prometheus::Histogram& latency =
      prometheus::BuildHistogram()
          .Name("pixeltrack_event_latency_seconds")
          .Help("Time from reading a request to having its reply, the wait in the queue included.")
          .Register(*registry)
          .Add({}, std::vector{0.0005, 0.001, 0.002, 0.003, 0.005, 0.0075, 0.01, 0.015, 0.02, 0.03, 0.05, 0.1, 0.2, 0.5,
                               1.0, 2.0, 5.0, 10.0});
};

Metrics::Metrics(const Address& address, const Backends& backends) {
  try {
    state_ = std::make_unique<State>(address, backends);
  } catch (const std::exception& error) {
    // Debian builds the HTTP library without IPv6, and the library does not say so.
    const char* cause = address.host.starts_with('[') ? "give an IPv4 address." : error.what();
    throw Error(fmt::format("cannot listen for metrics on `{}`: {}", address.text(), cause));
  }
}

Metrics::~Metrics() {
  // The HTTP server sees that it should stop only when a connection comes, or else after up to 2 s.
  const std::jthread waker([address = state_->address](const std::stop_token& stopped) {
    do {
      std::this_thread::sleep_for(std::chrono::milliseconds(5));
    } while (!stopped.stop_requested() && knock(address));
  });
  state_.reset();
}

Address Metrics::address() const {
  return state_->address;
}

void Metrics::event_accepted(std::size_t request_bytes) {
  state_->in_flight.Increment();
  state_->request_bytes.Increment(static_cast<double>(request_bytes));
}

void Metrics::event_answered(std::size_t backend, const Result& result, std::size_t reply_bytes,
                             std::chrono::duration<double> latency) {
  State& state = *state_;
  state.by_backend.at(backend).events.at(static_cast<std::size_t>(result.status))->Increment();
  state.latency.Observe(latency.count());
  state.reply_bytes.Increment(static_cast<double>(reply_bytes));
  state.hits.Increment(result.counts.hits);
  state.tracks.Increment(result.counts.tracks);
  state.vertices.Increment(result.counts.vertices);
  for (const Fault& fault : result.faults)
    state.faults.at(static_cast<std::size_t>(fault.type))->Increment(fault.count);
  state.in_flight.Decrement();
}

void Metrics::batch_done(std::size_t backend, std::size_t events) {
  state_->by_backend.at(backend).batch_size->Observe(static_cast<double>(events));
}

void Metrics::set_open_streams(std::size_t streams) {
  state_->open_streams.Set(static_cast<double>(streams));
}

void Metrics::call_refused() {
  state_->refused_calls.Increment();
}

std::uint64_t Metrics::events_answered() const {
  return state_->latency.Collect().histogram.sample_count;
}

}  // namespace pixeltrack
