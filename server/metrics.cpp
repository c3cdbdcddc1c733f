#include "server/metrics.h"

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cmath>
#include <ctime>
#include <fstream>
#include <mutex>
#include <set>
#include <vector>

#include "engine/catalogue/catalogue.h"
#include "engine/model/results.h"
#include "engine/monitor/monitor.h"
#include "engine/runtime/scheduler.h"
#include "server/codec.h"
#include "server/detector_metrics.h"

namespace pixeltrack {
namespace {

using prometheus::Counter;
using prometheus::Gauge;
using prometheus::Histogram;
using prometheus::Labels;

const auto started = std::chrono::steady_clock::now();
const auto started_on_calendar = std::chrono::system_clock::now();

/// A registry of time series. Each method returns the series with that name and those labels, and adds it if it is new.
struct Series {
  Counter& counter(const char* metric, const char* help, const Labels& labels = {}) {
    return prometheus::BuildCounter().Name(metric).Help(help).Register(registry).Add(labels);
  }
  Gauge& gauge(const char* metric, const char* help, const Labels& labels = {}) {
    return prometheus::BuildGauge().Name(metric).Help(help).Register(registry).Add(labels);
  }
  Histogram& histogram(const char* metric, const char* help, const Labels& labels, const std::vector<double>& bounds) {
    return prometheus::BuildHistogram().Name(metric).Help(help).Register(registry).Add(labels, bounds);
  }
  Histogram& times(const char* metric, const char* help) {
    return histogram(metric, help, {},
                     {0.0001, 0.0005, 0.001, 0.002, 0.003, 0.005, 0.0075, 0.01, 0.015, 0.02, 0.03, 0.05, 0.1, 0.2, 0.5,
                      1, 2, 5, 10});
  }
  /// A counter for each value of a label, in the order of `values`.
  std::vector<Counter*> counters(const char* metric, const char* help, const char* label,
                                 std::initializer_list<const char*> values) {
    std::vector<Counter*> list;
    for (const char* value : values) list.push_back(&counter(metric, help, {{label, value}}));
    return list;
  }

  prometheus::Registry registry;
};

Labels device_labels(const Backend& backend, Labels more = {}) {
  more.insert({{"backend", backend.name()}, {"device", std::to_string(backend.device_index())}});
  return more;
}

void sample_backend(const Backend& backend, Series& now) {
  for (const MemoryUse& use : backend.memory_use()) {
    const Labels labels = device_labels(backend, {{"kind", use.kind}});
    now.gauge("pixeltrack_allocator_live_bytes", "Memory in use.", labels).Set(use.live_bytes);
    now.gauge("pixeltrack_allocator_cached_bytes", "Memory kept for later use.", labels).Set(use.cached_bytes);
    now.counter("pixeltrack_allocator_hits_total", "Blocks taken from the cache.", labels).Increment(use.hits);
    now.counter("pixeltrack_allocator_misses_total", "Blocks asked of the runtime.", labels).Increment(use.misses);
  }
  for (const StageTime& stage : backend.stage_times().totals()) {
    now.counter("pixeltrack_stage_seconds_total", "Workers' time in each stage.",
                device_labels(backend, {{"stage", std::string(stage.name)}}))
        .Increment(stage.seconds);
  }
}

/// These two metrics have Triton's names. SuperSONIC scales on their ratio, which is the mean wait in the queue, so
/// events that gave up waiting count too.
void sample_preset(const std::string& model, const Metrics::PresetTotals& preset, Series& now) {
  const Labels labels = {{"model", model}, {"version", kModelVersion}};
  now.counter("nv_inference_exec_count", "Events that have left the queue.", labels)
      .Increment(preset.ok.queued + preset.failed.queued);
  now.counter("nv_inference_queue_duration_us", "Their time in the queue.", labels)
      .Increment((preset.ok.waited + preset.failed.waited) / std::chrono::microseconds(1));
}

void sample_process(Series& now) {
  double pages = 0;
  std::ifstream("/proc/self/statm") >> pages >> pages;  // the second is the resident size
  now.gauge("process_resident_memory_bytes", "Resident memory.").Set(pages * sysconf(_SC_PAGESIZE));
  now.counter("process_cpu_seconds_total", "User and system time.").Increment(1.0 * std::clock() / CLOCKS_PER_SEC);
  now.gauge("process_start_time_seconds", "Since the Unix epoch.")
      .Set(Metrics::Duration(started_on_calendar.time_since_epoch()).count());
}

}  // namespace

struct Metrics::State : Series {
  explicit State(const Backends& all_backends) : backends(all_backends) {
    for (const auto& backend : backends) add_backend(*backend);
  }

