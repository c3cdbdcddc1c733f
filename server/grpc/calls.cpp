#include "server/grpc/calls.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "proto/transport.h"
#include "server/grpc/call.h"

namespace pixeltrack {
namespace {

grpc::Status stopping() {
  return {grpc::StatusCode::UNAVAILABLE, kStoppingMessage};
}

class RefusedCall final : public grpc::ServerGenericBidiReactor {
 public:
  explicit RefusedCall(const grpc::Status& status) { Finish(status); }
  void OnDone() override { delete this; }
};

/// Whether another call may start, when `taken` of `limit` calls are open. The last quarter of the limit is kept for
/// connections that have few calls, so that no connection can shut the others out.
bool has_a_place(int limit, int taken, int taken_by_connection) {
  constexpr int kFew = 4;
  return taken < (taken_by_connection < kFew ? limit : limit - limit / 4);
}

}  // namespace

int max_waiting_calls(const ServerSettings& settings) {
  // A call sends 64 KiB ahead, which keep a read buffer of up to 256 KiB alive. An adaptive window takes megabytes.
  const std::int64_t bytes_per_call = settings.adaptive_windows ? 4 << 20 : 256 << 10;
  constexpr std::int64_t kMost = 1 << 20;
  return static_cast<int>(std::min(kMost, settings.max_queued_bytes / 2 / bytes_per_call));
}

Calls::Calls(Dispatcher& dispatcher, const SharedMemories& memories, Metrics& metrics, const ServerSettings& settings)
    : dispatcher_(dispatcher),
      memories_(memories),
      metrics_(metrics),
      settings_(settings),
      budget_(settings.max_queued_events, settings.max_queued_bytes, metrics),
      watch_([this](const std::stop_token& stopped) { cancel_stalled_calls(stopped); }) {}

grpc::ServerGenericBidiReactor* Calls::start(grpc::CallbackServerContext& context, const Method& method,
                                             std::shared_ptr<Peer> peer) {
  const std::lock_guard lock(mutex_);
  const bool waits = method.unary && (peer->waiting_calls > 0 || !has_a_unary_place(*peer));
  if (const grpc::Status status = admission(method.unary, waits, *peer); !status.ok()) {
    if (!method.unary) repeat_in_trailer(status, context);
    return new RefusedCall(status);
  }
  if (!waits) count(method.unary, *peer, 1);
  Call* const call = *calls_.insert(new Call(*this, context, method, std::move(peer), waits)).first;
  if (waits) waiting_.add(*call);
  give_places_to_waiting_calls();
  return call;
}

void Calls::drain(Clock::time_point deadline) {
  std::unique_lock lock(mutex_);
  draining_ = true;
  for (Call* call : calls_) {
    if (!call->unary()) call->end_with(stopping());
  }
  emptied_.wait_until(lock, deadline, [this] { return calls_.empty(); });
}

void Calls::repeat_in_trailer(const grpc::Status& status, grpc::CallbackServerContext& context) {
  if (status.error_code() == grpc::StatusCode::UNAVAILABLE ||
      status.error_code() == grpc::StatusCode::RESOURCE_EXHAUSTED) {
    context.AddTrailingMetadata(kTurnedAwayTrailer, status.error_message());
  }
}

grpc::Status Calls::refuse_as_full(std::string_view setting) {
  metrics_.call_refused(Refusal::kFull);
  return {grpc::StatusCode::RESOURCE_EXHAUSTED, fmt::format("the server is full: see {}", setting)};
}

bool Calls::has_a_unary_place(const Peer& peer) const {
  return has_a_place(settings_.max_unary_calls, unary_calls_, peer.unary_calls) &&
         (peer.unary_calls == 0 || !budget_.crowded());
}

grpc::Status Calls::admission(bool unary, bool waits, const Peer& peer) {
  if (draining_) {
    metrics_.call_refused(Refusal::kDraining);
    return stopping();
  }
  if (!unary && !has_a_place(settings_.max_streams, streams_, peer.streams)) {
    return refuse_as_full("server.max_streams");
  }
  if (waits && !has_a_place(max_waiting_calls(settings_), waiting_.size(), peer.waiting_calls)) {
    return refuse_as_full("server.max_queued_bytes, which bounds the calls that wait");
  }
  return grpc::Status::OK;
}

void Calls::count(bool unary, Peer& peer, int change) {
  (unary ? peer.unary_calls : peer.streams) += change;
  (unary ? unary_calls_ : streams_) += change;
  metrics_.set_open_streams(streams_);
}

void Calls::give_places_to_waiting_calls() {
  while (unary_calls_ < settings_.max_unary_calls) {
    Call* const call = waiting_.take_next([this](const Peer& peer) { return has_a_unary_place(peer); });
    if (call == nullptr) break;
    count(true, call->peer(), 1);
    call->give_a_place();
  }
  metrics_.set_waiting_calls(waiting_.size());
}

void Calls::remove(Call& call) {
  const std::lock_guard lock(mutex_);
  if (const std::optional<Clock::time_point> since = call.waits_for_a_place_since()) {
    waiting_.remove(call);
    metrics_.waiting_call_cancelled(Clock::now() - *since);
  } else {
    count(call.unary(), call.peer(), -1);
  }
  calls_.erase(&call);
  give_places_to_waiting_calls();
  if (calls_.empty() && draining_) emptied_.notify_all();
}

void Calls::cancel_stalled_calls(const std::stop_token& stopped) {
  // A crowded server has less patience, since other calls need the room that a stalled call holds.
  constexpr float kSecondsWhenCrowded = 2;
  std::unique_lock lock(mutex_);
  while (!stopped.stop_requested()) {
    emptied_.wait_for(lock, stopped, std::chrono::milliseconds(250), [] { return false; });
    const std::chrono::duration<float> patience(budget_.crowded() ? kSecondsWhenCrowded : settings_.stall_seconds);
    const Clock::time_point now = Clock::now();
    for (Call* call : calls_) {
      call->cancel_if_stalled(now, patience);
      if (budget_.is_awaited()) call->hurry();
    }
    // The server may have ceased to be crowded without the end of any call.
    give_places_to_waiting_calls();
  }
}

}  // namespace pixeltrack
