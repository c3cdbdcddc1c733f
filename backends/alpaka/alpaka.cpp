// The `alpaka` back end, on alpaka 3. A team is a block. Compiled by nvcc it runs on NVIDIA GPUs; otherwise it runs on
// the host, where each block is one thread, and OpenMP, if the compiler has it, spreads the blocks over the cores.
#include <alpaka/alpaka.hpp>

#include <memory>
#include <mutex>
#include <stdexcept>
#include <tuple>
#include <type_traits>
#include <unordered_map>

#include "engine/device/device.h"
#include "engine/kernels/pipeline.h"

namespace pixeltrack::alpaka_backend {
namespace {

namespace on_acc = alpaka::onAcc;
namespace on_host = alpaka::onHost;

#ifdef __CUDACC__
using Api = alpaka::api::Cuda;
using DeviceKind = alpaka::deviceKind::NvidiaGpu;
using Executor = alpaka::exec::GpuCuda;
using QueueKind = alpaka::queueKind::NonBlocking;
#else
using Api = alpaka::api::Host;
using DeviceKind = alpaka::deviceKind::Cpu;
using Executor = std::conditional_t<ALPAKA_OMP != 0, alpaka::exec::CpuOmpBlocks, alpaka::exec::CpuSerial>;
// Each of our streams has a host thread already. A non-blocking queue would start a second thread, and drop its
// exceptions.
using QueueKind = alpaka::queueKind::Blocking;
#endif

constexpr bool kOnHost = std::is_same_v<Api, alpaka::api::Host>;

using NativeDevice = on_host::Device<Api, DeviceKind>;
using NativeQueue = on_host::Queue<NativeDevice, QueueKind>;

template <class Acc>
struct BlockThreads {
  const Acc& acc;
  void* shared;

  PIXELTRACK_HD int team_index() const { return acc.getIdxWithin(on_acc::origin::grid, on_acc::unit::blocks).x(); }
  PIXELTRACK_HD int rank() const { return acc.getIdxWithin(on_acc::origin::block, on_acc::unit::threads).x(); }
  PIXELTRACK_HD int size() const { return acc.getExtentsOf(on_acc::origin::block, on_acc::unit::threads).x(); }
  PIXELTRACK_HD void barrier() const { on_acc::syncBlockThreads(acc); }
  PIXELTRACK_HD void* scratch() const { return shared; }
};

template <class Acc>
struct AlpakaAtomics {
  const Acc& acc;

  // alpaka has no atomic load or store.
  PIXELTRACK_HD static int load(const int& word) { return *static_cast<const volatile int*>(&word); }
  PIXELTRACK_HD static void store(int& word, int value) { *static_cast<volatile int*>(&word) = value; }
  PIXELTRACK_HD int add(int& word, int value) const { return on_acc::atomicAdd(acc, &word, value); }
  PIXELTRACK_HD std::int64_t add(std::int64_t& wide, std::int64_t value) const {
    return on_acc::atomicAdd(acc, &wide, value);
  }
  PIXELTRACK_HD int min(int& word, int value) const { return on_acc::atomicMin(acc, &word, value); }
  PIXELTRACK_HD int max(int& word, int value) const { return on_acc::atomicMax(acc, &word, value); }
  PIXELTRACK_HD int exchange(int& word, int value) const { return on_acc::atomicExch(acc, &word, value); }
  PIXELTRACK_HD int compare_exchange(int& word, int expected, int desired) const {
    return on_acc::atomicCas(acc, &word, expected, desired);
  }
};

template <class Kernel>
struct BlockKernel {
  kernels::Launch launch;

  template <class Acc>
  ALPAKA_FN_ACC void operator()(const Acc& acc) const {
    auto& scratch = on_acc::declareSharedVar<kernels::Scratch<Kernel>, /*its number among such variables*/ 1>(acc);
    using Team = kernels::ThreadTeam<BlockThreads<Acc>, AlpakaAtomics<Acc>>;
    kernels::run_kernel<Kernel>(Team{{acc, &scratch}, {acc}}, launch);
  }
};

template <class Side>
auto view_of(void* memory, std::size_t bytes) {
  return alpaka::makeView(Side(), static_cast<std::byte*>(memory), alpaka::Vec{bytes});
}

template <class Side>
auto view_of(const void* memory, std::size_t bytes) {
  return alpaka::makeView(Side(), static_cast<const std::byte*>(memory), alpaka::Vec{bytes});
}

class AlpakaQueue final : public Queue {
 public:
  explicit AlpakaQueue(NativeDevice& device) : queue_(std::make_unique<NativeQueue>(device.makeQueue(QueueKind()))) {}