  /// The counters of events have no label for the device, so all devices of a back end share them.
  void add_backend(const Backend& backend) {
    // On a device, timing would make the host wait after each kernel.
    if (backend.name() == "cpu") backend.stage_times().enable();
    BackendSeries& series = by_backend.emplace_back();
    for (const Status status : kStatuses) {
      series.events.at(static_cast<std::size_t>(status)) =
          &counter("pixeltrack_events_total", "Events answered.",
                   {{"status", std::string(name(status))}, {"backend", backend.name()}});
    }
    series.batch_size = &histogram("pixeltrack_batch_size", "Events in each batch.", device_labels(backend),
                                   {1, 2, 4, 8, 16, 32, 64, 128, 256});
    gauge("pixeltrack_build_info", "Always 1; the labels describe the server.",
          {{"version", PIXELTRACK_VERSION}, {"backend", backend.name()}, {"device", backend.device()}})
        .Set(1);
  }

  /// Fills `now` with the series that are read afresh for each page, as opposed to those that events keep up to date.
  void sample(Series& now) {
    for (const auto& backend : backends) sample_backend(*backend, now);
    sample_process(now);
    const std::lock_guard lock(mutex);
    for (const auto& [model, totals] : presets) sample_preset(model, totals, now);
    const double time = Duration(std::chrono::system_clock::now().time_since_epoch()).count();
    now.gauge("pixeltrack_certificate_remaining_seconds",
              "Until the server's certificate expires; infinite without TLS.")
        .Set(certificate_expiry - time);
    for (const Labels& set : conditions) {
      now.gauge("pixeltrack_conditions_coverage_info", "Always 1; the labels say which runs a set covers.", set).Set(1);
      now.gauge("pixeltrack_conditions_info", "Always 1; the labels name a set of conditions in force.",
                {{"name", set.at("name")}, {"hash", set.at("hash")}})
          .Set(1);
    }
    for (const Labels& preset : preset_hashes) {
      now.gauge("pixeltrack_preset_info", "Always 1; the labels name a preset on offer.", preset).Set(1);
    }
    const Scheduler::Queued queued = scheduler != nullptr ? scheduler->queued() : Scheduler::Queued();
    now.gauge("pixeltrack_queued_events", "Events that wait for a worker.").Set(queued.events);
    now.gauge("pixeltrack_queued_bytes", "Size of their requests.").Set(queued.bytes);
    now.gauge("pixeltrack_workers", "Reconstruction threads.").Set(scheduler != nullptr ? scheduler->threads() : 0);
  }

  const Backends& backends;
  std::mutex mutex;  ///< guards the next four members
  const Scheduler* scheduler = nullptr;
  std::vector<Labels> conditions;
  std::vector<Labels> preset_hashes;
  std::map<std::string, PresetTotals> presets;

  std::atomic<double> certificate_expiry = HUGE_VAL;  ///< in seconds since the Unix epoch

