#include "server/calls.h"

#include <fmt/core.h>
#include <grpcpp/support/proto_buffer_reader.h>

#include <deque>
#include <optional>
#include <utility>

#include "pixeltrack/v1/reconstruction.pb.h"

namespace pixeltrack {
namespace {

grpc::Status stopping() {
  return {grpc::StatusCode::UNAVAILABLE, "the server is stopping"};
}

void submit(Dispatcher& dispatcher, grpc::ByteBuffer& request, Recipient& recipient) {
  grpc::ProtoBufferReader reader(&request);
  dispatcher.submit(reader, request.Length(), recipient);
}

grpc::ByteBuffer serialise(const v1::ReconstructReply& reply) {
  grpc_slice bytes = grpc_slice_malloc(reply.GetCachedSize());
  reply.SerializeWithCachedSizesToArray(GRPC_SLICE_START_PTR(bytes));
  const grpc::Slice slice(bytes, grpc::Slice::STEAL_REF);
  return {&slice, 1};
}

template <class Reactor>
class Refusal final : public Reactor {
 public:
  explicit Refusal(const grpc::Status& status) { this->Finish(status); }
  void OnDone() override { delete this; }
};

}  // namespace

class Calls::Unary final : public grpc::ServerUnaryReactor, public Recipient {
 public:
  Unary(Calls& calls, grpc::ByteBuffer& reply) : calls_(calls), reply_(reply) {}

  void deliver(const v1::ReconstructReply& reply) override {
    serialise(reply).Swap(&reply_);
    Finish(grpc::Status::OK);
  }

  void OnDone() override {
    {
      const std::lock_guard lock(calls_.mutex_);
      --calls_.unary_calls_;
      calls_.call_ended_.notify_all();
    }
    delete this;
  }

 private:
  Calls& calls_;
  grpc::ByteBuffer& reply_;
};

/// gRPC allows one read and one write at a time, and never runs a reaction from within the call that starts one.
class Calls::Stream final : public StreamReactor, public Recipient {
 public:
  explicit Stream(Calls& calls) : calls_(calls) { advance(std::unique_lock(mutex_)); }

  /// Accepts no more events. The first reason given is the stream's status.
  void end_with(const grpc::Status& status) {
    std::unique_lock lock(mutex_);
    if (!end_) end_ = status;
    advance(std::move(lock));
  }

  void OnReadDone(bool ok) override {
    if (!ok) return end_with(grpc::Status::OK);
    std::unique_lock lock(mutex_);
    if (end_) return;
    ++unanswered_;
    lock.unlock();
    submit(calls_.dispatcher_, request_, *this);
    request_.Clear();
    lock.lock();
    reading_ = false;
    advance(std::move(lock));
  }

  void deliver(const v1::ReconstructReply& reply) override {
    grpc::ByteBuffer bytes = serialise(reply);
    std::unique_lock lock(mutex_);
    replies_.emplace_back().Swap(&bytes);
    advance(std::move(lock));
  }

  void OnWriteDone(bool ok) override {
    outgoing_.Clear();
    std::unique_lock lock(mutex_);
    writing_ = false;
    --unanswered_;
    if (!ok) client_gone_ = true;
    if (!ok && !end_) end_ = grpc::Status::CANCELLED;
    advance(std::move(lock));
  }

  void OnCancel() override { end_with(grpc::Status::CANCELLED); }

  void OnDone() override {
    {
      // The thread that called Finish may not have let go of the stream's mutex yet.
      const std::lock_guard calls_lock(calls_.mutex_);
      const std::lock_guard lock(mutex_);
      calls_.streams_.erase(this);
      calls_.metrics_.set_open_streams(calls_.streams_.size());
      calls_.call_ended_.notify_all();
    }
    delete this;
  }

 private:
  /// Waking gRPC's threads costs as much as moving an event's bytes. So while most of a stream's window is still to
  /// be worked on, which means that its events are queueing, replies leave in bursts. Otherwise each leaves at once.
  bool burst_is_ready() const {
    constexpr std::size_t kBurst = 4;
    const int unfinished = unanswered_ - static_cast<int>(replies_.size()) - (writing_ ? 1 : 0);
    return replies_.size() >= kBurst || unfinished <= calls_.limits_.events_per_stream / 2;
  }

  /// Starts whatever can start now. The stream may be gone when it returns.
  void advance(std::unique_lock<std::mutex> lock) {
    if (client_gone_) {
      unanswered_ -= static_cast<int>(replies_.size());
      replies_.clear();
      due_ = 0;
    }
    if (end_) {
      if (unanswered_ == 0 && !std::exchange(finished_, true)) Finish(*end_);
    } else if (!reading_ && unanswered_ < calls_.limits_.events_per_stream) {
      reading_ = true;
      StartRead(&request_);
    }
    if (burst_is_ready()) due_ = replies_.size();
    if (writing_ || due_ == 0) return;
    --due_;
    writing_ = true;
    outgoing_.Swap(&replies_.front());
    replies_.pop_front();
    // The write goes to the socket on this thread, and its reaction should not have to wait for the mutex.
    lock.unlock();
    StartWrite(&outgoing_);
  }

  Calls& calls_;
  grpc::ByteBuffer request_;
  grpc::ByteBuffer outgoing_;

  std::mutex mutex_;
  std::deque<grpc::ByteBuffer> replies_;  ///< waiting to be written
  std::size_t due_ = 0;                   ///< how many of those belong to a burst that has begun
  int unanswered_ = 0;                    ///< events read whose replies have not been written
  std::optional<grpc::Status> end_;
  bool reading_ = false;
  bool writing_ = false;
  bool client_gone_ = false;
  bool finished_ = false;
};

grpc::ServerUnaryReactor* Calls::start_unary(const grpc::ByteBuffer& request, grpc::ByteBuffer& reply) {
  using UnaryRefusal = Refusal<grpc::ServerUnaryReactor>;
  if (!request.Valid()) return new UnaryRefusal({grpc::StatusCode::INVALID_ARGUMENT, "the call has no request"});
  {
    const std::lock_guard lock(mutex_);
    const grpc::Status status = admission(unary_calls_, limits_.unary_calls, "server.max_unary_calls");
    if (!status.ok()) return new UnaryRefusal(status);
    ++unary_calls_;
  }
  auto* call = new Unary(*this, reply);
  grpc::ByteBuffer readable = request;  // shares the bytes
  submit(dispatcher_, readable, *call);
  return call;
}

StreamReactor* Calls::start_stream() {
  const std::lock_guard lock(mutex_);
  const grpc::Status status = admission(streams_.size(), limits_.streams, "server.max_streams");
  if (!status.ok()) return new Refusal<StreamReactor>(status);
  auto* stream = new Stream(*this);
  streams_.insert(stream);
  metrics_.set_open_streams(streams_.size());
  return stream;
}

void Calls::drain(std::chrono::milliseconds limit) {
  std::unique_lock lock(mutex_);
  draining_ = true;
  for (Stream* stream : streams_) stream->end_with(stopping());
  call_ended_.wait_for(lock, limit, [this] { return unary_calls_ == 0 && streams_.empty(); });
}

grpc::Status Calls::admission(std::size_t present, std::size_t limit, const char* setting) {
  if (draining_) return stopping();
  if (present < limit) return grpc::Status::OK;
  metrics_.call_refused();
  return {grpc::StatusCode::RESOURCE_EXHAUSTED, fmt::format("the server is full: {} is {}", setting, limit)};
}

}  // namespace pixeltrack
