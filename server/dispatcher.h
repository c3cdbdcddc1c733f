// From the bytes of a request, through the scheduler, to its reply. Knows nothing of gRPC.
#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <vector>

#include "engine/runtime/scheduler.h"
#include "proto/messages.h"
#include "server/metrics.h"

namespace google::protobuf::io {
class ZeroCopyInputStream;
}

namespace pixeltrack {

/// Whoever waits for replies.
class Recipient {
 public:
  virtual ~Recipient() = default;

  /// Called once for each request, on any thread, perhaps before `submit` returns. `reply` lasts for this call only,
  /// and its sizes are cached.
  virtual void deliver(const v1::ReconstructReply& reply) = 0;
};

class Dispatcher {
 public:
  /// The scheduler and the metrics must outlive it.
  Dispatcher(Scheduler& scheduler, Metrics& metrics, std::size_t max_request_bytes);
  /// Waits for the events that it holds.
  ~Dispatcher();

  /// Answers whatever the `size` bytes of `request` hold, and has read them when it returns. Any thread may call it.
  /// The queue has no bound of its own.
  void submit(google::protobuf::io::ZeroCopyInputStream& request, std::size_t size, Recipient& recipient);

 private:
  class EventJob;

  std::unique_ptr<EventJob> take_job();
  void keep_job(std::unique_ptr<EventJob> job);

  Scheduler& scheduler_;
  Metrics& metrics_;
  std::size_t max_request_bytes_;

  std::mutex mutex_;
  std::vector<std::unique_ptr<EventJob>> spare_jobs_;  ///< with their buffers; its capacity is the most that are kept
};

}  // namespace pixeltrack
