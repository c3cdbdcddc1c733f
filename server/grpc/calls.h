// All calls that carry events. This admits or refuses each new call, cancels stalled calls, and drains them at a stop.
//
// To gRPC, every such call is a stream of raw bytes, even a unary call. Otherwise gRPC would read a unary request
// before the call could be refused, and would end a stream at the first message that does not parse.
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
  bool batches = false;  ///< each message holds any number of events
};

/// It must outlive the gRPC server.
class Calls {
 public:
  using Clock = std::chrono::steady_clock;

  /// `settings.max_events_per_stream` must not be 0.
  Calls(Dispatcher& dispatcher, const SharedMemories& memories, Metrics& metrics, const ServerSettings& settings);

  /// Admits or refuses a new call. Returns gRPC's handler for it, which deletes itself when the call is done.
  grpc::ServerGenericBidiReactor* start(grpc::CallbackServerContext& context, const Method& method,
                                        std::shared_ptr<Peer> peer);

  /// Refuses further events. Each stream ends with UNAVAILABLE once the events that it has accepted are answered.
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
  const SharedMemories& memories_;
  Metrics& metrics_;
  ServerSettings settings_;
  Budget budget_;
  std::atomic<int> working_calls_ = 0;  ///< the calls that have events with the dispatcher
  std::atomic<Clock::time_point> last_reply_ = Clock::time_point();

  std::mutex mutex_;  ///< is locked before a call's own mutex, never after it
  std::condition_variable_any emptied_;
  bool draining_ = false;
  int unary_calls_ = 0;
  int streams_ = 0;
  std::unordered_set<Call*> calls_;
  std::jthread watch_;
};

}  // namespace pixeltrack
