#include "tests/client/mock_server.h"

#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/server_builder.h>
#include <gtest/gtest.h>

#include <atomic>
#include <condition_variable>
#include <thread>

#include "pixeltrack/v1/reconstruction.grpc.pb.h"
#include "proto/transport.h"
#include "tests/service/fixtures.h"

namespace pixeltrack::test {

class MockServer::Service {
 public:
  Service(Script script, const std::string& listen, int goaway_ms, Batches batches)
      : address(listen), script_(std::move(script)), goaway_ms_(goaway_ms), batches_(batches) {
    turn_off_lock_tracking();
    grpc::EnableDefaultHealthCheckService(true);
    address = listen.substr(0, listen.rfind(':') + 1) + std::to_string(start());
    keeper_ = std::thread([this] { keep(); });
  }

  ~Service() {
    {
      const std::lock_guard lock(mutex);
      ending_ = dead_ = true;
    }
    died_.notify_one();
    keeper_.join();
  }

  std::string address;
  std::mutex mutex;
  std::vector<v1::ReconstructRequest> seen;
  std::atomic<int> streams_opened = 0;
  std::atomic<int> streams_open = 0;
  int largest_batch = 0;

 private:
  using Stream = grpc::ServerReaderWriter<v1::ReconstructReply, v1::ReconstructRequest>;
  using BatchStream = grpc::ServerReaderWriter<v1::ReplyBatch, v1::RequestBatch>;

  struct Calls final : v1::Reconstruction::Service {
    explicit Calls(MockServer::Service& service) : owner(service) {}

    grpc::Status GetInfo(grpc::ServerContext* /*context*/, const v1::GetInfoRequest* /*request*/,
                         v1::GetInfoReply* reply) override {
      reply->set_max_events_per_stream(kEventsPerStream);
      if (owner.batches_ != Batches::kUnknown) reply->set_max_batch_bytes(kMaxBatchBytes);
      return grpc::Status::OK;
    }

    grpc::Status ReconstructStream(grpc::ServerContext* context, Stream* stream) override {
      return count_and_serve(*context, *stream);
    }

    grpc::Status ReconstructBatches(grpc::ServerContext* context, BatchStream* stream) override {
      return owner.batches_ == Batches::kTaken ? count_and_serve(*context, *stream)
                                               : grpc::Status(grpc::UNIMPLEMENTED, "");
    }

    grpc::Status count_and_serve(grpc::ServerContext& context, auto& stream) {
      ++owner.streams_opened;
      ++owner.streams_open;
      grpc::Status status = owner.serve(stream);
      --owner.streams_open;
      const bool turns_away =
          status.error_code() == grpc::UNAVAILABLE || status.error_code() == grpc::RESOURCE_EXHAUSTED;
      if (turns_away) context.AddTrailingMetadata(kTurnedAwayTrailer, status.error_message());
      return status;
    }

    MockServer::Service& owner;
  };

  int start() {
    int port = 0;
    calls_ = std::make_unique<Calls>(*this);
    grpc::ServerBuilder builder;
    if (goaway_ms_ > 0) builder.AddChannelArgument(GRPC_ARG_MAX_CONNECTION_AGE_MS, goaway_ms_);
    builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
    builder.AddListeningPort(address, grpc::InsecureServerCredentials(), &port).RegisterService(calls_.get());
    server_ = builder.BuildAndStart();
    if (!server_) throw std::runtime_error("the mock cannot listen on " + address);
    return port;
  }

  /// Starts the server again after each death.
  void keep() {
    while (true) {
      std::unique_lock lock(mutex);
      died_.wait(lock, [this] { return dead_; });
      lock.unlock();
      server_->Shutdown(std::chrono::system_clock::now());
      server_.reset();
      lock.lock();
      if (ending_) return;
      dead_ = false;
      start();
    }
  }

  Act decide(const v1::ReconstructRequest& request) {
    const std::lock_guard lock(mutex);
    if (dead_) return Act::kHold;
    seen.push_back(request);
    const Act act = script_ ? script_(request) : Act::kAnswer;
    dead_ = act == Act::kDie;
    if (dead_) died_.notify_one();
    return act;
  }

