// The threads on which the scheduler runs its workers. A program of ours uses oneTBB's, but for GPUs. Those, and the
// library, have threads of their own.
#pragma once

#include <functional>
#include <memory>

namespace pixeltrack {

/// Runs up to a fixed number of tasks at once, each on its own thread, so that a task which sleeps on a device holds up
/// no other. The caller never has more tasks unfinished than that, and destroys the runner only when they have done
/// their work.
class TaskRunner {
 public:
  virtual ~TaskRunner() = default;

  /// Returns at once. `task` must not throw.
  virtual void start(std::function<void()> task) = 0;
};

/// Uses oneTBB's threads, and while it lives, sets oneTBB's limit on threads for the whole process to fit `tasks`.
std::unique_ptr<TaskRunner> make_tbb_runner(int tasks);

/// Starts a thread for each of `tasks`, and leaves oneTBB alone. A host program may have every oneTBB thread waiting
/// for a result, so the library could not borrow them in any case. Throws `Error` if a thread cannot be started.
std::unique_ptr<TaskRunner> make_private_runner(int tasks);

}  // namespace pixeltrack
