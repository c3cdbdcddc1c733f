// The gRPC port, with the pixeltrack.v1, KServe, health and reflection services.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "engine/model/settings.h"
#include "engine/runtime/backend.h"
#include "engine/system/file_stamps.h"
#include "server/address.h"
#include "server/grpc/access.h"
#include "server/metrics.h"

namespace pixeltrack {

class GrpcServer {
 public:
  using OnFault = std::function<void(const std::string& cause)>;

  /// Loads the conditions, warms the workers up and then serves, or throws `Error`. The back ends and the metrics must
  /// outlive it. If a back end fails, health turns to "not serving" and `on_fault` is called, on some worker's thread.
  GrpcServer(const Address& address, const Access& access, const Settings& settings, const Backends& backends,
             Metrics& metrics, const OnFault& on_fault = nullptr);
  /// Turns health to "not serving" and answers the events that were accepted. Calls that are still open after
  /// `server.drain_seconds` are cut off, which stops their work.
  ~GrpcServer();

  /// Later events get these conditions. See `Dispatcher::reload`. For one thread at a time.
  void reload(const std::vector<ConditionsSource>& conditions, const FileStamps& stamps);
  std::vector<ConditionsSet> conditions() const;

  /// With the port that the system chose.
  Address address() const;
  int threads() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace pixeltrack
