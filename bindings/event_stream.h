// Events from Python on their way through the scheduler. The workers never take the GIL.
#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "bindings/arrays.h"
#include "bindings/engine.h"

namespace pixeltrack::python {

/// The regions and the beam spot of one of Python's events.
std::vector<Region> regions_of(nb::handle event);
std::optional<BeamSpot> beam_spot_of(nb::handle event);
RunTime run_time_of(nb::handle event);

/// One Python thread at a time may use it, with the GIL.
class EventStream {
 public:
  /// An event expires once it has waited for `budget_seconds`.
  EventStream(std::shared_ptr<PresetOnEngine> preset, const Products& products, std::optional<double> budget_seconds);
  EventStream(const EventStream&) = delete;
  EventStream& operator=(const EventStream&) = delete;
  ~EventStream();

  /// Takes a `pixeltrack.Event`, and returns at once.
  void submit(nb::handle event);

  /// Waits for the oldest event, without the GIL, and raises what a signal's handler raises meanwhile. Gives the
  /// status, and then the message, or for "ok" the parts of a `pixeltrack.Result`.
  nb::tuple take();

  /// Cancels the events that are left, and waits until no worker has one.
  void close();

 private:
  class EventJob;

  void wait_for_oldest();

  std::shared_ptr<PresetOnEngine> preset_;
  Products products_;
  std::optional<Job::Clock::duration> budget_;
  std::deque<std::unique_ptr<EventJob>> jobs_;    ///< oldest first
  std::vector<std::unique_ptr<EventJob>> spare_;  ///< so that the memory of their results is used again
  std::atomic<bool> is_closed_ = false;

  std::mutex mutex_;  ///< guards what follows, and whether a job is finished
  std::condition_variable progress_;
  std::size_t unfinished_ = 0;
  std::size_t wake_at_ = 0;  ///< Python is woken only once no more than this many jobs are unfinished
};

}  // namespace pixeltrack::python
