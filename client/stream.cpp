#include "client/stream.h"

#include <fmt/core.h>
#include <grpcpp/channel.h>
#include <grpcpp/generic/generic_stub.h>

#include <algorithm>
#include <array>
#include <utility>

#include "pixeltrack/v1/reconstruction.grpc.pb.h"
#include "proto/batches.h"
#include "proto/messages.h"
#include "proto/transport.h"
#include "proto/wire.h"

namespace pixeltrack::client {
namespace {

/// The job's `request_bytes`, with what is left of its time budget. Protobuf takes a message's fields in any order.
Piece request_to_send(Job& job, Clock::time_point now) {
  std::byte* const start = job.request_bytes.bytes.data();
  std::byte* end = start + job.request_size;
  if (const std::optional<Seconds> left = job.budget_left(now)) {
    // 0 would mean no limit.
    job.request.set_time_budget_us(static_cast<std::uint64_t>(std::clamp(left->count() * 1e6, 1.0, 1e15)));
    end = write_tag(v1::ReconstructRequest::kTimeBudgetUsFieldNumber, kVarint, end);
    end = write_varint(job.request.time_budget_us(), end);
  }
  return {start, end};
}

/// Lends the bytes to gRPC, which keeps `owner` alive for as long as it needs them.
grpc::Slice lend(Piece bytes, const std::shared_ptr<const void>& owner) {
  using Owner = std::shared_ptr<const void>;
  const auto release = [](void* copy) { delete static_cast<Owner*>(copy); };
  return {const_cast<std::byte*>(bytes.data()), bytes.size(), release, new Owner(owner)};
}

/// Appends what `request_to_send` gave. The job's lent bytes go before its time budget, since they end a field.
void add_request(const Job& job, Piece request, std::vector<grpc::Slice>& slices) {
  if (!job.lent_bytes.empty()) {
    slices.push_back(lend(request.first(job.request_size), job.request_bytes.owner));
    slices.push_back(lend(job.lent_bytes, job.lender));
    request = request.subspan(job.request_size);
  }
  if (!request.empty()) slices.push_back(lend(request, job.request_bytes.owner));
}

}  // namespace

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
  std::unique_ptr<grpc::GenericClientAsyncReaderWriter> events;
  grpc::ByteBuffer incoming;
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

Stream::Stream(Poller& poller, const Access& access, const Target& target, Seconds reply_timeout, bool batches)
    : address_(target.address),
      reply_timeout_(reply_timeout),
      batches_(batches),
      calls_(std::make_unique<Calls>(this, poller.queue_.get(), access.connect(target))) {
  access.add_token(calls_->info_context);
  access.add_token(calls_->stream_context);
  calls_->events = grpc::GenericStub(calls_->channel)
                       .PrepareCall(&calls_->stream_context, batches ? kBatchesMethod : kStreamMethod, calls_->queue);
  calls_->events->StartCall(expect(calls_->start));
}

Stream::~Stream() = default;

bool Stream::holds_suspect() const {
  return load() == 1 && (sent_.empty() ? unsent_ : sent_).front().suspect();
}

void Stream::send(Jobs& jobs) {
  last_used_ = jobs.front().progress.sent = Clock::now();
  unsent_.splice(unsent_.end(), jobs, jobs.begin());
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
  if (asked_for_memory_) look_for_memory();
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
  // A server or proxy that wants the connection closed sends HTTP/2's GOAWAY. The stream still works then, but should
  // end.
  if (!retired_ && calls_->channel->GetState(false) != GRPC_CHANNEL_READY) retire();
}

const v1::GetInfoReply* Stream::take_info() {
  return capacity_ == 0 || std::exchange(info_taken_, true) ? nullptr : &calls_->info;
}

Jobs Stream::take_answered() {
  return std::exchange(answered_, {});
}

Jobs Stream::take_unanswered() {
  if (ending_ && ending_->kind == Ending::kDeath) {
    for (Job& job : sent_) ++job.progress.deaths;
  }
  if (ending_ && ending_->kind == Ending::kNoBatches) {
    for (Job& job : sent_) --job.progress.attempts;
  }
  sent_.splice(sent_.end(), unsent_);
  return std::exchange(sent_, {});
}

void* Stream::expect(Step& step) {
  ++pending_;
  return &step;
}

/// A message costs both ends about as much as an event's bytes do. So while the server has enough to do anyway, an
/// event waits a moment for others to join it.
bool Stream::holds_back(Clock::time_point now) const {
  constexpr std::size_t kWorthAMessage = 32;
  constexpr Seconds kTightBudget = 100 * kLongestHold;
  const auto is_urgent = [&](const Job& job) { return job.budget_left(now).value_or(kTightBudget) < kTightBudget; };
  return may_hold() && unsent_.size() < kWorthAMessage && load() < capacity_ &&
         now - unsent_.front().progress.sent < kLongestHold && std::ranges::none_of(unsent_, is_urgent);
}

void Stream::write(bool more_may_come) {
  if (!can_write_ || broken_ || ending_ || unsent_.empty()) return;
  const Clock::time_point now = Clock::now();
  if (more_may_come && holds_back(now)) return;
  can_write_ = false;
  calls_->events->Write(pack_requests(now), expect(calls_->write));
}

void Stream::place_in_memory(Job& job) const {
  job.reply_room = {};
  if (!memory_) return;
  if (job.request_bytes.home != memory_.get()) {
    Buffer moved = memory_->allocate(job.request_size + job.lent_bytes.size() + kMaxFieldStartBytes);
    if (!moved.owner) return;
    write_bytes(job.lent_bytes, write_bytes(job.request_bytes.bytes.first(job.request_size), moved.bytes.data()));
    job.request_size += std::exchange(job.lent_bytes, {}).size();
    job.request_bytes = std::move(moved);
  }
  // A reply that outgrows this guess comes through the socket, and raises the next guess.
  job.reply_room = memory_->allocate(largest_recent_reply_ > 0 ? largest_recent_reply_ * 5 / 4 : job.request_size);
}

grpc::ByteBuffer Stream::pack_requests(Clock::time_point now) {
  std::vector<grpc::Slice> slices;
  v1::RequestBatch rest;
  std::size_t message_bytes = 0;
  for (std::size_t events = 0; !unsent_.empty() && events < (batches_ ? kMaxBatchEvents : 1); ++events) {
    Job& job = unsent_.front();
    place_in_memory(job);
    const Piece request = request_to_send(job, now);
    if (memory_ && job.request_bytes.home == memory_.get()) {
      rest.set_memory_key(memory_->key());
      v1::SharedRequest& shared = *rest.add_shared();
      name_part(request, memory_->bytes(), *shared.mutable_request());
      if (job.reply_room.owner) name_part(job.reply_room.bytes, memory_->bytes(), *shared.mutable_reply_room());
    } else {
      const std::size_t size = request.size() + job.lent_bytes.size();
      message_bytes += field_bytes(kBatchEventsField, size);
      if (events > 0 && message_bytes > calls_->info.max_batch_bytes()) break;
      if (batches_) {
        std::array<std::byte, kMaxFieldStartBytes> start;
        slices.emplace_back(start.data(), start_field(kBatchEventsField, size, start.data()) - start.data());
      }
      add_request(job, request, slices);
    }
    ++job.progress.attempts;
    sent_.splice(sent_.end(), unsent_, unsent_.begin());
    if (message_bytes > calls_->info.max_batch_bytes()) break;
  }
  if (!rest.shared().empty()) slices.emplace_back(rest.SerializeAsString());
  return {slices.data(), slices.size()};
}

void Stream::unpack_replies() {
  const auto slices = std::make_shared<std::vector<grpc::Slice>>();
  if (!calls_->incoming.Dump(slices.get()).ok()) throw Error("gRPC cannot read its message");
  calls_->incoming.Clear();
  std::vector<Piece> pieces;
  for (const grpc::Slice& slice : *slices) pieces.push_back(std::as_bytes(std::span(slice.begin(), slice.size())));
  v1::ReplyBatch rest;
  const PieceReader message(pieces);
  for (const PieceReader reply : batches_ ? split_batch(message, rest) : std::vector{message}) {
    take_reply(reply).reply_message = slices;
  }
  for (const v1::SharedBytes& shared : rest.shared()) {
    const Piece reply = find_part(shared, memory_ ? memory_->bytes() : std::span<std::byte>());
    take_reply(PieceReader({&reply, 1})).reply_message = memory_;
  }
}

Job& Stream::take_reply(PieceReader reply) {
  v1::ReconstructReply head;
  read_head(reply, head);
  const auto job = std::ranges::find(sent_, head.id(), [](const Job& sent) { return sent.request.id(); });
  if (job == sent_.end()) throw Error(fmt::format("it answered id {}, which is not in flight", head.id()));
  if (head.status() != v1::STATUS_FAILED) proven_ = true;
  // One outsized reply is forgotten after a few hundred others.
  largest_recent_reply_ = std::max(reply.left(), largest_recent_reply_ - largest_recent_reply_ / 512);
  job->reply.Swap(&head);
  job->reply_pieces.clear();
  while (reply.left() > 0) job->reply_pieces.push_back(reply.next(reply.left()));
  job->progress.finished = Clock::now();
  job->progress.server = address_;
  answered_.splice(answered_.end(), sent_, job);
  return *job;
}

void Stream::look_for_memory() {
  const std::optional<MemoryOffer> offer = receive_offer(*asked_for_memory_);
  // Something else than the server may have taken the connection, such as a proxy that waits for more.
  if (!offer && Clock::now() - opened_ < reply_timeout_ / 2) return;
  try {
    if (offer && offer->file.descriptor() >= 0) {
      memory_ = std::make_shared<SharedMemory>(std::move(*asked_for_memory_), *offer);
    }
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the events then pass through the socket
  }
  asked_for_memory_.reset();
  start_taking_events();
}

void Stream::start_taking_events() {
  capacity_ = std::max(1U, calls_->info.max_events_per_stream());
  // Each worker has an event in work, and another in the queue.
  enough_work_ = std::size_t{2} * std::max(1U, calls_->info.threads());
}

void Stream::on_start(bool ok) {
  if (!ok || ending_) return on_read(false);
  calls_->events->Read(&calls_->incoming, expect(calls_->read));
  // GetInfo is sent after the stream's start, so a refusal of the stream tends to arrive before any event is sent.
  calls_->info_call = calls_->stub.AsyncGetInfo(&calls_->info_context, {}, calls_->queue);
  calls_->info_call->Finish(&calls_->info, &calls_->info_status, expect(calls_->describe));
}

void Stream::on_info(bool /*ok*/) {
  if (!calls_->info_status.ok()) return abort(explain(calls_->info_status, false));
  if (batches_ && calls_->info.max_batch_bytes() == 0) return abort({Ending::kNoBatches});
  opened_ = Clock::now();
  const std::optional<std::string> path = unix_path(address_);
  if (!path || !batches_ || !calls_->info.shared_memory()) return start_taking_events();
  // If either step fails, `look_for_memory` sees that as a refusal.
  asked_for_memory_.emplace(connect_to(*path));
  ::send(asked_for_memory_->descriptor(), kMemoryGreeting.data(), kMemoryGreeting.size(), MSG_NOSIGNAL);
}

void Stream::on_write(bool ok) {
  // After a failed write, replies may still be there to read.
  can_write_ = ok;
  if (!ok) retired_ = true;
}

void Stream::on_read(bool ok) {
  if (!ok) {
    broken_ = retired_ = true;
    calls_->events->Finish(&calls_->stream_status, expect(calls_->finish));
    return;
  }
  try {
    unpack_replies();
    if (retired_) retire();
  } catch (const Error& error) {
    abort({Ending::kDeath, error.what()});
  }
  calls_->events->Read(&calls_->incoming, expect(calls_->read));
}

void Stream::on_finish(bool /*ok*/) {
  const auto& trailers = calls_->stream_context.GetServerTrailingMetadata();
  const auto cause = trailers.find(kTurnedAwayTrailer);
  if (cause != trailers.end() && calls_->stream_status.error_code() == grpc::StatusCode::CANCELLED) {
    return abort({Ending::kTurnedAway, std::string(cause->second.data(), cause->second.size())});
  }
  // Behind a proxy, GetInfo may have come from a newer server than this stream's.
  const bool no_batches = batches_ && calls_->stream_status.error_code() == grpc::StatusCode::UNIMPLEMENTED;
  abort(no_batches ? Ending{Ending::kNoBatches} : explain(calls_->stream_status, capacity_ > 0));
}

}  // namespace pixeltrack::client
