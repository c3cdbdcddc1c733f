#include "engine/device/device_worker.h"

#include <algorithm>
#include <utility>

#include "engine/device/batch_run.h"
#include "engine/runtime/limits.h"

namespace pixeltrack {
namespace {

/// True if events that have their results tell how much memory later events will need.
bool are_ordinary(std::span<PendingEvent* const> events) {
  // The warm-up's event has fewer, and any collision has more.
  constexpr int kFewestWords = 32;
  const auto has_collision = [](const PendingEvent* event) {
    return event->plan.words + event->plan.input_hits >= kFewestWords;
  };
  const auto is_exception = [](const PendingEvent* event) {
    return event->work.result->status != Status::kOk || is_outsized(event->plan);
  };
  return std::any_of(events.begin(), events.end(), has_collision) &&
         std::none_of(events.begin(), events.end(), is_exception);
}

class DeviceWorker : public Worker {
 public:
  explicit DeviceWorker(const DeviceContext& context) : context_(context), queue_(context.device.make_queue()) {}

  std::size_t batch_size() const override { return context_.batch_size; }
  bool copies_payloads() const override { return true; }
  void end_loans() override { lent_.clear(); }

 private:
  void run(std::span<const Work> batch) override {
    const Prepared* const chosen = batch.front().prepared != nullptr ? batch.front().prepared : context_.own;
    if (chosen == nullptr) return refuse_for_lack_of_conditions(batch);
    const auto& prepared = static_cast<const DevicePrepared&>(*chosen);
    pending_.clear();
    pending_.reserve(batch.size());
    std::vector<PendingEvent*> events;
    for (const Work& work : batch) {
      PendingEvent& event = pending_.emplace_back(PendingEvent{work});
      try {
        plan(prepared, event);
        events.push_back(&event);
      } catch (const TooBusy& cause) {
        refuse(*work.result, Status::kTooBusy, cause.what());
      } catch (const InvalidEvent& cause) {
        refuse(*work.result, Status::kInvalid, cause.what());
      }
    }
    first_need_ = {};
    finish(prepared, events);
    if (!are_ordinary(events)) return;
    context_.reserved_memory.learn(first_need_.device_bytes, events.size());
    context_.reserved_pinned.learn(first_need_.pinned_bytes, events.size());
  }

  /// Checks the event's input, and decides how much room it gets at first. Throws `InvalidEvent` and `TooBusy`.
  void plan(const DevicePrepared& prepared, PendingEvent& pending) const {
    const Settings& settings = context_.settings;
    pending.assignment.begin(*prepared.host, *pending.work.event, pending.work.census);
    const Event& event = pending.assignment.event();
    pending.payloads = &pending.assignment.take_payloads(pending.frame_faults);
    const int input_hits = event.hits ? static_cast<int>(event.hits->module.size()) : 0;
    pending.plan = plan_event(static_cast<int>(pending.payloads->words), input_hits, settings.limits,
                              settings.checks.capacity_scale);
    pending.plan.layers = prepared.host->detector.layer_count();
    pending.plan.method = &prepared.host->settings;
    pending.plan.products = event.products;
    pending.plan.counts_module_hits = !pending.assignment.module_hits().empty();
    pending.plan.beam_spot = pending.assignment.beam_spot();
  }

  static void drop_cancelled(std::vector<PendingEvent*>& events) {
    std::erase_if(events, [](const PendingEvent* event) {
      const bool cancelled = event->work.is_cancelled();
      if (cancelled) refuse_as_cancelled(*event->work.result);
      return cancelled;
    });
  }

  /// Runs the events until each has its result: again if it needs more room, and in halves if they do not fit.
  void finish(const DevicePrepared& prepared, std::vector<PendingEvent*> events) {
    for (drop_cancelled(events); !events.empty(); drop_cancelled(events)) {
      if (!run_if_they_fit(prepared, events)) {
        if (events.size() == 1) return refuse(*events[0]->work.result, Status::kFailed, "out of memory");
        const auto middle = events.begin() + static_cast<std::ptrdiff_t>(events.size() / 2);
        finish(prepared, {events.begin(), middle});
        return finish(prepared, {middle, events.end()});
      }
      std::erase_if(events, [](const PendingEvent* event) { return event->done; });
    }
  }

  /// Only a single event may take more than the block that is reserved for a stream.
  bool run_if_they_fit(const DevicePrepared& prepared, std::span<PendingEvent* const> events) {
    try {
      // Only the last run of a batch lends tracks, so that a stream never needs two pinned blocks at once.
      const auto unfinished = std::ranges::count(pending_, false, &PendingEvent::done);
      BatchRun batch(context_, prepared, *queue_, events, std::cmp_equal(unfinished, events.size()));
      if (events.size() > 1 && context_.reserved_memory.is_too_small_for(batch.device_bytes())) return false;
      batch.run(lent_);
      if (!events[0]->has_run) {
        first_need_.device_bytes += batch.device_bytes();
        first_need_.pinned_bytes += batch.pinned_bytes();
      }
    } catch (const std::bad_alloc&) {
      return false;
    }
    for (PendingEvent* event : events) event->has_run = true;
    return true;
  }

  const DeviceContext& context_;
  std::unique_ptr<Queue> queue_;
  std::vector<PendingEvent> pending_;
  std::vector<Allocator::Block> lent_;  ///< the pinned memory of tracks that are lent
  /// Of the batch's events when they first ran. What a few of them needed later is no guide to the next batch.
  struct {
    std::size_t device_bytes;
    std::size_t pinned_bytes;
  } first_need_ = {};
};

}  // namespace

std::unique_ptr<Worker> make_device_worker(const DeviceContext& context) {
  return std::make_unique<DeviceWorker>(context);
}

}  // namespace pixeltrack
