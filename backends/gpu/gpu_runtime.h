// The runtime of CUDA and of HIP. Before including this, define GPU(Name) as cudaName or hipName, and the few calls
// whose names differ by more than that.
#pragma once

#include <cstdint>
#include <cstdio>
#include <stdexcept>
#include <string>

#include "backends/gpu/gpu_kernels.h"
#include "engine/device/device.h"

#define PIXELTRACK_CHECK(call) ::pixeltrack::gpu::check((call), #call)
#define PIXELTRACK_CHECK_QUIETLY(call) ::pixeltrack::gpu::check_quietly((call), #call)

namespace pixeltrack::gpu {

inline std::string describe(GPU(Error_t) error, const char* call) {
  return std::string(GPU(GetErrorString)(error)) + " (error " + std::to_string(error) + " in " + call + ")";
}

inline void check(GPU(Error_t) error, const char* call) {
  if (error != GPU(Success)) throw std::runtime_error(describe(error, call));
}

/// For where nothing may be thrown. A fault is sticky, so the next checked call throws it.
inline void check_quietly(GPU(Error_t) error, const char* call) {
  if (error != GPU(Success)) std::fprintf(stderr, "pixeltrack: %s\n", describe(error, call).c_str());
}

/// `memory` is read after the call has filled it.
inline void* unless_out_of_memory(GPU(Error_t) error, void* const& memory) {
  if (error != GPU(ErrorMemoryAllocation)) {
    check(error, "an allocation");
    return memory;
  }
  // Lest the next launch be blamed for it.
  static_cast<void>(GPU(GetLastError)());
  return nullptr;
}

class Event final : public Marker {
 public:
  /// On the current device.
  explicit Event(GPU(Stream_t) stream) {
    // A thread that waits then sleeps, and does not spin.
    PIXELTRACK_CHECK(GPU(EventCreateWithFlags)(&event_, GPU(EventDisableTiming) | GPU(EventBlockingSync)));
    PIXELTRACK_CHECK(GPU(EventRecord)(event_, stream));
  }
  ~Event() override { PIXELTRACK_CHECK_QUIETLY(GPU(EventDestroy)(event_)); }

  bool is_done() override {
    const GPU(Error_t) state = GPU(EventQuery)(event_);
    if (state != GPU(ErrorNotReady)) check(state, "EventQuery");
    static_cast<void>(GPU(GetLastError)());
    return state == GPU(Success);
  }
  void wait() override { PIXELTRACK_CHECK(GPU(EventSynchronize)(event_)); }

 private:
  GPU(Event_t) event_ = nullptr;
};

/// The current device belongs to the thread, and threads change, so every call selects its own.
class Stream final : public Queue {
 public:
  explicit Stream(int device) : device_(device) {
    select();
    PIXELTRACK_CHECK(GPU(StreamCreateWithFlags)(&stream_, GPU(StreamNonBlocking)));
  }
  ~Stream() override {
    PIXELTRACK_CHECK_QUIETLY(GPU(SetDevice)(device_));
    PIXELTRACK_CHECK_QUIETLY(GPU(StreamSynchronize)(stream_));
    PIXELTRACK_CHECK_QUIETLY(GPU(StreamDestroy)(stream_));
  }

  // With unified addresses, the runtime knows the direction, for managed memory too.
  void copy_to_device(void* to, const void* from, std::size_t bytes) override {
    select();
    PIXELTRACK_CHECK(GPU(MemcpyAsync)(to, from, bytes, GPU(MemcpyDefault), stream_));
  }
  void copy_to_host(void* to, const void* from, std::size_t bytes) override { copy_to_device(to, from, bytes); }

  void zero(void* memory, std::size_t bytes) override {
    select();
    PIXELTRACK_CHECK(GPU(MemsetAsync)(memory, 0, bytes, stream_));
  }

  void launch(const kernels::Launch& launch) override {
    select();
    kernels::visit_kernel(launch.kernel, [&](auto type) {
      using Kernel = decltype(type);
      kernel<Kernel><<<launch.teams(), launch.team_size, 0, stream_>>>(launch);
      check(GPU(GetLastError)(), Kernel::kName);
    });
  }

  std::unique_ptr<Marker> mark() override {
    select();
    return std::make_unique<Event>(stream_);
  }
  void wait() override { mark()->wait(); }

  void* allocate_in_order(std::size_t bytes) override {
    select();
    void* memory = nullptr;
    return unless_out_of_memory(GPU(MallocAsync)(&memory, bytes, stream_), memory);
  }
  void free_in_order(void* memory) override {
    PIXELTRACK_CHECK_QUIETLY(GPU(SetDevice)(device_));
    PIXELTRACK_CHECK_QUIETLY(GPU(FreeAsync)(memory, stream_));
  }

 private:
  void select() const { PIXELTRACK_CHECK(GPU(SetDevice)(device_)); }

  int device_;
  GPU(Stream_t) stream_ = nullptr;
};

class GpuDevice final : public Device {
 public:
  GpuDevice(int index, const Settings& settings) : index_(index) {
    int has_pools = 0;
    PIXELTRACK_CHECK(GPU(DeviceGetAttribute)(&has_pools, kHasMemoryPools, index));
    has_pools_ = has_pools != 0;
    if (!has_pools_ || settings.runtime.allocator != "async") return;
    // By default the pool gives everything back at each wait.
    GPU(MemPool_t) pool = nullptr;
    std::uint64_t kept = settings.runtime.cache_bytes;
    PIXELTRACK_CHECK(GPU(DeviceGetDefaultMemPool)(&pool, index));
    PIXELTRACK_CHECK(GPU(MemPoolSetAttribute)(pool, GPU(MemPoolAttrReleaseThreshold), &kept));
  }

  std::unique_ptr<Queue> make_queue() override { return std::make_unique<Stream>(index_); }
  bool has_ordered_memory() const override { return has_pools_; }

  void* allocate(MemoryKind kind, std::size_t bytes) override {
    PIXELTRACK_CHECK(GPU(SetDevice)(index_));
    void* memory = nullptr;
    return unless_out_of_memory(kind == MemoryKind::kPinned    ? allocate_pinned(&memory, bytes)
                                : kind == MemoryKind::kManaged ? GPU(MallocManaged)(&memory, bytes)
                                                               : GPU(Malloc)(&memory, bytes),
                                memory);
  }

  void free(MemoryKind kind, void* memory) override {
    PIXELTRACK_CHECK_QUIETLY(GPU(SetDevice)(index_));
    PIXELTRACK_CHECK_QUIETLY(kind == MemoryKind::kPinned ? free_pinned(memory) : GPU(Free)(memory));
  }

 private:
  int index_;
  bool has_pools_ = false;
};

class GpuRuntime final : public Runtime {
 public:
  std::vector<DeviceInfo> devices() override {
    int count = 0;
    const GPU(Error_t) error = GPU(GetDeviceCount)(&count);
    if (error != GPU(Success)) throw std::runtime_error("no driver or no device: " + describe(error, "GetDeviceCount"));
    if (count == 0) throw std::runtime_error("no device");
    std::vector<DeviceInfo> found;
    for (int index = 0; index < count; ++index) {
      DeviceProperties properties = {};
      PIXELTRACK_CHECK(GPU(GetDeviceProperties)(&properties, index));
      found.push_back({properties.name, true});
    }
    return found;
  }

  std::unique_ptr<Device> open(int index, const Settings& settings) override {
    return std::make_unique<GpuDevice>(index, settings);
  }
};

}  // namespace pixeltrack::gpu
