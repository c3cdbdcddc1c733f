// The interfaces that every back end implements: a `Backend` owns a device, and its `Worker`s reconstruct events.
#pragma once

#include <cstdint>
#include <exception>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "engine/conditions/conditions.h"
#include "engine/model/reconstruction_settings.h"
#include "engine/model/track_columns.h"
#include "engine/runtime/cancellation.h"
#include "engine/runtime/stage_times.h"
#include "pixeltrack/event.h"
#include "pixeltrack/result.h"

namespace pixeltrack {

struct Census;

/// Conditions and reconstruction settings, in the form and the memory in which one back end uses them. It never
/// changes, and must not outlive that back end.
class Prepared {
 public:
  virtual ~Prepared() = default;
};
using PreparedList = std::vector<std::shared_ptr<const Prepared>>;

/// An event, and where its result goes.
struct Work {
  const Event* event = nullptr;
  Result* result = nullptr;
  const Prepared* prepared = nullptr;          ///< null for what the back end was made with
  const Cancellation* cancellation = nullptr;  ///< null if the result is wanted however long it takes
  std::int64_t max_reply_bytes = INT64_MAX;    ///< see `check_reply_of_tracks`
  /// Unless this is null, the worker may save a copy: it leaves the result's tracks empty, and points this at the
  /// columns that its device has written. They last until `Worker::end_loans`.
  TrackColumns* lent_tracks = nullptr;
  Census* census = nullptr;  ///< null unless the caller monitors the detector

  bool is_cancelled() const { return cancellation != nullptr && cancellation->is_due(); }
};

/// Refuses events that bring no conditions to a back end that has none of its own.
void refuse_for_lack_of_conditions(std::span<const Work> batch);

/// Owns a workspace, and is used by one thread at a time.
class Worker {
 public:
  virtual ~Worker() = default;

  /// Fills in every result, and does not throw: trouble becomes the status of the events that it touches.
  void reconstruct(std::span<const Work> batch);

  /// Frees the tracks that `reconstruct` has lent; see `Work::lent_tracks`.
  virtual void end_loans() {}

  /// The most events that are worth a single call.
  virtual std::size_t batch_size() const { return 1; }

  /// True if the worker copies each fragment's payload before it looks into it. Such a worker comes to no harm if the
  /// fragments change during the call, as they can in memory that is shared with a client.
  virtual bool copies_payloads() const { return false; }

  /// Why the worker, and every other on its runtime, is of no more use. Empty while all is well.
  const std::string& fault() const { return fault_; }

 private:
  /// Gets valid events with one `prepared`, and empty results. Any exception but `std::bad_alloc` is a fault.
  virtual void run(std::span<const Work> batch) = 0;

  std::string fault_;
};

/// What one allocator holds, and how often its cache has served a request.
struct MemoryUse {
  std::string kind;  ///< "device", "pinned", or "host" for the cpu back end
  std::int64_t live_bytes = 0;
  std::int64_t cached_bytes = 0;
  std::int64_t hits = 0;
  std::int64_t misses = 0;
};

/// Owns a device, its allocators and the limits on an event. It outlives its workers.
class Backend {
 public:
  virtual ~Backend() = default;

  /// As `--backend` takes it, and never "auto".
  virtual std::string name() const = 0;
  /// For people, such as "x86-64 with avx2".
  virtual std::string device() const = 0;
  /// As `--device` takes it.
  virtual int device_index() const { return 0; }
  virtual bool is_gpu() const { return false; }

  /// Prepares each of `presets`, which is not empty. They share the large tables. Any thread may call it, also while
  /// workers run. Throws if the device fails or is full. By default they are null, which suits a back end that reads no
  /// conditions.
  virtual PreparedList prepare(const Conditions& /*conditions*/,
                               std::span<const ReconstructionSettings> presets) const {
    return PreparedList(presets.size());
  }

  virtual std::unique_ptr<Worker> make_worker() const = 0;
  /// How many workers it takes to keep the device busy, given the threads that the user allows for reconstruction.
  virtual int workers(int threads) const { return threads; }

  virtual std::vector<MemoryUse> memory_use() const { return {}; }
  StageTimes& stage_times() const { return stage_times_; }

 private:
  mutable StageTimes stage_times_;
};

/// The exception's message, or "out of memory" for `std::bad_alloc`.
const char* cause_of(const std::exception& error);

/// Such as "cuda 0 (NVIDIA H100)".
std::string describe(const Backend& backend);

using Backends = std::vector<std::unique_ptr<Backend>>;

/// One set of conditions with one preset, ready on each of some back ends. It must not outlive them.
struct Setup {
  PreparedList on_backend;
};

/// Makes a `Setup` for each of `presets`. Throws `Error`, which names the back end.
std::vector<Setup> prepare_setups(const Backends& backends, const Conditions& conditions,
                                  std::span<const ReconstructionSettings> presets);

}  // namespace pixeltrack
