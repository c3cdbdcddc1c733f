#include <mutex>
#include <vector>

#include "backends/registry.h"
#include "engine/formats/conditions_files.h"
#include "engine/settings/settings_file.h"
#include "pixeltrack/pixeltrack.h"

namespace pixeltrack {
namespace {

class DeadlineOrStop final : public Cancellation {
 public:
  DeadlineOrStop(std::chrono::steady_clock::time_point deadline, const std::stop_token& stop)
      : deadline_(deadline), stop_(stop) {}

  bool is_due() const override { return stop_.stop_requested() || std::chrono::steady_clock::now() >= deadline_; }

 private:
  std::chrono::steady_clock::time_point deadline_;
  const std::stop_token& stop_;
};

}  // namespace

/// Each call borrows a worker, so there are as many as there have been calls at once. Devices take turns.
struct Reconstructor::State {
  std::unique_ptr<Worker> borrow_worker() {
    const std::lock_guard lock(mutex);
    if (idle.empty()) return backends[workers_made++ % backends.size()]->make_worker();
    std::unique_ptr<Worker> worker = std::move(idle.back());
    idle.pop_back();
    return worker;
  }

  void give_back(std::unique_ptr<Worker> worker) {
    const std::lock_guard lock(mutex);
    idle.push_back(std::move(worker));
  }

  Backends backends;
  std::mutex mutex;
  std::size_t workers_made = 0;
  std::vector<std::unique_ptr<Worker>> idle;
};

Reconstructor::Reconstructor(const Options& options) : state_(std::make_unique<State>()) {
  Settings settings = read_settings(options.config);
  if (!options.backend.empty()) settings.runtime.backend = options.backend;
  // Each call brings one event, so a device need not keep memory for more.
  settings.runtime.batch_size = 1;
  state_->backends = make_backends(read_conditions(options.data), settings);
}

Reconstructor::Reconstructor(Reconstructor&&) noexcept = default;
Reconstructor& Reconstructor::operator=(Reconstructor&&) noexcept = default;
Reconstructor::~Reconstructor() = default;

void Reconstructor::reconstruct(const Event& event, Result& result) const {
  reconstruct_until(event, result, std::chrono::steady_clock::time_point::max());
}

void Reconstructor::reconstruct_until(const Event& event, Result& result,
                                      std::chrono::steady_clock::time_point deadline,
                                      const std::stop_token& stop) const {
  std::unique_ptr<Worker> worker = state_->borrow_worker();
  const DeadlineOrStop cancellation(deadline, stop);
  const Work work = {.event = &event, .result = &result, .cancellation = &cancellation};
  worker->reconstruct({&work, 1});
  state_->give_back(std::move(worker));
}

}  // namespace pixeltrack
