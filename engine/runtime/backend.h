// What a back end is, at run time.
#pragma once

#include <memory>
#include <span>
#include <string>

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

 private:
  /// Gets valid events and empty results.
  virtual void run(std::span<const Work> batch) = 0;
};

/// Owns a device, and the conditions and settings on it. It outlives its workers.
class Backend {
 public:
  virtual ~Backend() = default;

  /// As `--backend` takes it, and never "auto".
  virtual std::string name() const = 0;
  /// For people, such as "x86-64 with avx2".
  virtual std::string device() const = 0;
  virtual std::unique_ptr<Worker> make_worker() const = 0;
};

}  // namespace pixeltrack
