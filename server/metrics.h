// What the server shows to Prometheus (docs/service.md).
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>

#include "engine/runtime/backend.h"
#include "server/address.h"

namespace pixeltrack {

/// Any thread may call any method. Every series exists from the start, and no client decides a label.
class Metrics {
 public:
  /// Serves /metrics on `address`, or throws `Error`.
  Metrics(const Address& address, const Backend& backend);
  ~Metrics();

  /// With the port that the system chose.
  Address address() const;

  void event_accepted(std::size_t request_bytes);
  void event_answered(const Result& result, std::size_t reply_bytes, std::chrono::duration<double> latency);
  void set_open_streams(std::size_t streams);
  void call_refused();

  std::uint64_t events_answered() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace pixeltrack
