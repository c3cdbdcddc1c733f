// The public `Reconstructor`. Its calls block, so each submits its events to a `Scheduler` and waits for them. Only a
// single event with cpu as the only back end bypasses the scheduler, and runs on the caller's thread.
#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <mutex>
#include <thread>
#include <vector>

#include "backends/registry.h"
#include "engine/formats/conditions_files.h"
#include "engine/model/results.h"
#include "engine/runtime/regions.h"
#include "engine/runtime/scheduler.h"
#include "engine/settings/preset_hash.h"
#include "engine/settings/settings_file.h"
#include "engine/system/hasher.h"
#include "pixeltrack/pixeltrack.h"

namespace pixeltrack {
namespace {

using Clock = Job::Clock;

class DeadlineOrStop final : public Cancellation {
 public:
  DeadlineOrStop(Clock::time_point deadline, const std::stop_token& stop) : deadline_(deadline), stop_(stop) {}

  bool is_due() const override { return stop_.stop_requested() || Clock::now() >= deadline_; }
  Clock::time_point deadline() const { return deadline_; }

 private:
  Clock::time_point deadline_;
  const std::stop_token& stop_;
};

/// The jobs of one call, which lives on the stack of the thread that waits for them.
class Call {
 public:
  Call(std::size_t events, const DeadlineOrStop& cancellation)
      : cancellation_(cancellation), jobs_(events), unfinished_(events) {}

  /// `is_alone` says that no other thread will bring events to fill the last batch.
  void run(Scheduler& scheduler, std::span<const Event> events, std::span<Result> results, bool is_alone) {
    for (std::size_t i = 0; i < jobs_.size(); ++i) {
      CallJob& job = jobs_[i];
      job.call = this;
      job.event = events[i];
      job.result = std::move(results[i]);  // so that the caller's memory is used again
      // The scheduler subtracts from a deadline, which would overflow for `time_point::min()`.
      job.deadline = std::max(cancellation_.deadline(), Clock::time_point());
      job.closes_batch = is_alone && i + 1 == jobs_.size();
      scheduler.submit(job);
    }
    std::unique_lock lock(mutex_);
    all_finished_.wait(lock, [this] { return unfinished_ == 0; });
    for (std::size_t i = 0; i < jobs_.size(); ++i) results[i] = std::move(jobs_[i].result);
  }

 private:
  struct CallJob final : Job {
    bool is_cancelled() const override { return call->cancellation_.is_due(); }

    void finish() override {
      // The lock is held for the notification too, because the call is destroyed as soon as its thread wakes.
      const std::lock_guard lock(call->mutex_);
      if (--call->unfinished_ == 0) call->all_finished_.notify_one();
    }

    Call* call = nullptr;
  };

  const DeadlineOrStop& cancellation_;
  std::vector<CallJob> jobs_;
  std::mutex mutex_;
  std::condition_variable all_finished_;
  std::size_t unfinished_;
};

/// Lends workers to the callers' threads. It comes to hold as many workers as there have been calls at once.
class CallerWorkers {
 public:
  void run(const Backend& backend, const Work& work) {
    std::unique_ptr<Worker> worker = take_idle();
    if (worker == nullptr) worker = backend.make_worker();
    worker->reconstruct({&work, 1});
    if (!worker->fault().empty()) return;  // the worker is destroyed, and a later call makes another
    const std::lock_guard lock(mutex_);
    idle_.push_back(std::move(worker));
  }

 private:
  std::unique_ptr<Worker> take_idle() {
    const std::lock_guard lock(mutex_);
    if (idle_.empty()) return nullptr;
    std::unique_ptr<Worker> worker = std::move(idle_.back());
    idle_.pop_back();
    return worker;
  }

  std::mutex mutex_;
  std::vector<std::unique_ptr<Worker>> idle_;
};

}  // namespace

struct Reconstructor::State {
  State(const Options& options, const Conditions& conditions, const Settings& settings)
      : backends_(make_backends(conditions, settings)),
        region_map_(conditions, settings.reconstruction),
        is_cpu_only_(backends_.size() == 1 && backends_.front()->name() == "cpu"),
        scheduler_options_{.threads = settings.server.threads,
                           .batch_wait_ms = settings.runtime.batch_wait_ms,
                           .on_fault = options.on_fault,
                           .private_threads = true} {
    if (!is_cpu_only_) scheduler();
  }

