// Devices, streams and memory on CUDA and on HIP, whose interfaces differ mostly by a prefix. Before including this,
// define GPU(Name) as cudaName or hipName, and define the few calls whose names differ by more than that.
#pragma once

#include <cstdint>
#include <cstdio>
#include <stdexcept>
#include <string>

#include "backends/gpu/gpu_kernels.h"
#include "engine/device/device.h"

namespace pixeltrack::gpu {

/// `action` completes "cannot ...".
inline std::string describe(GPU(Error_t) error, const std::string& action) {
  return "cannot " + action + ": " + GPU(GetErrorString)(error) + " (" + GPU(GetErrorName)(error) + ", error " +
         std::to_string(error) + ")";
}

inline void check(GPU(Error_t) error, const char* action) {
  if (error != GPU(Success)) throw std::runtime_error(describe(error, action));
}

/// Prints the error, for destructors and other places that must not throw. A device's fault persists, so the next
/// checked call throws it.
inline void check_quietly(GPU(Error_t) error, const char* action) {
  if (error != GPU(Success)) std::fprintf(stderr, "pixeltrack: %s\n", describe(error, action).c_str());
}

inline constexpr const char* kSelectDevice = "select the device";

/// Returns `memory`, or null if the allocation failed for lack of memory; throws any other error. `memory` is a
/// reference so that it is read only after the call that gives `error` has filled it.
inline void* unless_out_of_memory(GPU(Error_t) error, void* const& memory) {
  if (error != GPU(ErrorMemoryAllocation)) {
    check(error, "allocate memory");
    return memory;
  }
  // Clear the error, or the next launch would be blamed for it.
  static_cast<void>(GPU(GetLastError)());
  return nullptr;
}

class Event final : public Marker, public TimedMarker {
 public:
  /// Records an event in a stream of the current device. Only a `timed` event may serve as a `TimedMarker`.
  Event(GPU(Stream_t) stream, bool timed) {
    // With BlockingSync, a thread that waits for the event sleeps instead of spinning.
    const unsigned flags = GPU(EventBlockingSync) | (timed ? 0 : GPU(EventDisableTiming));
    check(GPU(EventCreateWithFlags)(&event_, flags), "create a marker");
    check(GPU(EventRecord)(event_, stream), "put a marker in a stream");
  }
  ~Event() override { check_quietly(GPU(EventDestroy)(event_), "destroy a marker"); }

  bool is_done() override {
    const GPU(Error_t) state = GPU(EventQuery)(event_);
    if (state != GPU(ErrorNotReady)) check(state, "ask whether a stream has done its work");
    static_cast<void>(GPU(GetLastError)());
    return state == GPU(Success);
  }
  void wait() override { check(GPU(EventSynchronize)(event_), "wait for a stream"); }

  double seconds_since(const TimedMarker& earlier) override {
    wait();
    float milliseconds = 0;
    check(GPU(EventElapsedTime)(&milliseconds, static_cast<const Event&>(earlier).event_, event_),
          "read the time between two markers");
    return 1e-3 * milliseconds;
  }

 private:
  GPU(Event_t) event_ = nullptr;
};

/// CUDA and HIP keep a current device for each host thread, and different threads may use a stream. So every method
/// first selects the stream's device.
class Stream final : public Queue {
 public:
  explicit Stream(int device) : device_(device) {
    select();
    check(GPU(StreamCreateWithFlags)(&stream_, GPU(StreamNonBlocking)), "create a stream");
  }
  ~Stream() override {
    check_quietly(GPU(SetDevice)(device_), kSelectDevice);
    check_quietly(GPU(StreamSynchronize)(stream_), "wait for a stream");
    check_quietly(GPU(StreamDestroy)(stream_), "destroy a stream");
  }

  // With unified addresses, the runtime knows the direction, for managed memory too.
  void copy_to_device(void* to, const void* from, std::size_t bytes) override {
    select();
    check(GPU(MemcpyAsync)(to, from, bytes, GPU(MemcpyDefault), stream_), "copy between the host and the device");
  }
  void copy_to_host(void* to, const void* from, std::size_t bytes) override { copy_to_device(to, from, bytes); }

