#include "engine/runtime/task_runner.h"

#include <fmt/core.h>
#include <oneapi/tbb/global_control.h>
#include <oneapi/tbb/task_arena.h>

#include <condition_variable>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

#include "engine/model/assert.h"
#include "pixeltrack/error.h"

namespace pixeltrack {
namespace {

class TbbRunner final : public TaskRunner {
 public:
  // oneTBB counts the submitting thread as well, though that thread runs no task.
  explicit TbbRunner(int tasks) : parallelism_(tbb::global_control::max_allowed_parallelism, tasks + 1) {
    arena_.initialize(tasks, 0);
  }

  void start(std::function<void()> task) override { arena_.enqueue(std::move(task)); }

 private:
  tbb::global_control parallelism_;
  tbb::task_arena arena_;
};

class PrivateRunner final : public TaskRunner {
 public:
  explicit PrivateRunner(int tasks) {
    waiting_.reserve(tasks);
    try {
      for (int i = 0; i < tasks; ++i) threads_.emplace_back([this](const std::stop_token& stop) { serve(stop); });
    } catch (const std::system_error& error) {
      throw Error(fmt::format("cannot start {} threads for the workers: {}.", tasks, error.code().message()));
    }
  }

  void start(std::function<void()> task) override {
    const std::lock_guard lock(mutex_);
    PIXELTRACK_ASSERT(waiting_.size() < threads_.size());  // so the vector need not grow, which could throw
    waiting_.push_back(std::move(task));
    has_task_.notify_one();
  }

 private:
  void serve(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    while (has_task_.wait(lock, stop, [this] { return !waiting_.empty(); })) {
      const std::function<void()> task = std::move(waiting_.back());
      waiting_.pop_back();
      lock.unlock();
      task();
      lock.lock();
    }
  }

  std::mutex mutex_;
  std::condition_variable_any has_task_;
  std::vector<std::function<void()>> waiting_;
  std::vector<std::jthread> threads_;  ///< last, so that they are stopped and joined before the rest is destroyed
};

}  // namespace

std::unique_ptr<TaskRunner> make_tbb_runner(int tasks) {
  return std::make_unique<TbbRunner>(tasks);
}

std::unique_ptr<TaskRunner> make_private_runner(int tasks) {
  return std::make_unique<PrivateRunner>(tasks);
}

}  // namespace pixeltrack
