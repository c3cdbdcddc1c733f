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
#include "engine/runtime/warm_up.h"
#include "pixeltrack/error.h"

namespace pixeltrack {

bool Job::is_due() const {
  return is_cancelled() ||
         (deadline != Clock::time_point::max() && Clock::now() >= std::max(deadline, begun_ + kLeastWorkTime));
}

/// A worker that has work is one TBB task, which takes from the common queue until that is empty. So a busy thread
/// keeps one workspace in its cache, nothing is allocated per event, and a faster device takes more. The arena has a
/// thread for each worker, so one that sleeps on a device holds up no other.
class Scheduler::State {
 public:
  State(const Backends& backends, Options options) : options_(std::move(options)), pools_(backends.size()) {
    for (std::size_t b = 0; b < backends.size(); ++b) {
      Pool& pool = pools_[b];
      pool.backend = backends[b].get();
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

  void warm_up() {
    for (Pool& pool : pools_) {
      try {
        const WarmUp exercise(*pool.backend);
        for (Lane& lane : pool.lanes) exercise.run(*lane.worker);
      } catch (const std::exception& error) {
        throw Error(describe(*pool.backend) + " fails its warm-up: " + cause_of(error));
      }
    }
  }

  void submit(Job& job) {
    job.submitted_ = Job::Clock::now();
    job.worked = {};
    job.next_ = nullptr;
    const std::lock_guard lock(mutex_);
    (head_ == nullptr ? head_ : tail_->next_) = &job;
    tail_ = &job;
    ++queued_;
    queued_bytes_ += job.bytes;
    if (job.deadline != Job::Clock::time_point::max()) batch_full_.notify_all();
    wake_lanes();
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
  struct Lane {
    std::unique_ptr<Worker> worker;
    std::size_t pool = 0;
    std::vector<Job*> jobs;
    std::vector<Work> batch;
    std::vector<Job*> unwanted;  ///< cancelled or expired
    std::string fault;           ///< its pool's, when it took the batch
  };

  /// The workers of one back end.
  struct Pool {
    double load() const { return 1 - static_cast<double>(idle.size()) / static_cast<double>(lanes.size()); }

    const Backend* backend = nullptr;
    std::string name;
    std::vector<Lane> lanes;
    std::vector<Lane*> idle;
    int failures_in_a_row = 0;
    std::string fault;
  };

  void drain(Lane& lane) {
    for (bool first = true; take_batch_or_rest(lane, first); first = false) {
      for (Job* job : lane.unwanted) {
        refuse(
            job->result, Status::kExpired,
            job->is_cancelled() ? "it was cancelled before work began" : "its time budget ran out before work began");
        job->finish();
      }
      if (lane.jobs.empty()) continue;
      if (lane.fault.empty()) {
        lane.worker->reconstruct(lane.batch);
        const auto worked = Job::Clock::now() - lane.jobs.front()->begun_;
        for (Job* job : lane.jobs) job->worked = worked;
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
    lane.unwanted.clear();
    Pool& pool = pools_[lane.pool];
    const std::size_t room = lane.worker->batch_size();
    std::unique_lock lock(mutex_);
    if (!promised) promised_ += room;
    const auto wait = std::chrono::duration<double, std::milli>(options_.batch_wait_ms);
    while (queued_ > 0 && queued_ < room && takes_work(pool) && Job::Clock::now() - head_->submitted_ < wait &&
           all_can_wait(wait)) {
      smallest_awaited_ = std::min(smallest_awaited_, room);
      batch_full_.wait_until(lock, head_->submitted_ + wait);
    }
    promised_ -= room;
    if (takes_work(pool)) fill(lane, room);
    lane.fault = pool.fault;
    wake_lanes();
    if (!lane.jobs.empty() || !lane.unwanted.empty()) return true;
    pool.idle.push_back(&lane);
    if (--awake_ == 0) all_idle_.notify_all();
    return false;
  }

  /// No job is to expire for the sake of a fuller batch.
  bool all_can_wait(std::chrono::duration<double, std::milli> wait) const {
    for (const Job* job = head_; job != nullptr; job = job->next_) {
      if (job->deadline - job->submitted_ < 2 * wait) return false;
    }
    return true;
  }

  void fill(Lane& lane, std::size_t room) {
    // This bounds both the search and how far a job can jump the queue.
    constexpr std::size_t kBatchesSearched = 8;
    const auto now = Job::Clock::now();
    std::size_t passed_over = 0;
    Job* previous = nullptr;
    for (Job* job = head_; job != nullptr && lane.jobs.size() < room && passed_over < kBatchesSearched * room;
         job = job->next_) {
      if (now >= job->deadline || job->is_cancelled()) {
        lane.unwanted.push_back(job);
      } else if (lane.jobs.empty() || job->setup == lane.jobs.front()->setup) {
        lane.jobs.push_back(job);
        lane.batch.push_back({&job->event, &job->result, job->setup ? job->setup->on_backend[lane.pool].get() : nullptr,
                              job, job->max_reply_bytes});
      } else {
        previous = job;
        ++passed_over;
        continue;
      }
      (previous == nullptr ? head_ : previous->next_) = job->next_;
      if (job == tail_) tail_ = previous;
      --queued_;
      queued_bytes_ -= job->bytes;
      job->backend = lane.pool;
      job->begun_ = now;
      job->waited = now - job->submitted_;
    }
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
      queued_bytes_ += head_->bytes;
    }
    return true;
  }

  /// Once all are at fault, they take events in order to refuse them.
  bool takes_work(const Pool& pool) const {
    return pool.fault.empty() ||
           std::none_of(pools_.begin(), pools_.end(), [](const Pool& p) { return p.fault.empty(); });
  }

  /// Starts lanes of the least loaded back ends until there is room for all that is queued. If oneTBB cannot
  /// start a thread, the process ends, since `wait` would never return.
  void wake_lanes() noexcept {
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
  std::size_t queued_bytes_ = 0;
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
