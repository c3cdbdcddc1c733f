// Runs the kernels of engine/kernels on CUDA and HIP. A team is a block, and its scratch memory is shared memory.
#pragma once

#include "engine/kernels/pipeline.h"
#include "engine/model/settings.h"

namespace pixeltrack::gpu {

struct BlockThreads {
  void* shared;

  __device__ int team_index() const { return static_cast<int>(blockIdx.x); }
  __device__ int rank() const { return static_cast<int>(threadIdx.x); }
  __device__ int size() const { return static_cast<int>(blockDim.x); }
  __device__ void barrier() const { __syncthreads(); }
  __device__ void* scratch() const { return shared; }
};

struct DeviceAtomics {
  __device__ int load(const int& word) const { return *static_cast<const volatile int*>(&word); }
  __device__ void store(int& word, int value) const { *static_cast<volatile int*>(&word) = value; }
  __device__ int add(int& word, int value) const { return atomicAdd(&word, value); }
  __device__ std::int64_t add(std::int64_t& wide, std::int64_t value) const {
    using Bits = unsigned long long;
    return static_cast<std::int64_t>(atomicAdd(reinterpret_cast<Bits*>(&wide), static_cast<Bits>(value)));
  }
  __device__ int min(int& word, int value) const { return atomicMin(&word, value); }
  __device__ int max(int& word, int value) const { return atomicMax(&word, value); }
  __device__ int exchange(int& word, int value) const { return atomicExch(&word, value); }
  __device__ int compare_exchange(int& word, int expected, int desired) const {
    return atomicCAS(&word, expected, desired);
  }
};

/// Asking for no more than one block per multiprocessor lets the compiler take registers rather than spill.
template <class Kernel>
__global__ void __launch_bounds__(kMaxTeamSize, 1) kernel(const kernels::Launch launch) {
  __shared__ kernels::Scratch<Kernel> scratch;
  kernels::run_kernel<Kernel>(kernels::ThreadTeam<BlockThreads, DeviceAtomics>{{&scratch}}, launch);
}

}  // namespace pixeltrack::gpu
