// Runs the kernels over one batch of events: it packs the input, launches, downloads and unpacks the results.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "engine/device/batch_layout.h"
#include "engine/device/device_worker.h"
#include "engine/device/queue_stopwatch.h"

namespace pixeltrack {

/// An event that has no result yet.
struct PendingEvent {
  Work work;
  Assignment assignment = {};
  FaultCounts frame_faults = {};
  const Payloads* payloads = nullptr;  ///< in `assignment`
  EventPlan plan = {};
  bool has_run = false;
  bool done = false;
};

/// One run of the pipeline over some events, in one block of device memory and one of pinned memory. The host waits
/// twice, both times at the end: for the counts, and then for just as much output as they name.
class BatchRun {
 public:
  using Block = Allocator::Block;

  /// Only measures. This and `run` throw `std::bad_alloc`.
  BatchRun(const DeviceContext& context, const DevicePrepared& prepared, Queue& queue,
           std::span<PendingEvent* const> events, bool may_lend);

  std::size_t device_bytes() const;
  /// It includes the output once that is known.
  std::size_t pinned_bytes() const;

  /// Each event is then done, or has a larger plan. If the run lends tracks, it adds their memory to `lent`.
  void run(std::vector<Block>& lent);

 private:
  using Tally = kernels::Tally;

  /// Where an event's output, besides its tracks and vertices, lands on the host.
  struct Extras {
    const Hit* hits;
    const Pixel* pixels;
    const std::int32_t* faults;      ///< all counters, but only if the tally's list could not hold the event's faults
    const std::uint32_t* long_hits;  ///< of the whole batch
    const std::int32_t* module_hits;
  };

  void lap(std::string_view stage) { stopwatch_.lap(stage); }

  void take_memory();

  /// The rest of the pinned block if that is enough, or else another block.
  std::byte* take_output_memory(std::size_t bytes);

  void pack();

  void launch_kernels();

  const Tally& tally(std::size_t event) const { return *layout_.zeroed.mirror(layout_.events[event].tally, summary_); }

  /// Copies to the next place in `slab`, unless that only measures.
  template <class T>
  const T* fetch(Slab& slab, const T* from, int count);

  void download();

  /// If not, the event is refused or its plan is enlarged.
  bool had_room(PendingEvent& event, const Tally& counts) const;

  void report(PendingEvent& event, const Tally& counts, std::span<const Track> tracks, const Vertex* vertices,
              Extras extras);

  const DeviceContext& context_;
  const DevicePrepared& prepared_;
  Queue& queue_;
  std::span<PendingEvent* const> events_;
  QueueStopwatch stopwatch_;
  bool lends_;  ///< all events' tracks, as columns
  std::vector<EventPlan> plans_;
  BatchLayout layout_;
  std::vector<const char*> launched_;
  Block device_block_ = {nullptr, {}};  ///< the input, the zeroed arrays and the scratch arrays
  Block pinned_block_ = {nullptr, {}};  ///< the input, the summary and usually the output
  Block output_block_ = {nullptr, {}};
  std::byte* zeroed_ = nullptr;
  std::byte* staging_ = nullptr;
  std::byte* summary_ = nullptr;
  std::size_t output_bytes_ = 0;
};

}  // namespace pixeltrack
