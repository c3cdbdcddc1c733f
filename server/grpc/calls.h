// The calls that carry events: who gets a place, who has stalled, and their end.
//
// Each is a stream of bytes to gRPC, a unary one too. Otherwise gRPC would read a unary request before the call could
// be refused, and would end a stream at the first message that does not parse.
#pragma once

#include <grpcpp/generic/async_generic_service.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <unordered_set>

#include "server/budget.h"
#include "server/dispatcher.h"
#include "server/grpc/listener.h"

namespace pixeltrack {

struct Method {
  const Codec& codec;
  bool unary;
};

/// Must outlive the gRPC server.
class Calls {
 public:
  using Clock = std::chrono::steady_clock;

  /// `settings.max_events_per_stream` must not be 0.
  Calls(Dispatcher& dispatcher, Metrics& metrics, const ServerSettings& settings);

  /// The reactor deletes itself.
  grpc::ServerGenericBidiReactor* start(grpc::CallbackServerContext& context, const Method& method,
                                        std::shared_ptr<Peer> peer);

  /// Refuses further events. Each stream ends with UNAVAILABLE once those that it has accepted are answered.
  /// Returns when no call is left, or else at `deadline`.
  void drain(Clock::time_point deadline);

  Clock::time_point last_reply() const { return last_reply_; }

 private:
  class Call;

  grpc::Status refuse_as_full(std::string_view setting);
  /// Needs the mutex.
  grpc::Status admission(bool unary, const Peer& peer);
  /// Counts a call in or out. Needs the mutex.
  void count(bool unary, Peer& peer, int change);
  void remove(Call& call);
  void cancel_stalled_calls(const std::stop_token& stopped);

  Dispatcher& dispatcher_;
  Metrics& metrics_;
  ServerSettings settings_;
  Budget budget_;
  std::atomic<int> working_calls_ = 0;  ///< with events in the scheduler
  std::atomic<Clock::time_point> last_reply_ = Clock::time_point();

  std::mutex mutex_;  ///< taken before a call's own
  std::condition_variable_any emptied_;
  bool draining_ = false;
  int unary_calls_ = 0;
  int streams_ = 0;
  std::unordered_set<Call*> calls_;
  std::jthread watch_;
};

}  // namespace pixeltrack
