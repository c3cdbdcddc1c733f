// The gRPC listener, with the pixeltrack.v1, health and reflection services.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "engine/model/settings.h"
#include "engine/runtime/backend.h"
#include "server/address.h"
#include "server/metrics.h"

namespace pixeltrack {

/// Sends gRPC's own messages to spdlog.
void route_grpc_log();

class GrpcServer {
 public:
  using OnFault = std::function<void(const std::string& cause)>;

  /// Serves from now on, or throws `Error`. The back ends and the metrics must outlive it. If a back end fails, health
  /// turns to "not serving" and `on_fault` is called, on some worker's thread.
  GrpcServer(const Address& address, const Settings& settings, const Backends& backends, Metrics& metrics,
             const OnFault& on_fault = nullptr);
  /// Turns health to "not serving" and answers the events that were accepted. Calls that are still open after
  /// `server.drain_seconds` are cut off.
  ~GrpcServer();

  /// With the port that the system chose.
  Address address() const;
  int threads() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace pixeltrack
