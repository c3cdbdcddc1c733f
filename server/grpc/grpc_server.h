// The gRPC port, with the pixeltrack.v1, KServe, health and reflection services.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "engine/model/settings.h"
#include "engine/runtime/backend.h"
#include "engine/system/file_stamps.h"
#include "server/access.h"
#include "server/address.h"
#include "server/metrics.h"

namespace pixeltrack {

class GrpcServer {
 public:
  using OnFault = std::function<void(const std::string& cause)>;

  /// Loads the conditions, warms the workers up, answers a call of its own and then serves, or throws `Error`. The back
  /// ends and the metrics must outlive it. If a back end fails, health turns to "not serving" and `on_fault` is called,
  /// on some worker's thread.
  GrpcServer(const Address& address, const Access& access, const Settings& settings, const Backends& backends,
             Metrics& metrics, const OnFault& on_fault = nullptr);
  /// Turns health to "not serving" and answers the events that were accepted. Calls that are still open after
  /// `server.drain_seconds` are cut off, which stops their work.
  ~GrpcServer();

  /// Turns health to "not serving" for good, and goes on serving.
  void stop_being_ready();

  /// Later events get the conditions and presets of `settings`, and later calls and connections meet `access`. Throws
  /// `Error` and changes nothing if either is refused; see `Dispatcher::reload`. The other settings must be those in
  /// force. This and `settings` are for one thread at a time.
  void reload(const Settings& settings, const Access& access, const FileStamps& stamps);
  const Settings& settings() const;
  std::vector<ConditionsSet> conditions() const;

  /// With the port that the system chose.
  Address address() const;
  int threads() const;

 private:
  struct State;

  void stop();

  std::unique_ptr<State> state_;
};

}  // namespace pixeltrack
