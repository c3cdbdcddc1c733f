// The counters, gauges and histograms that the server shows to Prometheus. docs/service.md lists them.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "engine/runtime/backend.h"

namespace pixeltrack {

struct ConditionsSet;
class Monitor;
struct Preset;
class Scheduler;

/// Why a call was refused.
enum class Refusal { kFull, kDraining, kUnauthenticated };
/// Why a call or a connection was closed.
enum class CutOff { kStalled, kOversized, kConnections };

/// Any thread may call any method. No client's text becomes a label.
class Metrics {
 public:
  using Duration = std::chrono::duration<double>;

  struct Summary {
    bool ready = false;
    double uptime_seconds = 0;
    std::uint32_t open_streams = 0;
    std::uint64_t events_in_flight = 0;
    std::uint64_t events_answered = 0;
    std::map<std::string, std::uint64_t> events;  ///< by status
  };

  /// Totals over the events of one preset, whether they came through our own API or KServe's.
  struct PresetTotals {
    struct Sums {
      std::uint64_t events = 0;
      std::uint64_t queued = 0;  ///< the events that got as far as the queue
      Duration waited = {};
      Duration latency = {};
    };

    Sums ok = {};
    Sums failed = {};  ///< includes the cancelled events
    std::chrono::system_clock::time_point last_event = {};
  };

  /// The back ends must outlive this object.
  explicit Metrics(const Backends& backends);
  ~Metrics();

  /// The text of /metrics, in Prometheus's format.
  std::string page() const;
  Summary summary() const;
  /// Of the detector and the beam. Its figures are part of `page`.
  Monitor& monitor() const;
  /// Here and below, `preset` is a name that `set_presets` has been given at some time.
  PresetTotals preset_totals(const std::string& preset) const;

  void event_accepted(std::size_t request_bytes, bool in_shared_memory);
  void event_waited(Duration in_queue);
  /// Here and in `batch_done`, `backend` is an index into the constructor's `backends`.
  void event_answered(std::size_t backend, const Result& result, std::size_t reply_bytes, Duration latency);
  void event_cancelled();
  /// A unary call that has gone while it waited for a place counts as a cancelled event, though it was never read.
  void waiting_call_cancelled(Duration waited);
  void event_was_slow();
  void preset_used(const std::string& preset, bool ok, std::optional<Duration> in_queue, Duration latency);
  void event_saved(bool saved);
  void batch_done(std::size_t backend, std::size_t events);
  void call_refused(Refusal reason);
  void cut_off(CutOff reason);
  void reloaded(bool ok);

  /// Shows the scheduler's queue and workers. Call this with null before the scheduler is destroyed.
  void watch(const Scheduler* scheduler);
  /// The totals of a preset outlast a reload, even one that removes it.
  void set_presets(std::span<const Preset> presets);
  void set_conditions(std::span<const ConditionsSet> sets);
  void set_held(std::size_t events, std::size_t bytes);
  /// `change` may be negative.
  void add_shared_bytes(std::int64_t change);
  /// Nothing for a server without TLS.
  void set_certificate_expiry(std::optional<std::chrono::sys_seconds> expiry);
  void set_waiting_calls(std::size_t calls);
  void set_open_streams(std::size_t streams);
  void set_open_connections(std::size_t connections);
  void set_ready(bool ready);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace pixeltrack