  void zero(void* memory, std::size_t bytes) override {
    select();
    check(GPU(MemsetAsync)(memory, 0, bytes, stream_), "clear device memory");
  }

  void launch(const kernels::Launch& launch) override {
    select();
    kernels::visit_kernel(launch.kernel, [&](auto type) {
      using Kernel = decltype(type);
      kernel<Kernel><<<launch.teams(), launch.team_size, 0, stream_>>>(launch);
      const GPU(Error_t) error = GPU(GetLastError)();
      if (error != GPU(Success))
        throw std::runtime_error(describe(error, std::string("launch the kernel ") + Kernel::kName));
    });
  }

  std::unique_ptr<Marker> mark() override {
    select();
    return std::make_unique<Event>(stream_, false);
  }
  std::unique_ptr<TimedMarker> mark_time() override {
    select();
    return std::make_unique<Event>(stream_, true);
  }
  void wait() override { mark()->wait(); }

  void* allocate_in_order(std::size_t bytes) override {
    select();
    void* memory = nullptr;
    return unless_out_of_memory(GPU(MallocAsync)(&memory, bytes, stream_), memory);
  }
  void free_in_order(void* memory) override {
    check_quietly(GPU(SetDevice)(device_), kSelectDevice);
    check_quietly(GPU(FreeAsync)(memory, stream_), "free stream-ordered memory");
  }

 private:
  void select() const { check(GPU(SetDevice)(device_), kSelectDevice); }

  int device_;
  GPU(Stream_t) stream_ = nullptr;
};

class GpuDevice final : public Device {
 public:
  GpuDevice(int index, const Settings& settings) : index_(index) {
    int has_pools = 0;
    check(GPU(DeviceGetAttribute)(&has_pools, kHasMemoryPools, index), "ask whether the device has memory pools");
    has_pools_ = has_pools != 0;
    if (!has_pools_ || settings.runtime.allocator != "async") return;
    // By default the pool gives all its free memory back to the system at each wait.
    GPU(MemPool_t) pool = nullptr;
    std::uint64_t kept = settings.runtime.cache_bytes;
    check(GPU(DeviceGetDefaultMemPool)(&pool, index), "find the device's memory pool");
    check(GPU(MemPoolSetAttribute)(pool, GPU(MemPoolAttrReleaseThreshold), &kept),
          "set how much the memory pool keeps");
  }

  std::unique_ptr<Queue> make_queue() override { return std::make_unique<Stream>(index_); }
  bool has_ordered_memory() const override { return has_pools_; }

  void* allocate(MemoryKind kind, std::size_t bytes) override {
    check(GPU(SetDevice)(index_), kSelectDevice);
    void* memory = nullptr;
    return unless_out_of_memory(kind == MemoryKind::kPinned    ? allocate_pinned(&memory, bytes)
                                : kind == MemoryKind::kManaged ? GPU(MallocManaged)(&memory, bytes)
                                                               : GPU(Malloc)(&memory, bytes),
                                memory);
  }

  void free(MemoryKind kind, void* memory) override {
    check_quietly(GPU(SetDevice)(index_), kSelectDevice);
    check_quietly(kind == MemoryKind::kPinned ? free_pinned(memory) : GPU(Free)(memory), "free memory");
  }

 private:
  int index_;
  bool has_pools_ = false;
};

class GpuRuntime : public Runtime {
 public:
  std::vector<DeviceInfo> devices() override {
    int count = 0;
    const GPU(Error_t) error = GPU(GetDeviceCount)(&count);
    if (error != GPU(Success) && error != GPU(ErrorNoDevice))
      throw UnusableDriver(describe(error, "count the devices"));
    if (count == 0) throw std::runtime_error("no device");
    std::vector<DeviceInfo> found;
    for (int index = 0; index < count; ++index) {
      DeviceProperties properties = {};
      check(GPU(GetDeviceProperties)(&properties, index), "read a device's properties");
      found.push_back({properties.name, true});
    }
    return found;
  }

  std::unique_ptr<Device> open(int index, const Settings& settings) override {
    return std::make_unique<GpuDevice>(index, settings);
  }
};

}  // namespace pixeltrack::gpu
