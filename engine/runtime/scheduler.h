// The scheduler queues events, gathers them into batches, and hands the batches to the workers of one or more back
// ends. If a back end has a fault, its events go to the others.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <string>

#include "engine/runtime/backend.h"

namespace pixeltrack {

/// One event on its way through the scheduler. Callers derive from it, to keep their own data with the event. A job may
/// be submitted again once it has finished.
class Job : private Cancellation {
 public:
  using Clock = std::chrono::steady_clock;

  /// Work that began before its deadline may go on for this long, so that an ordinary event still gets its result.
  static constexpr std::chrono::milliseconds kLeastWorkTime{100};

  ~Job() override = default;

  /// Called once per submission, on a scheduler thread, when `result` is filled in. It must not throw or wait for
  /// other jobs. It may submit this job again, or destroy it.
  virtual void finish() = 0;

  /// If this is true, or the deadline has passed, the job gets no further work and finishes with the status `expired`.
  /// The scheduler asks with its queue locked, and often during the work, so this must be quick and take no lock.
  virtual bool is_cancelled() const { return false; }

  /// Called before the work of a worker that does not copy its input; see `Worker::copies_payloads`. A job whose
  /// fragments can change must point them at a copy. It may throw `std::bad_alloc`, and the job then fails.
  virtual void make_input_stable() {}

  // What the caller sets.
  Event event;
  /// The conditions and preset, prepared on the scheduler's back ends; null for those that the back ends were made
  /// with. A setup holds memory on each back end, so a job that is kept for later use should release it in `finish`.
  std::shared_ptr<const Setup> setup;
  Clock::time_point deadline = Clock::time_point::max();
  std::size_t bytes = 0;                     ///< what the job adds to `Scheduler::queued` while it waits
  std::int64_t max_reply_bytes = INT64_MAX;  ///< see `Work`
  bool closes_batch = false;  ///< true if no job will follow before this job finishes, so no worker should wait for one
  bool borrows_tracks = false;  ///< true if `finish` can do with `lent_tracks`
  Census* census = nullptr;     ///< see `Work`

  // What the scheduler sets.
  Result result;
  /// Unless it is empty, it stands for `result.tracks`, and lasts until `finish` returns. See `Work::lent_tracks`.
  TrackColumns lent_tracks;
  std::size_t backend = 0;      ///< the index of the back end that gave the result
  Clock::duration waited = {};  ///< the time in the queue
  Clock::duration worked = {};  ///< the time that its whole batch took
  const Job* finished_next =
      nullptr;  ///< during `finish`: the job that this thread finishes next, if it is of the batch

 private:
  friend class Scheduler;

  bool is_due() const final;

  Job* next_ = nullptr;  ///< the queue is a list of the jobs themselves, so it never allocates
  Clock::time_point submitted_;
  Clock::time_point begun_;
};

/// The cores that this process may use.
int available_cores();

/// Jobs are served in the order of their arrival: a batch starts with the oldest job, and is filled with later jobs of
/// the same setup. The queue has no bound of its own, so callers must limit what they submit.
///
/// A fault on one device takes all back ends of that name out of use, since they share a runtime such as CUDA's. Their
/// events go to the other back ends, or get the status `failed` if there are none.
class Scheduler {
 public:
  struct Options {
    int threads = 0;          ///< for the cpu back end; 0 for `available_cores()`
    float batch_wait_ms = 0;  ///< how long an event may wait for its batch to fill
    /// Called on scheduler threads, before the events concerned finish.
    std::function<void(std::size_t backend, std::size_t events)> on_batch = nullptr;
    std::function<void(const std::string& cause)> on_fault = nullptr;
    /// False runs all workers but a GPU's on oneTBB, and sets its limit on threads for the whole process. True starts
    /// threads that belong to the scheduler alone, as a library must.
    bool private_threads = false;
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
  /// Throws `Error` if a worker fails.
  void warm_up();

  /// Returns at once. Any thread may call it.
  void submit(Job& job);
  /// Returns when every job has finished, those submitted meanwhile included.
  void wait();

  /// Counts the jobs that no worker has taken yet.
  Queued queued() const;
  /// The number of threads, which is also that of the workers.
  int threads() const;
  /// How many events the workers can hold at once.
  int capacity() const;

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace pixeltrack
