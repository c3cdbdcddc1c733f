// Hands events to a back end's workers, on oneTBB threads.
#pragma once

#include <memory>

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

 private:
  friend class Scheduler;
  Job* next_ = nullptr;  ///< in the queue, which so needs no memory of its own
};

/// The cores that this process may use.
int available_cores();

/// First come, first served. The queue has no bound of its own: callers limit what they submit.
class Scheduler {
 public:
  /// `threads` of 0 means `available_cores()`. `backend` must outlive the scheduler.
  Scheduler(const Backend& backend, int threads);
  /// Waits for all jobs.
  ~Scheduler();

  /// Returns at once. Any thread may call it.
  void submit(Job& job);
  /// Returns when every job has finished, those submitted meanwhile included.
  void wait();

  int threads() const;

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace pixeltrack