  ~AlpakaQueue() override {
    try {
      on_host::wait(*queue_);
    } catch (const std::exception&) {
      // The device has failed. alpaka's destructor would wait too, and its exception would end the process.
      std::ignore = queue_.release();
    }
  }

  void copy_to_device(void* to, const void* from, std::size_t bytes) override {
    on_host::memcpy(*queue_, view_of<Api>(to, bytes), view_of<alpaka::api::Host>(from, bytes));
  }
  void copy_to_host(void* to, const void* from, std::size_t bytes) override {
    on_host::memcpy(*queue_, view_of<alpaka::api::Host>(to, bytes), view_of<Api>(from, bytes));
  }
  void zero(void* memory, std::size_t bytes) override { on_host::memset(*queue_, view_of<Api>(memory, bytes), 0); }
  void wait() override { on_host::wait(*queue_); }

  void launch(const kernels::Launch& launch) override {
    const on_host::ThreadSpec grid(launch.teams(), kOnHost ? 1 : launch.team_size, Executor());
    kernels::visit_kernel(launch.kernel, [&]<class Kernel>(Kernel) {
      queue_->enqueue(grid, alpaka::KernelBundle{BlockKernel<Kernel>{launch}});
    });
  }

 private:
  std::unique_ptr<NativeQueue> queue_;
};

class AlpakaDevice final : public Device {
 public:
  explicit AlpakaDevice(const NativeDevice& device) : device_(device) {}

  std::unique_ptr<Queue> make_queue() override { return std::make_unique<AlpakaQueue>(device_); }

  void* allocate(MemoryKind kind, std::size_t bytes) override {
    try {
      return kind == MemoryKind::kPinned    ? keep(on_host::allocMapped<std::byte>(device_, bytes))
             : kind == MemoryKind::kManaged ? keep(on_host::allocUnified<std::byte>(device_, bytes))
                                            : keep(on_host::alloc<std::byte>(device_, bytes));
    } catch (const std::exception&) {
      // On a GPU alpaka reports a lack of memory and a fault alike. A fault shows again at the next wait.
      return nullptr;
    }
  }

  void free(MemoryKind /*kind*/, void* memory) override {
    // Freeing may wait for the device, so the buffer outlives the lock.
    Buffers::node_type buffer;
    const std::lock_guard lock(mutex_);
    buffer = buffers_.extract(memory);
  }

 private:
  /// alpaka frees memory only by destroying its buffer, so each is kept under its address, whatever its type.
  using Buffers = std::unordered_map<void*, std::shared_ptr<void>>;

  template <class Buffer>
  void* keep(Buffer buffer) {
    void* const memory = buffer.data();
    const std::lock_guard lock(mutex_);
    buffers_.emplace(memory, std::make_shared<Buffer>(std::move(buffer)));
    return memory;
  }

  NativeDevice device_;
  std::mutex mutex_;
  Buffers buffers_;
};

class AlpakaRuntime final : public Runtime {
 public:
  std::vector<DeviceInfo> devices() override {
    const auto selector = on_host::makeDeviceSelector(Api(), DeviceKind());
    std::vector<DeviceInfo> found(selector.getDeviceCount());
    for (std::uint32_t index = 0; index < found.size(); ++index)
      found[index] = {selector.getDeviceProperties(index).name + ", by " + Executor::getName(), !kOnHost};
    if (found.empty()) throw std::runtime_error("it was built for " + Api::getName() + ", which finds no device");
    return found;
  }

  std::unique_ptr<Device> open(int index, const Settings& /*settings*/) override {
    const NativeDevice device = on_host::makeDeviceSelector(Api(), DeviceKind()).makeDevice(index);
    if constexpr (!kOnHost) {
      // alpaka resets a GPU when its last handle is destroyed, which would break the GPU's other users, such as the
      // `cuda` back end. So one handle is kept for ever.
      static auto* const kept = new std::unordered_map<int, NativeDevice>();
      const std::lock_guard lock(mutex_);
      kept->try_emplace(index, device);
    }
    return std::make_unique<AlpakaDevice>(device);
  }

 private:
  std::mutex mutex_;
};

}  // namespace
}  // namespace pixeltrack::alpaka_backend

PIXELTRACK_MODULE(pixeltrack::alpaka_backend::AlpakaRuntime)