  const RegionMap& region_map() const { return region_map_; }

  void run(std::span<const Event> events, std::span<Result> results, const DeadlineOrStop& cancellation) {
    if (events.empty()) return;
    try {
      if (is_cpu_only_ && events.size() == 1) {
        caller_workers_.run(*backends_.front(),
                            {.event = events.data(), .result = results.data(), .cancellation = &cancellation});
      } else {
        Call(events.size(), cancellation).run(scheduler(), events, results, is_the_only_caller());
      }
    } catch (const std::exception& error) {
      // There was no memory or no thread to begin with. Nothing throws once a job is in the queue.
      for (Result& result : results) refuse(result, Status::kFailed, cause_of(error));
    }
  }

  std::string conditions_hash;
  std::string preset_hash;

 private:
  /// It is made at first use, so that a program which brings single events to cpu gets no threads from the library.
  Scheduler& scheduler() {
    const std::lock_guard lock(scheduler_mutex_);
    if (scheduler_ == nullptr) scheduler_ = std::make_unique<Scheduler>(backends_, scheduler_options_);
    return *scheduler_;
  }

  /// True as long as all calls have come from the same thread. Waiting for a fuller batch would only slow that thread.
  bool is_the_only_caller() {
    std::thread::id first;
    const std::thread::id self = std::this_thread::get_id();
    if (!first_caller_.compare_exchange_strong(first, self) && first != self) has_several_callers_ = true;
    return !has_several_callers_;
  }

  const Backends backends_;
  const RegionMap region_map_;
  const bool is_cpu_only_;
  const Scheduler::Options scheduler_options_;
  CallerWorkers caller_workers_;
  std::mutex scheduler_mutex_;
  std::unique_ptr<Scheduler> scheduler_;
  std::atomic<std::thread::id> first_caller_;
  std::atomic<bool> has_several_callers_ = false;
};

Reconstructor::Reconstructor(const Options& options) {
  Settings settings = read_settings(options.config);
  if (!options.backend.empty()) settings.runtime.backend = options.backend;
  choose_preset(settings, options.preset);
  Hasher hasher;
  state_ = std::make_unique<State>(options, read_conditions(options.data, hasher.observer()), settings);
  state_->conditions_hash = hasher.finish();
  state_->preset_hash = pixeltrack::preset_hash(settings.reconstruction);
}

Reconstructor::Reconstructor(Reconstructor&&) noexcept = default;
Reconstructor& Reconstructor::operator=(Reconstructor&&) noexcept = default;
Reconstructor::~Reconstructor() = default;

void Reconstructor::reconstruct(const Event& event, Result& result) const {
  reconstruct_all({&event, 1}, {&result, 1});
}

void Reconstructor::reconstruct_until(const Event& event, Result& result, Clock::time_point deadline,
                                      const std::stop_token& stop) const {
  reconstruct_all({&event, 1}, {&result, 1}, deadline, stop);
}

std::vector<std::uint32_t> Reconstructor::feds_for(std::span<const Region> regions,
                                                   const std::optional<BeamSpot>& beam_spot) const {
  return state_->region_map().feds_for(regions, beam_spot);
}

const std::string& Reconstructor::conditions_hash() const {
  return state_->conditions_hash;
}

const std::string& Reconstructor::preset_hash() const {
  return state_->preset_hash;
}

void Reconstructor::reconstruct_all(std::span<const Event> events, std::span<Result> results,
                                    Clock::time_point deadline, const std::stop_token& stop) const {
  if (events.size() != results.size()) {
    throw Error(fmt::format("`reconstruct_all` needs a result for each event, but got {} events and {} results.",
                            events.size(), results.size()));
  }
  state_->run(events, results, DeadlineOrStop(deadline, stop));
}

}  // namespace pixeltrack
