#include "engine/runtime/scheduler.h"

#include <oneapi/tbb/info.h>

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <vector>

#include "engine/model/assert.h"
#include "engine/model/results.h"
#include "engine/runtime/task_runner.h"
#include "engine/runtime/warm_up.h"
#include "pixeltrack/error.h"

namespace pixeltrack {

bool Job::is_due() const {
  return is_cancelled() ||
         (deadline != Clock::time_point::max() && Clock::now() >= std::max(deadline, begun_ + kLeastWorkTime));
}

/// All jobs wait in one queue. Each worker sits in a `WorkerSlot`, which is either idle or awake. An awake slot is a
/// task on a thread of its own, and takes batches from the queue until the queue is empty. So a busy thread keeps one
/// workspace in its cache, nothing is allocated for each event, and a faster device takes more of the events.
class Scheduler::State {
 public:
  State(const Backends& backends, Options options) : options_(std::move(options)), pools_(backends.size()) {
    for (std::size_t b = 0; b < backends.size(); ++b) {
      Pool& pool = pools_[b];
      pool.backend = backends[b].get();
      pool.name = backends[b]->name();
      pool.slots.resize(backends[b]->workers(options_.threads > 0 ? options_.threads : available_cores()));
      for (WorkerSlot& slot : pool.slots) {
        slot.worker = backends[b]->make_worker();
        slot.pool = b;
        pool.idle.push_back(&slot);
        capacity_ += static_cast<int>(slot.worker->batch_size());
        ++threads_;
      }
    }
    // An idle thread of oneTBB spins before it sleeps. A GPU's workers fall idle after most batches, and would take
    // cores from the network's threads.
    const auto is_private = [this](const Pool& pool) { return options_.private_threads || pool.backend->is_gpu(); };
    int private_threads = 0;
    for (const Pool& pool : pools_) private_threads += is_private(pool) ? static_cast<int>(pool.slots.size()) : 0;
    private_runner_ = make_private_runner(private_threads);
    if (private_threads < threads_) tbb_runner_ = make_tbb_runner(threads_ - private_threads);
    for (Pool& pool : pools_) pool.runner = (is_private(pool) ? private_runner_ : tbb_runner_).get();
  }

  void warm_up() {
    for (Pool& pool : pools_) {
      try {
        const WarmUp exercise(*pool.backend);
        for (WorkerSlot& slot : pool.slots) exercise.run(*slot.worker);
      } catch (const std::exception& error) {
        throw Error(describe(*pool.backend) + " fails its warm-up: " + cause_of(error));
      }
    }
  }

  void submit(Job& job) {
    PIXELTRACK_ASSERT(job.setup == nullptr || job.setup->on_backend.size() == pools_.size());
    job.submitted_ = Job::Clock::now();
    job.worked = {};
    job.finished_next = nullptr;
    job.next_ = nullptr;
    const std::lock_guard lock(mutex_);
    (head_ == nullptr ? head_ : tail_->next_) = &job;
    tail_ = &job;
    ++queued_;
    queued_bytes_ += job.bytes;
    // The slots that wait for a fuller batch must ask `all_can_wait` again.
    if (job.closes_batch || job.deadline != Job::Clock::time_point::max()) batch_full_.notify_all();
    wake_slots();
  }

  void wait() {
    std::unique_lock lock(mutex_);
    all_idle_.wait(lock, [this] { return awake_ == 0; });
  }

  Queued queued() {
    const std::lock_guard lock(mutex_);
    return {queued_, queued_bytes_};
  }

  int threads() const { return threads_; }
  int capacity() const { return capacity_; }

 private:
  /// A worker, and the jobs that it has taken from the queue.
  struct WorkerSlot {
    std::unique_ptr<Worker> worker;
    std::size_t pool = 0;  ///< an index into `pools_`, and so into the back ends
    std::vector<Job*> jobs;
    std::vector<Work> batch;     ///< `jobs`, in the form that the worker takes
    std::vector<Job*> unwanted;  ///< jobs that were cancelled or had expired when the slot took them
    std::string fault;           ///< a copy of the pool's fault, which can be read without the lock
  };

  /// The workers of one back end.
  struct Pool {
    /// The share of the slots that are awake.
    double load() const { return 1 - static_cast<double>(idle.size()) / static_cast<double>(slots.size()); }

    const Backend* backend = nullptr;
    TaskRunner* runner = nullptr;
    std::string name;
    std::vector<WorkerSlot> slots;
    std::vector<WorkerSlot*> idle;
    int failures_in_a_row = 0;
    std::string fault;  ///< why the back end is out of use; empty while it works
  };

