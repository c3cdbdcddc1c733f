// The `cuda` back end. Most of it is shared with `hip`, in backends/gpu; this file has what differs.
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

namespace pixeltrack::gpu {

/// CUDA gives the same error for a missing driver as for an old driver, and names no version. This class tells the two
/// apart.
class CudaRuntime final : public GpuRuntime {
 public:
  std::vector<DeviceInfo> devices() override {
    int driver = 0;
    check(cudaDriverGetVersion(&driver), "read the driver's version");
    if (driver == 0) throw std::runtime_error("no driver: NVIDIA's libcuda.so.1 cannot be loaded");
    // A driver runs programs of any minor version of CUDA within its own major version, so only major versions are
    // compared.
    if (driver / 1000 < CUDART_VERSION / 1000) {
      throw UnusableDriver("the driver is too old: it supports CUDA " + text_of(driver) +
                           ", but pixeltrack was built with CUDA " + text_of(CUDART_VERSION) + ", which needs " +
                           needed_driver() + ". Update the driver, or build with an older nvcc");
    }
    return GpuRuntime::devices();
  }

 private:
  /// CUDA writes 12.4 as 12040.
  static std::string text_of(int version) {
    return std::to_string(version / 1000) + "." + std::to_string(version % 1000 / 10);
  }

  static const char* needed_driver() {
    constexpr int kMajor = CUDART_VERSION / 1000;
    return kMajor == 12 ? "driver 525 or later" : kMajor == 13 ? "driver 580 or later" : "a newer driver";
  }
};

}  // namespace pixeltrack::gpu

PIXELTRACK_MODULE(pixeltrack::gpu::CudaRuntime)
