#include "client/local/trials.h"

#include <fmt/core.h>

#include <algorithm>
#include <mutex>

#include "client/local/event_loop.h"
#include "pixeltrack/error.h"

namespace pixeltrack {
namespace {

constexpr Products kEveryProduct = {.hits = true, .pixels = true, .rejected_tracks = true};

class WrongOutput : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

Scheduler::Options scheduler_options(const Settings& settings) {
  return {.threads = settings.server.threads, .batch_wait_ms = settings.runtime.batch_wait_ms};
}

void expect_no_failure(const Result& result) {
  if (result.status == Status::kFailed) throw Error(result.message);
}

ResultSink comparing_with(const std::vector<Result>& expected) {
  return [&expected](std::uint64_t event, const Job& job) {
    const Result& result = job.result;
    expect_no_failure(result);
    const std::size_t index = (event - 1) % expected.size();
    if (result != expected[index]) throw WrongOutput(fmt::format("its result of event {} differs", index + 1));
  };
}

}  // namespace

Trials::Trials(Opener open, std::span<const Event> events, const Settings& reference)
    : open_(std::move(open)), events_(events) {
  const Backends backends = open_(reference);
  Scheduler scheduler(backends, scheduler_options(reference));
  const auto results_with = [&](Products products) {
    std::vector<Result> results(events.size());
    run_event_loop(scheduler, events,
                   {.events = events.size(), .in_flight = scheduler.capacity(), .products = products},
                   [&](std::uint64_t event, const Job& job) {
                     const Result& result = job.result;
                     expect_no_failure(result);
                     results[event - 1] = result;
                   });
    return results;
  };
  with_everything_ = results_with(kEveryProduct);
  as_served_ = results_with({});
  if (std::none_of(as_served_.begin(), as_served_.end(), [](const Result& r) { return r.status == Status::kOk; })) {
    throw Error("no event gets a result, so there is nothing to tune" +
                (events.empty() ? "." : ": " + as_served_[0].message));
  }
}

Trial Trials::run(const Settings& candidate, Seconds duration, Timing timing) const {
  try {
    Backends backends = open_(candidate);
    if (timing == Timing::kEachKernel)
      std::erase_if(backends, [](const auto& backend) { return backend->name() == "cpu"; });
    // If a back end fails, another takes over its events and the results look right. So faults are caught here.
    std::string fault;
    std::once_flag first_fault;
    Scheduler::Options options = scheduler_options(candidate);
    options.on_fault = [&](const std::string& cause) { std::call_once(first_fault, [&] { fault = cause; }); };
    Scheduler scheduler(backends, options);

    // A first pass checks every product, and also warms every worker up.
    LoopPlan plan = {.events = std::max<std::uint64_t>(events_.size(), scheduler.capacity()),
                     .in_flight = scheduler.capacity(),
                     .products = kEveryProduct};
    run_event_loop(scheduler, events_, plan, comparing_with(with_everything_));

    if (timing == Timing::kEachKernel) {
      for (const auto& backend : backends) backend->stage_times().enable();
    }
    std::vector<double> latencies;
    plan = {.duration = duration, .in_flight = scheduler.capacity(), .latencies = &latencies};
    // The loop runs whole passes through the events, so that every candidate gets the same mix of events.
    plan.stop_at_multiple_of = events_.size();
    const auto start = std::chrono::steady_clock::now();
    const auto done = static_cast<double>(run_event_loop(scheduler, events_, plan, comparing_with(as_served_)));
    Trial trial = {.events_per_second = done / Seconds(std::chrono::steady_clock::now() - start).count()};
    if (!fault.empty()) throw Error(fault);

    const auto p99 = latencies.begin() + static_cast<std::ptrdiff_t>(latencies.size() * 99 / 100);
    std::nth_element(latencies.begin(), p99, latencies.end());
    trial.p99_latency_ms = 1e3 * *p99;
    for (const auto& backend : backends) {
      for (const StageTime& stage : backend->stage_times().totals())
        trial.kernel_seconds[std::string(stage.name)] += stage.seconds / done;
    }
    return trial;
  } catch (const WrongOutput& error) {
    return {Trial::Verdict::kWrongOutput, error.what()};
  } catch (const std::exception& error) {
    return {Trial::Verdict::kInvalid, cause_of(error)};
  }
}

}  // namespace pixeltrack