  /// The task of an awake slot.
  void drain(WorkerSlot& slot) {
    for (bool first = true; take_batch_or_rest(slot, first); first = false) {
      for (Job* job : slot.unwanted) {
        const bool is_late = job->begun_ >= job->deadline;
        refuse(job->result, Status::kExpired,
               is_late ? "its time budget ran out before work began" : "it was cancelled before work began");
        job->finish();
      }
      if (!slot.worker->copies_payloads()) make_inputs_stable(slot);
      if (slot.jobs.empty()) continue;
      if (slot.fault.empty()) {
        slot.worker->reconstruct(slot.batch);
        const auto worked = Job::Clock::now() - slot.jobs.front()->begun_;
        for (Job* job : slot.jobs) job->worked = worked;
        if (options_.on_batch) options_.on_batch(slot.pool, slot.batch.size());
        if (!note_faults(slot)) finish_all(slot.jobs);
        slot.worker->end_loans();
      } else {
        for (Job* job : slot.jobs) refuse(job->result, Status::kFailed, slot.fault);
        finish_all(slot.jobs);
      }
    }
  }

  /// A job for which that fails leaves the slot's batch.
  static void make_inputs_stable(WorkerSlot& slot) {
    for (auto i = std::ssize(slot.jobs) - 1; i >= 0; --i) {
      Job& job = *slot.jobs[i];
      try {
        job.make_input_stable();
      } catch (const std::bad_alloc& error) {
        slot.jobs.erase(slot.jobs.begin() + i);
        slot.batch.erase(slot.batch.begin() + i);
        refuse(job.result, Status::kFailed, cause_of(error));
        job.finish();
      }
    }
  }

  static void finish_all(const std::vector<Job*>& jobs) {
    for (std::size_t i = 0; i < jobs.size(); ++i) {
      jobs[i]->finished_next = i + 1 < jobs.size() ? jobs[i + 1] : nullptr;
      jobs[i]->finish();
    }
  }

  /// Gives the slot its next jobs, after waiting a little for a full batch. If there are none, it makes the slot idle
  /// and returns false. `promised` says that `wake_slots` has already added the slot's room to `promised_`.
  bool take_batch_or_rest(WorkerSlot& slot, bool promised) {
    slot.jobs.clear();
    slot.batch.clear();
    slot.unwanted.clear();
    Pool& pool = pools_[slot.pool];
    const std::size_t room = slot.worker->batch_size();
    std::unique_lock lock(mutex_);
    if (!promised) promised_ += room;
    const auto wait = std::chrono::duration<double, std::milli>(options_.batch_wait_ms);
    while (queued_ > 0 && queued_ < room && takes_work(pool) && Job::Clock::now() - head_->submitted_ < wait &&
           all_can_wait(wait)) {
      smallest_awaited_ = std::min(smallest_awaited_, room);
      batch_full_.wait_until(lock, head_->submitted_ + wait);
    }
    PIXELTRACK_ASSERT(promised_ >= room);
    promised_ -= room;
    if (takes_work(pool)) fill(slot, room);
    slot.fault = pool.fault;
    wake_slots();
    if (!slot.jobs.empty() || !slot.unwanted.empty()) return true;
    pool.idle.push_back(&slot);
    if (--awake_ == 0) all_idle_.notify_all();
    return false;
  }

  /// False if a queued job closes its batch, or might expire while a slot waits for a fuller batch.
  bool all_can_wait(std::chrono::duration<double, std::milli> wait) const {
    for (const Job* job = head_; job != nullptr; job = job->next_) {
      if (job->closes_batch || job->deadline - job->submitted_ < 2 * wait) return false;
    }
    return true;
  }

  /// Moves up to `room` jobs from the queue to the slot: the oldest job, and later jobs with the same setup. It also
  /// takes the cancelled and expired jobs that it comes across. The queue must be locked.
  void fill(WorkerSlot& slot, std::size_t room) {
    // The search ends when it has passed over this many batches' worth of jobs with other setups. That bounds both its
    // time and how far a job can jump the queue.
    constexpr std::size_t kBatchesSearched = 8;
    const auto now = Job::Clock::now();
    std::size_t passed_over = 0;
    Job* previous = nullptr;
    for (Job* job = head_; job != nullptr && slot.jobs.size() < room && passed_over < kBatchesSearched * room;
         job = job->next_) {
      if (now >= job->deadline || job->is_cancelled()) {
        slot.unwanted.push_back(job);
      } else if (slot.jobs.empty() || job->setup == slot.jobs.front()->setup) {
        slot.jobs.push_back(job);
        slot.batch.push_back({&job->event, &job->result, job->setup ? job->setup->on_backend[slot.pool].get() : nullptr,
                              job, job->max_reply_bytes, job->borrows_tracks ? &job->lent_tracks : nullptr,
                              job->census});
      } else {
        previous = job;
        ++passed_over;
        continue;
      }
      (previous == nullptr ? head_ : previous->next_) = job->next_;
      if (job == tail_) tail_ = previous;
      --queued_;
      queued_bytes_ -= job->bytes;
      job->backend = slot.pool;
      job->begun_ = now;
      job->lent_tracks = {};
      job->waited = now - job->submitted_;
    }
  }

