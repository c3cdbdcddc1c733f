// All calls that carry events. This admits each new call, has it wait or refuses it. It cancels stalled calls, and
// drains the calls at a stop.
//
// To gRPC, every such call is a stream of raw bytes, even a unary call. Otherwise gRPC would read a unary request
// before the call could be held back, and would end a stream at the first message that does not parse.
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
#include "server/grpc/waiting_calls.h"

namespace pixeltrack {

struct Method {
  const Codec& codec;
  bool unary;
  bool batches = false;  ///< each message holds any number of events
};

/// The most unary calls that may wait for a place. They are not read meanwhile, but gRPC buffers what each sends ahead.
int max_waiting_calls(const ServerSettings& settings);

/// It must outlive the gRPC server.
class Calls {
 public:
  using Clock = std::chrono::steady_clock;

  /// `settings.max_events_per_stream` must not be 0.
  Calls(Dispatcher& dispatcher, const SharedMemories& memories, Metrics& metrics, const ServerSettings& settings);

  /// Returns gRPC's handler for a new call, which deletes itself when the call is done.
  grpc::ServerGenericBidiReactor* start(grpc::CallbackServerContext& context, const Method& method,
                                        std::shared_ptr<Peer> peer);

  /// Refuses further calls. Unary calls are served, those that wait too, and each stream ends with UNAVAILABLE once the
  /// events that it has accepted are answered. Returns when no call is left, or else at `deadline`.
  void drain(Clock::time_point deadline);
  bool is_draining() const { return draining_; }

  Clock::time_point last_reply() const { return last_reply_; }

 private:
  class Call;

  /// Adds `kTurnedAwayTrailer` to a stream that is about to end with `status`, if that turns it away.
  static void repeat_in_trailer(const grpc::Status& status, grpc::CallbackServerContext& context);
  grpc::Status refuse_as_full(std::string_view setting);
  // These four need the mutex.
  bool has_a_unary_place(const Peer& peer) const;
  grpc::Status admission(bool unary, bool waits, const Peer& peer);
  /// Counts a call that has a place in or out.
  void count(bool unary, Peer& peer, int change);
  void give_places_to_waiting_calls();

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
  std::atomic<bool> draining_ = false;
  int unary_calls_ = 0;
  int streams_ = 0;
  std::unordered_set<Call*> calls_;
  WaitingCalls<Call> waiting_;  ///< those of `calls_` that have no place
  std::jthread watch_;
};

}  // namespace pixeltrack
