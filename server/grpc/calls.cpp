#include "server/grpc/calls.h"

#include <fmt/core.h>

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

Calls::Calls(Dispatcher& dispatcher, const SharedMemories& memories, Metrics& metrics, const ServerSettings& settings)
    : dispatcher_(dispatcher),
      memories_(memories),
      metrics_(metrics),
      settings_(settings),
      budget_(settings.max_queued_events, settings.max_queued_bytes, metrics),
      watch_([this](const std::stop_token& stopped) { cancel_stalled_calls(stopped); }) {}

grpc::ServerGenericBidiReactor* Calls::start(grpc::CallbackServerContext& context, const Method& method,
                                             std::shared_ptr<Peer> peer) {
  peer->progressed = true;
  const std::lock_guard lock(mutex_);
  if (const grpc::Status status = admission(method.unary, *peer); !status.ok()) return new RefusedCall(status);
  count(method.unary, *peer, 1);
  return *calls_.insert(new Call(*this, context, method, std::move(peer))).first;
}

void Calls::drain(Clock::time_point deadline) {
  std::unique_lock lock(mutex_);
  draining_ = true;
  for (Call* call : calls_) call->end_with(stopping());
  emptied_.wait_until(lock, deadline, [this] { return calls_.empty(); });
}

grpc::Status Calls::refuse_as_full(std::string_view setting) {
  metrics_.call_refused(Refusal::kFull);
  return {grpc::StatusCode::RESOURCE_EXHAUSTED, fmt::format("the server is full: see {}", setting)};
}

grpc::Status Calls::admission(bool unary, const Peer& peer) {
  if (draining_) {
    metrics_.call_refused(Refusal::kDraining);
    return stopping();
  }
  if (!unary) {
    if (!has_a_place(settings_.max_streams, streams_, peer.streams)) return refuse_as_full("server.max_streams");
  } else if (!has_a_place(settings_.max_unary_calls, unary_calls_, peer.unary_calls)) {
    return refuse_as_full("server.max_unary_calls");
  } else if (peer.unary_calls > 0 && budget_.crowded()) {
    return refuse_as_full("server.max_queued_events and server.max_queued_bytes");
  }
  return grpc::Status::OK;
}

void Calls::count(bool unary, Peer& peer, int change) {
  (unary ? peer.unary_calls : peer.streams) += change;
  (unary ? unary_calls_ : streams_) += change;
  metrics_.set_open_streams(streams_);
}

void Calls::remove(Call& call) {
  const std::lock_guard lock(mutex_);
  count(call.unary(), call.peer(), -1);
  calls_.erase(&call);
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
  }
}

}  // namespace pixeltrack
