// What a back end is, at run time.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "engine/runtime/stage_times.h"
#include "pixeltrack/event.h"
#include "pixeltrack/result.h"

namespace pixeltrack {

/// An event, and where its result goes.
struct Work {
  const Event* event = nullptr;
  Result* result = nullptr;
};

/// Owns a workspace, and is used by one thread at a time.
class Worker {
 public:
  virtual ~Worker() = default;

  /// Fills in every result, and does not throw: trouble becomes the status of the events that it touches.
  void reconstruct(std::span<const Work> batch);

  /// The most events that are worth a single call.
  virtual std::size_t batch_size() const { return 1; }

  /// Why the worker, and every other on its runtime, is of no more use. Empty while all is well.
  const std::string& fault() const { return fault_; }

 private:
  /// Gets valid events and empty results. Any exception but `std::bad_alloc` is a fault.
  virtual void run(std::span<const Work> batch) = 0;

  std::string fault_;
};

/// Of one allocator.
struct MemoryUse {
  std::string kind;  ///< "device" or "pinned"
  std::int64_t live_bytes = 0;
  std::int64_t cached_bytes = 0;
  std::int64_t hits = 0;
  std::int64_t misses = 0;
};

/// Owns a device, and the conditions and settings on it. It outlives its workers.
class Backend {
 public:
  virtual ~Backend() = default;

  /// As `--backend` takes it, and never "auto".
  virtual std::string name() const = 0;
  /// For people, such as "x86-64 with avx2".
  virtual std::string device() const = 0;
  /// As `--device` takes it.
  virtual int device_index() const { return 0; }

  virtual std::unique_ptr<Worker> make_worker() const = 0;
  /// How many workers it takes to keep the device busy, given the threads that the user allows for reconstruction.
  virtual int workers(int threads) const { return threads; }

  virtual std::vector<MemoryUse> memory_use() const { return {}; }
  StageTimes& stage_times() const { return stage_times_; }

 private:
  mutable StageTimes stage_times_;
};

/// Such as "cuda 0 (NVIDIA H100)".
std::string describe(const Backend& backend);

using Backends = std::vector<std::unique_ptr<Backend>>;

}  // namespace pixeltrack
