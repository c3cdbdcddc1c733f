#include "client/stream.h"

#include <fmt/core.h>
#include <grpcpp/channel.h>

#include <algorithm>
#include <utility>

#include "pixeltrack/v1/reconstruction.grpc.pb.h"

namespace pixeltrack::client {

struct Stream::Step {
  Stream* stream;
  void (Stream::*react)(bool ok);
};

struct Stream::Calls {
  Calls(Stream* stream, grpc::CompletionQueue* poller, std::shared_ptr<grpc::Channel> connection)
      : queue(poller),
        channel(std::move(connection)),
        stub(channel),
        start{stream, &Stream::on_start},
        describe{stream, &Stream::on_info},
        write{stream, &Stream::on_write},
        read{stream, &Stream::on_read},
        finish{stream, &Stream::on_finish} {}

  grpc::CompletionQueue* queue;
  std::shared_ptr<grpc::Channel> channel;
  v1::Reconstruction::Stub stub;
  Step start, describe, write, read, finish;

  grpc::ClientContext info_context;
  std::unique_ptr<grpc::ClientAsyncResponseReader<v1::GetInfoReply>> info_call;
  v1::GetInfoReply info;
  grpc::Status info_status;

  grpc::ClientContext stream_context;
  std::unique_ptr<grpc::ClientAsyncReaderWriter<v1::ReconstructRequest, v1::ReconstructReply>> events;
  v1::ReconstructReply reply;
  grpc::Status stream_status;
};

Poller::Poller() : queue_(std::make_unique<grpc::CompletionQueue>()) {}

Poller::~Poller() {
  queue_->Shutdown();
  void* tag = nullptr;
  for (bool ok = false; queue_->Next(&tag, &ok);) {
  }
}

std::function<void()> Poller::wait(std::chrono::milliseconds limit) {
  void* tag = nullptr;
  bool ok = false;
  const gpr_timespec span = gpr_time_from_millis(limit.count(), GPR_TIMESPAN);
  if (queue_->AsyncNext(&tag, &ok, span) != grpc::CompletionQueue::GOT_EVENT) return nullptr;
  return [step = static_cast<Stream::Step*>(tag), ok] {
    --step->stream->pending_;
    (step->stream->*step->react)(ok);
  };
}

Stream::Stream(Poller& poller, const Access& access, const Target& target, Seconds reply_timeout)
    : address_(target.address),
      reply_timeout_(reply_timeout),
      calls_(std::make_unique<Calls>(this, poller.queue_.get(), access.connect(target))) {
  access.add_token(calls_->info_context);
  access.add_token(calls_->stream_context);
  calls_->events = calls_->stub.PrepareAsyncReconstructStream(&calls_->stream_context, calls_->queue);
  calls_->events->StartCall(expect(calls_->start));
}

Stream::~Stream() = default;

bool Stream::holds_suspect() const {
  return load() == 1 && (sent_.empty() ? unsent_ : sent_).front().suspect();
}

void Stream::send(Jobs& jobs) {
  last_used_ = jobs.front().progress.sent = Clock::now();
  unsent_.splice(unsent_.end(), jobs, jobs.begin());
  write();
}

void Stream::retire() {
  retired_ = true;
  if (load() == 0 && !broken_) abort({Ending::kUnneeded});
}

void Stream::abort(Ending ending) {
  if (ending_) return;
  ending_ = std::move(ending);
  calls_->stream_context.TryCancel();
  calls_->info_context.TryCancel();
}

void Stream::watch(Clock::time_point now) {
  if (ending_) return;
  if (capacity_ == 0) {
    if (now - started_ > reply_timeout_) {
      abort({Ending::kUnreachable, fmt::format("it has sent no reply for {} s", reply_timeout_.count())});
    }
    return;
  }
  // Each event is timed, since a server may hang on one and answer the others.
  if (load() > 0 && now - (sent_.empty() ? unsent_ : sent_).front().progress.sent > reply_timeout_) {
    return abort({Ending::kDeath, fmt::format("it has sent no reply to an event for {} s", reply_timeout_.count())});
  }
  if (!retired_ && now - opened_ > std::chrono::seconds(1)) proven_ = true;
  // After a GOAWAY the stream still works, but its peer is waiting to be rid of it.
  if (!retired_ && calls_->channel->GetState(false) != GRPC_CHANNEL_READY) retire();
}

Jobs Stream::take_answered() {
  return std::exchange(answered_, {});
}

Jobs Stream::take_unanswered() {
  if (ending_ && ending_->kind == Ending::kDeath) {
    for (Job& job : sent_) ++job.progress.deaths;
  }
  sent_.splice(sent_.end(), unsent_);
  return std::exchange(sent_, {});
}

void* Stream::expect(Step& step) {
  ++pending_;
  return &step;
}

void Stream::write() {
  if (!can_write_ || broken_ || ending_ || unsent_.empty()) return;
  sent_.splice(sent_.end(), unsent_, unsent_.begin());
  Job& job = sent_.back();
  ++job.progress.attempts;
  // 0 would mean no limit.
  const std::optional<Seconds> left = job.budget_left(Clock::now());
  job.request.set_time_budget_us(left ? static_cast<std::uint64_t>(std::clamp(left->count() * 1e6, 1.0, 1e15)) : 0);
  can_write_ = false;
  // This serialises the request, so the job may go before the write is done.
  calls_->events->Write(job.request, expect(calls_->write));
}

void Stream::on_start(bool ok) {
  if (!ok || ending_) return on_read(false);
  calls_->events->Read(&calls_->reply, expect(calls_->read));
  // The question travels behind the stream's headers, so a refusal of the stream tends to come before any event goes.
  calls_->info_call = calls_->stub.AsyncGetInfo(&calls_->info_context, {}, calls_->queue);
  calls_->info_call->Finish(&calls_->info, &calls_->info_status, expect(calls_->describe));
}

void Stream::on_info(bool /*ok*/) {
  if (!calls_->info_status.ok()) return abort(explain(calls_->info_status, false));
  capacity_ = std::max(1U, calls_->info.max_events_per_stream());
  opened_ = Clock::now();
}

void Stream::on_write(bool ok) {
  // After a failed write, replies may still be there to read.
  can_write_ = ok;
  if (!ok) retired_ = true;
  write();
}

void Stream::on_read(bool ok) {
  if (!ok) {
    broken_ = retired_ = true;
    calls_->events->Finish(&calls_->stream_status, expect(calls_->finish));
    return;
  }
  v1::ReconstructReply& reply = calls_->reply;
  const auto job = std::ranges::find(sent_, reply.id(), [](const Job& sent) { return sent.request.id(); });
  if (job == sent_.end()) {
    abort({Ending::kDeath, fmt::format("it answered id {}, which is not in flight", reply.id())});
  } else {
    if (reply.status() != v1::STATUS_FAILED) proven_ = true;
    job->reply.Swap(&reply);
    job->progress.finished = Clock::now();
    job->progress.server = address_;
    answered_.splice(answered_.end(), sent_, job);
    if (retired_) retire();
  }
  calls_->events->Read(&reply, expect(calls_->read));
}

void Stream::on_finish(bool /*ok*/) {
  abort(explain(calls_->stream_status, capacity_ > 0));
}

}  // namespace pixeltrack::client