  struct BackendSeries {
    std::array<Counter*, kStatuses.size()> events = {};
    Histogram* batch_size = nullptr;
  };
  std::vector<BackendSeries> by_backend;
  Monitor monitor;
  Counter& cancelled =
      counter("pixeltrack_cancelled_events_total", "Events dropped or stopped, as their call had gone.");
  Counter& slow = counter("pixeltrack_slow_events_total", "Events worked on for over server.slow_event_seconds.");
  Counter& request_bytes = counter("pixeltrack_request_bytes_total", "Size of the requests.");
  Counter& reply_bytes = counter("pixeltrack_reply_bytes_total", "Size of the replies.");
  Counter& shared_events = counter("pixeltrack_shared_events_total", "Events that came in shared memory.");
  Counter& hits = counter("pixeltrack_hits_total", "Hits found.");
  Counter& tracks = counter("pixeltrack_tracks_total", "Good tracks found.");
  Counter& vertices = counter("pixeltrack_vertices_total", "Vertices found.");
  std::vector<Counter*> refusals = counters("pixeltrack_refused_calls_total", "Unary calls and streams refused.",
                                            "reason", {"full", "draining", "unauthenticated"});
  std::vector<Counter*> cut_offs =
      counters("pixeltrack_cut_offs_total", "Calls and connections that the server closed.", "reason",
               {"stalled", "oversized", "connections"});
  std::vector<Counter*> reloads =
      counters("pixeltrack_reloads_total", "Reloads of the conditions, presets, certificates and tokens.", "outcome",
               {"ok", "refused"});
  std::vector<Counter*> saves = counters(
      "pixeltrack_saved_events_total", "Failed or slow events that were to be saved.", "outcome", {"saved", "dropped"});
  Gauge& in_flight = gauge("pixeltrack_events_in_flight", "Events queued or being worked on.");
  Gauge& held_events = gauge("pixeltrack_held_events", "Events in flight, and those whose replies wait to be read.");
  Gauge& held_bytes = gauge("pixeltrack_held_bytes", "Size of their requests or replies.");
  Gauge& shared_bytes = gauge("pixeltrack_shared_bytes", "Size of the memory that is shared with clients.");
  Gauge& waiting_calls = gauge("pixeltrack_waiting_calls", "Unary calls that wait to be read.");
  Gauge& open_streams = gauge("pixeltrack_open_streams", "Streams of events that are open.");
  Gauge& open_connections = gauge("pixeltrack_open_connections", "Connections to the gRPC port.");
  Gauge& ready = gauge("pixeltrack_ready", "1 while the server asks for events.");
  Histogram& wait = times("pixeltrack_queue_wait_seconds", "Time that an event waited for a worker.");
  Histogram& latency = times("pixeltrack_event_latency_seconds",
                             "Time from reading a request to having its reply, the wait in the queue included.");
};

Metrics::Metrics(const Backends& backends) : state_(std::make_unique<State>(backends)) {}

Metrics::~Metrics() = default;

std::string Metrics::page() const {
  Series now;
  state_->sample(now);
  const prometheus::TextSerializer serialiser;
  return serialiser.Serialize(state_->registry.Collect()) + serialiser.Serialize(now.registry.Collect()) +
         detector_metrics_page(state_->monitor);
}

Monitor& Metrics::monitor() const {
  return state_->monitor;
}

Metrics::Summary Metrics::summary() const {
  Summary summary;
  summary.ready = state_->ready.Value() > 0;
  summary.uptime_seconds = Duration(std::chrono::steady_clock::now() - started).count();
  summary.open_streams = static_cast<std::uint32_t>(state_->open_streams.Value());
  summary.events_in_flight = static_cast<std::uint64_t>(state_->in_flight.Value());
  for (const Status status : kStatuses) {
    // Devices of one back end share a counter, which must be added only once.
    std::set<const Counter*> counters;
    for (const auto& series : state_->by_backend) counters.insert(series.events.at(static_cast<std::size_t>(status)));
    std::uint64_t& events = summary.events[std::string(name(status))];
    for (const Counter* counter : counters) events += static_cast<std::uint64_t>(counter->Value());
    summary.events_answered += events;
  }
  return summary;
}

Metrics::PresetTotals Metrics::preset_totals(const std::string& preset) const {
  const std::lock_guard lock(state_->mutex);
  return state_->presets.at(preset);
}

void Metrics::event_accepted(std::size_t request_bytes, bool in_shared_memory) {
  if (in_shared_memory) state_->shared_events.Increment();
  state_->in_flight.Increment();
  state_->request_bytes.Increment(request_bytes);
}

void Metrics::event_waited(Duration in_queue) {
  state_->wait.Observe(in_queue.count());
}

void Metrics::event_answered(std::size_t backend, const Result& result, std::size_t reply_bytes, Duration latency) {
  State& state = *state_;
  state.by_backend.at(backend).events.at(static_cast<std::size_t>(result.status))->Increment();
  state.latency.Observe(latency.count());
  state.reply_bytes.Increment(reply_bytes);
  state.hits.Increment(result.counts.hits);
  state.tracks.Increment(result.counts.tracks);
  state.vertices.Increment(result.counts.vertices);
  state.in_flight.Decrement();
}

void Metrics::event_cancelled() {
  state_->cancelled.Increment();
  state_->in_flight.Decrement();
}

void Metrics::waiting_call_cancelled(Duration waited) {
  state_->cancelled.Increment();
  event_waited(waited);
}

void Metrics::event_was_slow() {
  state_->slow.Increment();
}

void Metrics::preset_used(const std::string& preset, bool ok, std::optional<Duration> in_queue, Duration latency) {
  const std::lock_guard lock(state_->mutex);
  PresetTotals& totals = state_->presets.at(preset);
  totals.last_event = std::chrono::system_clock::now();
  PresetTotals::Sums& sums = ok ? totals.ok : totals.failed;
  ++sums.events;
  sums.queued += in_queue ? 1 : 0;
  sums.waited += in_queue.value_or(Duration::zero());
  sums.latency += latency;
}

void Metrics::event_saved(bool saved) {
  state_->saves.at(saved ? 0 : 1)->Increment();
}

void Metrics::batch_done(std::size_t backend, std::size_t events) {
  state_->by_backend.at(backend).batch_size->Observe(events);
}

void Metrics::call_refused(Refusal reason) {
  state_->refusals.at(static_cast<std::size_t>(reason))->Increment();
}

void Metrics::cut_off(CutOff reason) {
  state_->cut_offs.at(static_cast<std::size_t>(reason))->Increment();
}

void Metrics::reloaded(bool ok) {
  state_->reloads.at(ok ? 0 : 1)->Increment();
}

void Metrics::watch(const Scheduler* scheduler) {
  const std::lock_guard lock(state_->mutex);
  state_->scheduler = scheduler;
}

void Metrics::set_presets(std::span<const Preset> presets) {
  const std::lock_guard lock(state_->mutex);
  for (const Preset& preset : presets) state_->presets.try_emplace(preset.name);
  state_->preset_hashes.clear();
  for (const Preset& preset : presets) state_->preset_hashes.push_back({{"name", preset.name}, {"hash", preset.hash}});
}

void Metrics::set_conditions(std::span<const ConditionsSet> sets) {
  const std::lock_guard lock(state_->mutex);
  state_->conditions.clear();
  for (const ConditionsSet& set : sets) {
    state_->conditions.push_back({{"name", set.name}, {"hash", set.hash}, {"covers", set.covers}});
  }
}

void Metrics::set_held(std::size_t events, std::size_t bytes) {
  state_->held_events.Set(events);
  state_->held_bytes.Set(bytes);
}

void Metrics::add_shared_bytes(std::int64_t change) {
  state_->shared_bytes.Increment(change);
}

void Metrics::set_certificate_expiry(std::optional<std::chrono::sys_seconds> expiry) {
  state_->certificate_expiry = expiry ? Duration(expiry->time_since_epoch()).count() : HUGE_VAL;
}

void Metrics::set_waiting_calls(std::size_t calls) {
  state_->waiting_calls.Set(calls);
}

void Metrics::set_open_streams(std::size_t streams) {
  state_->open_streams.Set(streams);
}

void Metrics::set_open_connections(std::size_t connections) {
  state_->open_connections.Set(connections);
}

void Metrics::set_ready(bool ready) {
  state_->ready.Set(ready ? 1 : 0);
}

}  // namespace pixeltrack
