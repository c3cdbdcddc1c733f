// All that the batched pipeline needs of a runtime such as CUDA. The host's side of the pipeline is compiled once,
// against these classes, so a back end holds only its runtime's calls and its copy of the kernels.
//
// A lack of memory gives a null pointer. Any other failure throws `std::runtime_error`, and is taken as a fault of
// the whole runtime. Destructors and the functions that free memory do not throw.
#pragma once

#include <chrono>
#include <cstddef>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "engine/kernels/launch.h"
#include "engine/model/settings.h"

namespace pixeltrack {

enum class MemoryKind : std::uint8_t { kDevice, kManaged, kPinned };

/// A point in a queue. Any thread may use it, even after the queue is gone.
class Marker {
 public:
  virtual ~Marker() = default;
  virtual bool is_done() = 0;
  virtual void wait() = 0;
};

/// The time at which a queue reached a point in its work.
class TimedMarker {
 public:
  virtual ~TimedMarker() = default;
  /// Waits until this point is reached. `earlier` comes from the same queue.
  virtual double seconds_since(const TimedMarker& earlier) = 0;
};

/// The time at which it was made, by the host's clock.
class HostTime final : public TimedMarker {
 public:
  double seconds_since(const TimedMarker& earlier) override {
    return std::chrono::duration<double>(time_ - static_cast<const HostTime&>(earlier).time_).count();
  }

 private:
  std::chrono::steady_clock::time_point time_ = std::chrono::steady_clock::now();
};

/// Does its work in order, some time before `wait` returns. One thread at a time uses it.
class Queue {
 public:
  virtual ~Queue() = default;

  /// The host's memory is pinned, and the sizes are not zero.
  virtual void copy_to_device(void* to, const void* from, std::size_t bytes) = 0;
  virtual void copy_to_host(void* to, const void* from, std::size_t bytes) = 0;
  virtual void zero(void* device_memory, std::size_t bytes) = 0;
  /// It has at least one team.
  virtual void launch(const kernels::Launch& launch) = 0;
  virtual void wait() = 0;

  /// Null stands for a point that has been reached. By default the queue makes sure of that by waiting.
  virtual std::unique_ptr<Marker> mark() {
    wait();
    return nullptr;
  }

  /// By default the queue waits and reads the host's clock. A runtime with timed events should record one instead,
  /// since a wait takes longer than many a kernel.
  virtual std::unique_ptr<TimedMarker> mark_time() {
    wait();
    return std::make_unique<HostTime>();
  }

  /// Device memory from the runtime's own stream-ordered pool, if `Device::has_ordered_memory`.
  virtual void* allocate_in_order(std::size_t /*bytes*/) { return nullptr; }
  virtual void free_in_order(void* /*memory*/) {}
};

/// Any thread may call it.
class Device {
 public:
  virtual ~Device() = default;

  virtual std::unique_ptr<Queue> make_queue() = 0;
  virtual void* allocate(MemoryKind kind, std::size_t bytes) = 0;
  virtual void free(MemoryKind kind, void* memory) = 0;
  virtual bool has_ordered_memory() const { return false; }
};

struct DeviceInfo {
  std::string description;
  bool is_gpu = false;
};

/// A GPU's driver is installed but cannot be used, which its owner will want to hear of.
class __attribute__((visibility("default"))) UnusableDriver : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// A back end's entry point.
class Runtime {
 public:
  virtual ~Runtime() = default;

  /// At least one; otherwise it throws the reason.
  virtual std::vector<DeviceInfo> devices() = 0;
  virtual std::unique_ptr<Device> open(int index, const Settings& settings) = 0;
};

/// Goes up when the virtual functions above change.
inline constexpr std::size_t kInterfaceRevision = 1;

/// Tells a module that was built from other sources, as far as sizes and the version can.
inline constexpr std::size_t kModuleStamp =
    kInterfaceRevision << 56 | sizeof(kernels::EventView) << 32 | sizeof(kernels::Constants);

}  // namespace pixeltrack

/// Makes a shared library a back-end module. It refuses a program of another version.
#define PIXELTRACK_MODULE(RuntimeType)                                                                             \
  extern "C" __attribute__((visibility("default"))) ::pixeltrack::Runtime* pixeltrack_runtime(const char* version, \
                                                                                              std::size_t stamp) { \
    static RuntimeType runtime;                                                                                    \
    return version == std::string(PIXELTRACK_VERSION) && stamp == ::pixeltrack::kModuleStamp ? &runtime : nullptr; \
  }
