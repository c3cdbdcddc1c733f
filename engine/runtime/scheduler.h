// Hands events to the workers of one or more back ends, on oneTBB threads.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <string>

#include "engine/runtime/backend.h"

namespace pixeltrack {

/// One event on its way through the scheduler. Derive from it to keep what belongs to the event, and use it again.
class Job : private Cancellation {
 public:
  using Clock = std::chrono::steady_clock;

  /// Work that began before its deadline may go on for this long, so that an ordinary event still gets its result.
  static constexpr std::chrono::milliseconds kLeastWorkTime{100};

  ~Job() override = default;

  /// Called once per submission, on a scheduler thread, when `result` is filled in. It must not throw or wait for
  /// other jobs. It may submit this job again, or destroy it.
  virtual void finish() = 0;

  /// Asked just before work begins, with the queue locked, and then during the work: read an atomic, and take no lock.
  /// If it is true, or the deadline has passed, the job gets no further work and finishes with the status `expired`.
  virtual bool is_cancelled() const { return false; }

  // What the caller sets.
  Event event;
  /// Prepared on the scheduler's back ends; null for what they were made with. It holds memory on each, so a job that
  /// is kept for later use should let go of it in `finish`.
  std::shared_ptr<const Setup> setup;
  Clock::time_point deadline = Clock::time_point::max();
  std::size_t bytes = 0;  ///< what it adds to `Scheduler::queued`
  std::int64_t max_reply_bytes = INT64_MAX;

  // What the scheduler sets.
  Result result;
  std::size_t backend = 0;      ///< which of the scheduler's gave the result
  Clock::duration waited = {};  ///< in the queue
  Clock::duration worked = {};  ///< on its batch

 private:
  friend class Scheduler;

  bool is_due() const final;

  Job* next_ = nullptr;  ///< in the queue, which so needs no memory of its own
  Clock::time_point submitted_;
  Clock::time_point begun_;
};

/// The cores that this process may use.
int available_cores();

/// First come, first served. A batch starts with the oldest job, and is filled with later ones of the same setup. The
/// queue has no bound of its own: callers limit what they submit.
///
/// A fault takes all back ends of that name out of use, since they share a runtime. Their events go to the others, or
/// get the status `failed` if there are none.
class Scheduler {
 public:
  struct Options {
    int threads = 0;          ///< for the cpu back end; 0 for `available_cores()`
    float batch_wait_ms = 0;  ///< how long an event may wait for its batch to fill
    /// Called on scheduler threads, before the events concerned finish.
    std::function<void(std::size_t backend, std::size_t events)> on_batch = nullptr;
    std::function<void(const std::string& cause)> on_fault = nullptr;
  };

  struct Queued {
    std::size_t events = 0;
    std::size_t bytes = 0;
  };

  /// A back end that fails this many events in a row, for lack of memory, is at fault too.
  static constexpr int kFailuresThatAreAFault = 64;

  /// The back ends must outlive the scheduler.
  Scheduler(const Backends& backends, Options options);
  /// Waits for all jobs.
  ~Scheduler();

  /// Has each worker reconstruct a built-in event that passes through every stage. Call it before the first `submit`.
  /// Throws `Error` if one cannot.
  void warm_up();

  /// Returns at once. Any thread may call it.
  void submit(Job& job);
  /// Returns when every job has finished, those submitted meanwhile included.
  void wait();

  /// The jobs that no worker has taken yet.
  Queued queued() const;
  /// One for each worker.
  int threads() const;
  /// How many events the workers can hold at once.
  int capacity() const;

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace pixeltrack
