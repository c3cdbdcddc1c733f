#include "server/dispatcher.h"

#include <fmt/core.h>
#include <google/protobuf/io/zero_copy_stream.h>

#include <chrono>
#include <climits>
#include <new>
#include <utility>

#include "engine/model/results.h"
#include "pixeltrack/error.h"
#include "pixeltrack/v1/reconstruction.pb.h"

namespace pixeltrack {
namespace {

using google::protobuf::io::ZeroCopyInputStream;
using Clock = std::chrono::steady_clock;

/// Buffers that served a larger request or reply are freed, so that one outsized event does not stay in memory.
constexpr std::size_t kMaxKeptBytes = 4 << 20;
constexpr std::size_t kSpareJobsPerThread = 8;

/// Encoders write fields in the order of their numbers, so the id lies within this many bytes of the start.
constexpr int kBytesWithId = 16;

/// Empties `request` but for the buffers of its fragments, which Clear() would free.
void clear_and_keep_buffers(v1::ReconstructRequest& request) {
  v1::Fragments* fragments = request.release_fragments();
  request.Clear();
  if (fragments != nullptr) fragments->Clear();
  request.set_allocated_fragments(fragments);
}

}  // namespace

/// Owns itself from its submission until it has finished.
class Dispatcher::EventJob final : public Job {
 public:
  explicit EventJob(Dispatcher& dispatcher) : dispatcher_(dispatcher) {}

  /// False if the request cannot be reconstructed; `result` then says why.
  bool accept(ZeroCopyInputStream& bytes, std::size_t size, Recipient& recipient) {
    accepted_ = Clock::now();
    recipient_ = &recipient;
    backend = 0;
    request_bytes_ = size;
    clear_and_keep_buffers(request_);
    try {
      // Where parsing stops early, the fields before that point have been set.
      if (size > dispatcher_.max_request_bytes_) {
        request_.MergePartialFromBoundedZeroCopyStream(&bytes, kBytesWithId);
        refuse(result, Status::kTooBusy,
               fmt::format("the request has {} bytes, and server.max_request_bytes is {}", size,
                           dispatcher_.max_request_bytes_));
        return false;
      }
      if (!request_.MergeFromBoundedZeroCopyStream(&bytes, static_cast<int>(size))) {
        throw Error("the request does not parse as a pixeltrack.v1.ReconstructRequest");
      }
      event = decode_request(request_, fragments_);
      return true;
    } catch (const Error& error) {
      refuse(result, Status::kInvalid, error.what());
    } catch (const std::bad_alloc&) {
      refuse(result, Status::kFailed, "out of memory");
    }
    return false;
  }

  void finish() override {
    std::unique_ptr<EventJob> self(this);
    // One for each thread rather than each job, so that it stays in the cache.
    thread_local v1::ReconstructReply reply;
    const std::size_t reply_bytes = encode(reply);
    // First, so that a client that has its reply finds it counted.
    dispatcher_.metrics_.event_answered(backend, result, reply_bytes, Clock::now() - accepted_);

    Recipient& recipient = *recipient_;
    const bool outsized_reply = reply_bytes > kMaxKeptBytes;
    const bool ordinary = result.status == Status::kOk && request_bytes_ <= kMaxKeptBytes && !outsized_reply;
    if (ordinary) dispatcher_.keep_job(std::move(self));
    recipient.deliver(reply);
    if (outsized_reply) reply.Clear();
  }

 private:
  /// Returns the size of the reply.
  std::size_t encode(v1::ReconstructReply& reply) {
    try {
      encode_reply(request_.id(), result, reply);
      const std::size_t size = reply.ByteSizeLong();
      if (size <= INT_MAX) return size;
      refuse(result, Status::kTooBusy, "the reply exceeds the 2 GiB that a message can hold; ask for fewer products");
    } catch (const std::bad_alloc&) {
      refuse(result, Status::kFailed, "out of memory");
    }
    encode_reply(request_.id(), result, reply);
    return reply.ByteSizeLong();
  }

  Dispatcher& dispatcher_;
  Recipient* recipient_ = nullptr;
  Clock::time_point accepted_;
  std::size_t request_bytes_ = 0;
  v1::ReconstructRequest request_;
  std::vector<Fragment> fragments_;
};

Dispatcher::Dispatcher(Scheduler& scheduler, Metrics& metrics, std::size_t max_request_bytes)
    : scheduler_(scheduler), metrics_(metrics), max_request_bytes_(max_request_bytes) {
  spare_jobs_.reserve(kSpareJobsPerThread * scheduler.threads() + 2 * scheduler.capacity());
}

Dispatcher::~Dispatcher() {
  scheduler_.wait();
}

void Dispatcher::submit(ZeroCopyInputStream& request, std::size_t size, Recipient& recipient) {
  metrics_.event_accepted(size);
  EventJob& job = *take_job().release();
  if (job.accept(request, size, recipient)) {
    scheduler_.submit(job);
  } else {
    job.finish();
  }
}

std::unique_ptr<Dispatcher::EventJob> Dispatcher::take_job() {
  const std::lock_guard lock(mutex_);
  if (spare_jobs_.empty()) return std::make_unique<EventJob>(*this);
  std::unique_ptr<EventJob> job = std::move(spare_jobs_.back());
  spare_jobs_.pop_back();
  return job;
}

void Dispatcher::keep_job(std::unique_ptr<EventJob> job) {
  const std::lock_guard lock(mutex_);
  if (spare_jobs_.size() < spare_jobs_.capacity()) spare_jobs_.push_back(std::move(job));
}

}  // namespace pixeltrack
