#include "engine/runtime/scheduler.h"

#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/info.h>
#include <oneapi/tbb/task_arena.h>

#include <condition_variable>
#include <mutex>
#include <vector>

namespace pixeltrack {

/// A worker that has work is one TBB task, which runs until the queue is empty. So a busy thread keeps one workspace
/// in its cache, and nothing is allocated per event.
class Scheduler::State {
 public:
  State(const Backend& backend, int threads)
      // TBB counts the submitting thread as well, though that one never reconstructs.
      : parallelism_(tbb::global_control::max_allowed_parallelism, threads + 1), arena_(threads, 0), lanes_(threads) {
    for (Lane& lane : lanes_) {
      lane.worker = backend.make_worker();
      idle_.push_back(&lane);
    }
  }

  void submit(Job& job) {
    std::unique_lock lock(mutex_);
    job.next_ = nullptr;
    (head_ == nullptr ? head_ : tail_->next_) = &job;
    tail_ = &job;
    if (idle_.empty()) return;
    Lane* lane = idle_.back();
    idle_.pop_back();
    lock.unlock();
    arena_.enqueue([this, lane] { drain(*lane); });
  }

  void wait() {
    std::unique_lock lock(mutex_);
    all_idle_.wait(lock, [this] { return idle_.size() == lanes_.size(); });
  }

  int threads() const { return static_cast<int>(lanes_.size()); }

 private:
  struct Lane {
    std::unique_ptr<Worker> worker;
    std::vector<Job*> jobs;
    std::vector<Work> batch;
  };

  void drain(Lane& lane) {
    while (take_batch_or_rest(lane)) {
      lane.worker->reconstruct(lane.batch);
      for (Job* job : lane.jobs) job->finish();
    }
  }

  bool take_batch_or_rest(Lane& lane) {
    lane.jobs.clear();
    lane.batch.clear();
    const std::lock_guard lock(mutex_);
    for (; head_ != nullptr && lane.jobs.size() < lane.worker->batch_size(); head_ = head_->next_) {
      lane.jobs.push_back(head_);
      lane.batch.push_back({&head_->event, &head_->result});
    }
    if (!lane.jobs.empty()) return true;
    idle_.push_back(&lane);
    if (idle_.size() == lanes_.size()) all_idle_.notify_all();
    return false;
  }

  tbb::global_control parallelism_;
  tbb::task_arena arena_;
  std::vector<Lane> lanes_;

  std::mutex mutex_;
  std::condition_variable all_idle_;
  std::vector<Lane*> idle_;
  Job* head_ = nullptr;
  Job* tail_ = nullptr;
};

int available_cores() {
  return tbb::info::default_concurrency();
}

Scheduler::Scheduler(const Backend& backend, int threads)
    : state_(std::make_unique<State>(backend, threads > 0 ? threads : available_cores())) {}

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

}  // namespace pixeltrack
