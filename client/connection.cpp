#include "client/connection.h"

#include <fmt/core.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>

#include <condition_variable>
#include <list>
#include <mutex>
#include <optional>
#include <unordered_map>
#include <utility>

#include "engine/model/results.h"
#include "pixeltrack/error.h"
#include "pixeltrack/v1/reconstruction.grpc.pb.h"
#include "proto/transport.h"

namespace pixeltrack {
namespace {

using Clock = std::chrono::steady_clock;

std::string describe(const grpc::Status& status) {
  return status.ok()
             ? "it closed the stream"
             : fmt::format("{} (gRPC status {})", status.error_message(), static_cast<int>(status.error_code()));
}

/// A queue whose entries stay in place, and are used again with the memory that they hold.
template <class T>
class RecyclingQueue {
 public:
  /// A list of one entry, to be filled outside any lock and then given to `push` or `recycle`.
  using Entry = std::list<T>;

  Entry make() { return spare_.empty() ? Entry(1) : take_first(spare_); }
  void push(Entry entry) { queued_.splice(queued_.end(), entry); }
  Entry pop() { return take_first(queued_); }
  void recycle(Entry entry) { spare_.splice(spare_.begin(), entry); }
  bool empty() const { return queued_.empty(); }

 private:
  static Entry take_first(std::list<T>& list) {
    Entry entry;
    entry.splice(entry.begin(), list, list.begin());
    return entry;
  }

  std::list<T> queued_;
  std::list<T> spare_;
};

/// Writes and reads on gRPC's threads, so that the server has work while the caller is busy with a result.
class GrpcStream final : public EventStream,
                         private grpc::ClientBidiReactor<v1::ReconstructRequest, v1::ReconstructReply> {
 public:
  GrpcStream(const std::shared_ptr<grpc::Channel>& channel, std::string address, Seconds timeout)
      : stub_(channel), address_(std::move(address)), timeout_(timeout) {
    stub_.async()->ReconstructStream(&context_, this);
    // Keeps the call alive for writes that start outside a reaction. It is given up when reading ends.
    AddHold();
    start_read();
    StartCall();
  }

  ~GrpcStream() override {
    context_.TryCancel();
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return end_.has_value(); });
  }

  void send(const EventLabel& label, const Event& event) override {
    if (!sent_at_.emplace(label.id, Clock::now()).second) {
      throw Error(fmt::format("an event with id {} is already in flight.", label.id));
    }
    std::unique_lock lock(mutex_);
    Requests::Entry request = requests_.make();
    lock.unlock();
    encode_request(label, event, request.front());
    lock.lock();
    requests_.push(std::move(request));
    start_write();
  }

  void receive(Answer& answer) override {
    Arrivals::Entry arrival = wait_for_arrival();
    const v1::ReconstructReply& reply = arrival.front().reply;
    const auto sent = sent_at_.extract(reply.id());
    if (!sent) throw Error(fmt::format("{} answered id {}, which is not in flight.", address_, reply.id()));
    answer.id = reply.id();
    answer.latency = arrival.front().time - sent.mapped();
    try {
      decode_reply(reply, answer.result);
    } catch (const Error& error) {
      refuse(answer.result, Status::kFailed, fmt::format("the reply is inconsistent: {}", error.what()));
    }
    const std::lock_guard lock(mutex_);
    arrivals_.recycle(std::move(arrival));
  }

  std::size_t in_flight() const override { return sent_at_.size(); }

 private:
  struct Arrival {
    v1::ReconstructReply reply;
    Clock::time_point time;
  };
  using Requests = RecyclingQueue<v1::ReconstructRequest>;
  using Arrivals = RecyclingQueue<Arrival>;

  Arrivals::Entry wait_for_arrival() {
    std::unique_lock lock(mutex_);
    if (!changed_.wait_for(lock, timeout_, [this] { return !arrivals_.empty() || end_; })) {
      throw Error(fmt::format("{} has sent no reply for {} s.", address_, timeout_.count()));
    }
    if (arrivals_.empty() && end_) throw Error(fmt::format("the stream to {} ended: {}.", address_, describe(*end_)));
    return arrivals_.pop();
  }

  // Once the call has started, these two need the mutex.
  void start_read() {
    reading_ = arrivals_.make();
    StartRead(&reading_.front().reply);
  }

  void start_write() {
    if (broken_ || !writing_.empty() || requests_.empty()) return;
    writing_ = requests_.pop();
    StartWrite(&writing_.front());
  }

  void OnWriteDone(bool ok) override {
    const std::lock_guard lock(mutex_);
    requests_.recycle(std::exchange(writing_, {}));
    if (!ok) broken_ = true;
    start_write();
  }

  void OnReadDone(bool ok) override {
    const Clock::time_point now = Clock::now();
    std::unique_lock lock(mutex_);
    if (!ok) {
      broken_ = true;
      lock.unlock();
      RemoveHold();
      return;
    }
    reading_.front().time = now;
    arrivals_.push(std::exchange(reading_, {}));
    start_read();
    changed_.notify_one();
  }

  void OnDone(const grpc::Status& status) override {
    const std::lock_guard lock(mutex_);
    end_ = status;
    changed_.notify_one();
  }

  v1::Reconstruction::Stub stub_;
  grpc::ClientContext context_;
  std::string address_;
  Seconds timeout_;
  std::unordered_map<std::uint64_t, Clock::time_point> sent_at_;  ///< by id; the caller's thread only

  std::mutex mutex_;
  std::condition_variable changed_;
  Requests requests_;
  Requests::Entry writing_;
  Arrivals arrivals_;
  Arrivals::Entry reading_;
  bool broken_ = false;
  std::optional<grpc::Status> end_;
};

}  // namespace

Connection::Connection(std::string address, Seconds timeout) : address_(std::move(address)), timeout_(timeout) {
  turn_off_lock_tracking();
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  // $http_proxy is meant for downloads, and gRPC would apply it even to loopback.
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  channel_ = grpc::CreateCustomChannel(address_, grpc::InsecureChannelCredentials(), arguments);
}

ServerInfo Connection::info() const {
  grpc::ClientContext context;
  context.set_deadline(std::chrono::system_clock::now() + std::chrono::ceil<std::chrono::milliseconds>(timeout_));
  v1::GetInfoReply reply;
  const grpc::Status status = v1::Reconstruction::Stub(channel_).GetInfo(&context, {}, &reply);
  if (!status.ok()) throw Error(fmt::format("no pixeltrack-server answers at {}: {}.", address_, describe(status)));
  return {.version = reply.version(),
          .backend = reply.backend(),
          .device = reply.device(),
          .threads = reply.threads(),
          .max_events_per_stream = reply.max_events_per_stream(),
          .max_request_bytes = reply.max_request_bytes(),
          .settings = reply.settings()};
}

std::unique_ptr<EventStream> Connection::open_stream() const {
  return std::make_unique<GrpcStream>(channel_, address_, timeout_);
}

}  // namespace pixeltrack
