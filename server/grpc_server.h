// The gRPC listener, with the pixeltrack.v1, health and reflection services.
#pragma once

#include <memory>

#include "engine/model/settings.h"
#include "engine/runtime/backend.h"
#include "server/address.h"
#include "server/metrics.h"

namespace pixeltrack {

/// Sends gRPC's own messages to spdlog.
void route_grpc_log();

class GrpcServer {
 public:
  /// Serves from now on, or throws `Error`. The back end and the metrics must outlive it.
  GrpcServer(const Address& address, const Settings& settings, const Backend& backend, Metrics& metrics);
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