  /// Acts on one event. Returns a status if that ends the stream.
  std::optional<grpc::Status> handle(const v1::ReconstructRequest& request,
                                     const std::function<void(const v1::ReconstructReply&)>& write) {
    const Act act = decide(request);
    if (act == Act::kHold || act == Act::kDie) return std::nullopt;
    if (act == Act::kCloseStream) return grpc::Status::OK;
    if (act == Act::kDrain) return grpc::Status(grpc::StatusCode::UNAVAILABLE, "the server is stopping");
    if (act == Act::kRefuse) return grpc::Status(grpc::StatusCode::RESOURCE_EXHAUSTED, "the server is full");
    v1::ReconstructReply reply;
    reply.set_id(request.id());
    reply.set_status(act == Act::kFail ? v1::STATUS_FAILED : v1::STATUS_OK);
    reply.mutable_counts()->set_words(request.event());
    reply.set_conditions("mock");
    reply.set_conditions_hash("c0ffee");
    if (act == Act::kFail) reply.set_message("out of order");
    if (act == Act::kGarble) reply.mutable_vertices()->add_z(1);
    write(reply);
    if (act == Act::kAnswerTwice) write(reply);
    return std::nullopt;
  }

  grpc::Status serve(Stream& stream) {
    for (v1::ReconstructRequest request; stream.Read(&request);) {
      if (const auto end = handle(request, [&](const auto& reply) { stream.Write(reply); })) return *end;
    }
    return grpc::Status::CANCELLED;
  }

  grpc::Status serve(BatchStream& stream) {
    const auto write = [&](const v1::ReconstructReply& reply) {
      v1::ReplyBatch replies;
      *replies.add_replies() = reply;
      stream.Write(replies);
    };
    for (v1::RequestBatch batch; stream.Read(&batch);) {
      EXPECT_TRUE(batch.requests_size() == 1 || batch.ByteSizeLong() <= kMaxBatchBytes);
      {
        const std::lock_guard lock(mutex);
        largest_batch = std::max(largest_batch, batch.requests_size());
      }
      for (const v1::ReconstructRequest& request : batch.requests()) {
        if (const auto end = handle(request, write)) return *end;
      }
    }
    return grpc::Status::CANCELLED;
  }

  Script script_;
  int goaway_ms_;
  Batches batches_;
  std::unique_ptr<Calls> calls_;
  std::unique_ptr<grpc::Server> server_;
  std::condition_variable died_;
  bool dead_ = false;
  bool ending_ = false;
  std::thread keeper_;
};

MockServer::MockServer(Script script, const std::string& address, int goaway_ms, Batches batches)
    : service_(std::make_unique<Service>(std::move(script), address, goaway_ms, batches)) {}
MockServer::~MockServer() = default;

const std::string& MockServer::address() const {
  return service_->address;
}

std::vector<v1::ReconstructRequest> MockServer::seen() const {
  const std::lock_guard lock(service_->mutex);
  return service_->seen;
}

int MockServer::streams_opened() const {
  return service_->streams_opened;
}

int MockServer::streams_open() const {
  return service_->streams_open;
}

int MockServer::largest_batch() const {
  const std::lock_guard lock(service_->mutex);
  return service_->largest_batch;
}

Client::Callback Replies::to(std::uint64_t event) {
  return [this, event](Client::Reply& reply) {
    EXPECT_EQ(reply.result.counts.words, reply.result.status == Status::kOk ? event : 0);
    const std::lock_guard lock(mutex_);
    EXPECT_TRUE(replies_.emplace(event, std::move(reply)).second) << "a second reply to event " << event;
  };
}

Client::Reply Replies::operator[](std::uint64_t event) const {
  const std::lock_guard lock(mutex_);
  return replies_.at(event);
}

std::size_t Replies::size() const {
  const std::lock_guard lock(mutex_);
  return replies_.size();
}

std::size_t Replies::count(Status status) const {
  const std::lock_guard lock(mutex_);
  return std::ranges::count(replies_, status, [](const auto& entry) { return entry.second.result.status; });
}

void Replies::wait_for(std::size_t replies) const {
  wait_until("there are " + std::to_string(replies) + " replies", [&] { return size() >= replies; });
}

}  // namespace pixeltrack::test