  /// Takes the slot's back end out of use if the batch that it has just run shows a fault. If another back end still
  /// works, it then puts the batch back at the head of the queue, and returns true.
  bool note_faults(WorkerSlot& slot) {
    std::unique_lock lock(mutex_);
    Pool& pool = pools_[slot.pool];
    std::string fault = slot.worker->fault();
    for (const Job* job : slot.jobs) {
      if (job->result.status == Status::kOk) pool.failures_in_a_row = 0;
      if (job->result.status == Status::kFailed && ++pool.failures_in_a_row >= kFailuresThatAreAFault &&
          fault.empty()) {
        fault = "the " + pool.name + " back end fails every event: " + job->result.message;
      }
    }
    if (fault.empty()) return false;

    const bool is_news = pool.fault.empty();
    for (Pool& other : pools_) {
      if (other.name == pool.name && other.fault.empty()) other.fault = fault;
    }
    lock.unlock();
    if (is_news && options_.on_fault) options_.on_fault(fault);
    lock.lock();
    if (takes_work(pool)) return false;  // no back end is left, so the jobs finish as failed
    for (auto job = slot.jobs.rbegin(); job != slot.jobs.rend(); ++job, ++queued_) {
      if (head_ == nullptr) tail_ = *job;
      (*job)->next_ = head_;
      head_ = *job;
      queued_bytes_ += head_->bytes;
    }
    return true;
  }

  /// A back end at fault takes no jobs, unless all are at fault: some slot must then take the jobs to refuse them.
  bool takes_work(const Pool& pool) const {
    return pool.fault.empty() ||
           std::none_of(pools_.begin(), pools_.end(), [](const Pool& p) { return p.fault.empty(); });
  }

  /// Wakes slots of the least loaded back ends until they have room for all queued jobs. The queue must be locked.
  /// It is `noexcept` so that the process ends if oneTBB cannot start a thread, since `wait` would never return.
  void wake_slots() noexcept {
    if (queued_ >= smallest_awaited_) {
      smallest_awaited_ = SIZE_MAX;
      batch_full_.notify_all();
    }
    while (queued_ > promised_) {
      Pool* best = nullptr;
      for (Pool& pool : pools_) {
        if (!pool.idle.empty() && takes_work(pool) && (best == nullptr || pool.load() < best->load())) best = &pool;
      }
      if (best == nullptr) return;
      WorkerSlot* slot = best->idle.back();
      best->idle.pop_back();
      promised_ += slot->worker->batch_size();
      ++awake_;
      best->runner->start([this, slot] { drain(*slot); });
    }
  }

  const Options options_;
  std::vector<Pool> pools_;
  int threads_ = 0;
  int capacity_ = 0;

  std::mutex mutex_;  ///< guards what follows, and the idle slots, failures and fault of each pool
  std::condition_variable all_idle_;
  std::condition_variable batch_full_;
  Job* head_ = nullptr;
  Job* tail_ = nullptr;
  std::size_t queued_ = 0;
  std::size_t queued_bytes_ = 0;
  std::size_t promised_ = 0;                 ///< how many jobs the slots that are about to take a batch can hold
  std::size_t smallest_awaited_ = SIZE_MAX;  ///< the size of the smallest batch that a slot waits to fill
  int awake_ = 0;                            ///< the number of slots that are not idle

  // These come last, so that their threads end before what those use is destroyed.
  std::unique_ptr<TaskRunner> private_runner_;
  std::unique_ptr<TaskRunner> tbb_runner_;
};

int available_cores() {
  return tbb::info::default_concurrency();
}

Scheduler::Scheduler(const Backends& backends, Options options)
    : state_(std::make_unique<State>(backends, std::move(options))) {}

Scheduler::~Scheduler() {
  wait();
}

void Scheduler::warm_up() {
  state_->warm_up();
}

Scheduler::Queued Scheduler::queued() const {
  return state_->queued();
}

void Scheduler::submit(Job& job) {
  state_->submit(job);
}

void Scheduler::wait() {
  state_->wait();
}

int Scheduler::threads() const {
  return state_->threads();
}

int Scheduler::capacity() const {
  return state_->capacity();
}

}  // namespace pixeltrack
