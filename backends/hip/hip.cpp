// The `hip` back end. Most of it is shared with `cuda`, in backends/gpu; this file has what differs.
#include <hip/hip_runtime.h>

#define GPU(name) hip##name

namespace pixeltrack::gpu {

using DeviceProperties = hipDeviceProp_t;
constexpr auto kHasMemoryPools = hipDeviceAttributeMemoryPoolsSupported;

inline hipError_t allocate_pinned(void** memory, size_t bytes) {
  return hipHostMalloc(memory, bytes);
}
inline hipError_t free_pinned(void* memory) {
  return hipHostFree(memory);
}

}  // namespace pixeltrack::gpu

#include "backends/gpu/gpu_runtime.h"

PIXELTRACK_MODULE(pixeltrack::gpu::GpuRuntime)
