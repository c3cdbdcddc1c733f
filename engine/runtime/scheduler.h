// Hands events to the workers of one or more back ends, on oneTBB threads.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <string>

#include "engine/runtime/backend.h"

namespace pixeltrack {

/// One event on its way through the scheduler. Derive from it to keep what belongs to the event, and use it again.
class Job {
 public:
  virtual ~Job() = default;

  /// Called once per submission, on a scheduler thread, when `result` is filled in. It must not throw or wait for
  /// other jobs. It may submit this job again, or destroy it.
  virtual void finish() = 0;

  Event event;
  Result result;
  std::size_t backend = 0;  ///< which of the scheduler's gave the result

 private:
  friend class Scheduler;
  Job* next_ = nullptr;  ///< in the queue, which so needs no memory of its own
  std::chrono::steady_clock::time_point submitted_;
};

/// The cores that this process may use.
int available_cores();

/// First come, first served. The queue has no bound of its own: callers limit what they submit.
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

  /// A back end that fails this many events in a row, for lack of memory, is at fault too.
  static constexpr int kFailuresThatAreAFault = 64;

  /// The back ends must outlive the scheduler.
  Scheduler(const Backends& backends, Options options);
  /// Waits for all jobs.
  ~Scheduler();

  /// Returns at once. Any thread may call it.
  void submit(Job& job);
  /// Returns when every job has finished, those submitted meanwhile included.
  void wait();

  /// One for each worker.
  int threads() const;
  /// How many events the workers can hold at once.
  int capacity() const;

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace pixeltrack
