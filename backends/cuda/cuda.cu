// The `cuda` back end.
#include <cuda_runtime.h>

#define GPU(name) cuda##name

namespace pixeltrack::gpu {

using DeviceProperties = cudaDeviceProp;
constexpr auto kHasMemoryPools = cudaDevAttrMemoryPoolsSupported;

inline cudaError_t allocate_pinned(void** memory, size_t bytes) {
  return cudaMallocHost(memory, bytes);
}
inline cudaError_t free_pinned(void* memory) {
  return cudaFreeHost(memory);
}

}  // namespace pixeltrack::gpu

#include "backends/gpu/gpu_runtime.h"

PIXELTRACK_MODULE(pixeltrack::gpu::GpuRuntime)
