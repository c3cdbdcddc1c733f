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
  /// Serves /metrics on `address`, or throws `Error`. The back ends must outlive it.
  Metrics(const Address& address, const Backends& backends);
  ~Metrics();

  /// With the port that the system chose.
  Address address() const;

  void event_accepted(std::size_t request_bytes);
  /// Here `backend` is a place in `backends`.
  void event_answered(std::size_t backend, const Result& result, std::size_t reply_bytes,
                      std::chrono::duration<double> latency);
  void batch_done(std::size_t backend, std::size_t events);
  void set_open_streams(std::size_t streams);
  void call_refused();

  std::uint64_t events_answered() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace pixeltrack
