#include "engine/runtime/scheduler.h"

#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/info.h>
#include <oneapi/tbb/task_arena.h>

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <optional>
#include <vector>

#include "engine/model/results.h"

namespace pixeltrack {

/// A worker that has work is one TBB task, which takes from the common queue until that is empty. So a busy thread
/// keeps one workspace in its cache, nothing is allocated per event, and a faster device takes more. The arena has a
/// thread for each worker, so one that sleeps on a device holds up no other.
class Scheduler::State {
 public:
  State(const Backends& backends, Options options) : options_(std::move(options)), pools_(backends.size()) {
    for (std::size_t b = 0; b < backends.size(); ++b) {
      Pool& pool = pools_[b];
      pool.name = backends[b]->name();
      pool.lanes.resize(backends[b]->workers(options_.threads > 0 ? options_.threads : available_cores()));
      for (Lane& lane : pool.lanes) {
        lane.worker = backends[b]->make_worker();
        lane.pool = b;
        pool.idle.push_back(&lane);
        capacity_ += static_cast<int>(lane.worker->batch_size());
        ++threads_;
      }
    }
    // TBB counts the submitting thread as well, though that one never reconstructs.
    parallelism_.emplace(tbb::global_control::max_allowed_parallelism, threads_ + 1);
    arena_.initialize(threads_, 0);
  }

  void submit(Job& job) {
    job.submitted_ = std::chrono::steady_clock::now();
    job.next_ = nullptr;
    const std::lock_guard lock(mutex_);
    (head_ == nullptr ? head_ : tail_->next_) = &job;
    tail_ = &job;
    ++queued_;
    wake_lanes();
  }

  void wait() {
    std::unique_lock lock(mutex_);
    all_idle_.wait(lock, [this] { return awake_ == 0; });
  }

  int threads() const { return threads_; }
  int capacity() const { return capacity_; }

 private:
  struct Lane {
    std::unique_ptr<Worker> worker;
    std::size_t pool = 0;
    std::vector<Job*> jobs;
    std::vector<Work> batch;
    std::string fault;  ///< its pool's, when it took the batch
  };

  /// The workers of one back end.
  struct Pool {
    double load() const { return 1 - static_cast<double>(idle.size()) / static_cast<double>(lanes.size()); }

    std::string name;
    std::vector<Lane> lanes;
    std::vector<Lane*> idle;
    int failures_in_a_row = 0;
    std::string fault;
  };

  void drain(Lane& lane) {
    for (bool first = true; take_batch_or_rest(lane, first); first = false) {
      if (lane.fault.empty()) {
        lane.worker->reconstruct(lane.batch);
        if (options_.on_batch) options_.on_batch(lane.pool, lane.batch.size());
        if (note_faults(lane)) continue;
      } else {
        for (Job* job : lane.jobs) refuse(job->result, Status::kFailed, lane.fault);
      }
      for (Job* job : lane.jobs) job->finish();
    }
  }

  /// `promised` if the lane's room is counted in `promised_` already.
  bool take_batch_or_rest(Lane& lane, bool promised) {
    lane.jobs.clear();
    lane.batch.clear();
    Pool& pool = pools_[lane.pool];
    const std::size_t room = lane.worker->batch_size();
    std::unique_lock lock(mutex_);
    if (!promised) promised_ += room;
    const auto wait = std::chrono::duration<double, std::milli>(options_.batch_wait_ms);
    while (queued_ > 0 && queued_ < room && takes_work(pool) &&
           std::chrono::steady_clock::now() - head_->submitted_ < wait) {
      smallest_awaited_ = std::min(smallest_awaited_, room);
      batch_full_.wait_until(lock, head_->submitted_ + wait);
    }
    promised_ -= room;
    for (; head_ != nullptr && lane.jobs.size() < room && takes_work(pool); head_ = head_->next_, --queued_) {
      head_->backend = lane.pool;
      lane.jobs.push_back(head_);
      lane.batch.push_back({&head_->event, &head_->result});
    }
    lane.fault = pool.fault;
    wake_lanes();
    if (!lane.jobs.empty()) return true;
    pool.idle.push_back(&lane);
    if (--awake_ == 0) all_idle_.notify_all();
    return false;
  }

  /// Returns true if the lane's events have gone back to the queue, for another back end.
  bool note_faults(Lane& lane) {
    std::unique_lock lock(mutex_);
    Pool& pool = pools_[lane.pool];
    std::string fault = lane.worker->fault();
    for (const Job* job : lane.jobs) {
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
    if (takes_work(pool)) return false;
    for (auto job = lane.jobs.rbegin(); job != lane.jobs.rend(); ++job, ++queued_) {
      if (head_ == nullptr) tail_ = *job;
      (*job)->next_ = head_;
      head_ = *job;
    }
    return true;
  }

  /// Once all are at fault, they take events in order to refuse them.
  bool takes_work(const Pool& pool) const {
    return pool.fault.empty() ||
           std::none_of(pools_.begin(), pools_.end(), [](const Pool& p) { return p.fault.empty(); });
  }

  /// Starts lanes of the least loaded back ends until there is room for all that is queued.
  void wake_lanes() {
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
      Lane* lane = best->idle.back();
      best->idle.pop_back();
      promised_ += lane->worker->batch_size();
      ++awake_;
      arena_.enqueue([this, lane] { drain(*lane); });
    }
  }

  const Options options_;
  std::vector<Pool> pools_;
  int threads_ = 0;
  int capacity_ = 0;
  std::optional<tbb::global_control> parallelism_;
  tbb::task_arena arena_;

  std::mutex mutex_;
  std::condition_variable all_idle_;
  std::condition_variable batch_full_;
  Job* head_ = nullptr;
  Job* tail_ = nullptr;
  std::size_t queued_ = 0;
  std::size_t promised_ = 0;                 ///< room in the lanes that are about to take a batch
  std::size_t smallest_awaited_ = SIZE_MAX;  ///< of the batches that lanes are waiting to fill
  int awake_ = 0;
};

int available_cores() {
  return tbb::info::default_concurrency();
}

Scheduler::Scheduler(const Backends& backends, Options options)
    : state_(std::make_unique<State>(backends, std::move(options))) {}

Scheduler::~Scheduler() {
  wait();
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
