// The `sycl` back end. A team is a work-group, and all memory is unified shared memory (USM).
#include <sycl/sycl.hpp>

#include <algorithm>
#include <cstdio>
#include <stdexcept>

#include "engine/device/device.h"
#include "engine/kernels/pipeline.h"

namespace pixeltrack::sycl_backend {

struct GroupThreads {
  sycl::nd_item<1> item;
  void* local;

  int team_index() const { return static_cast<int>(item.get_group(0)); }
  int rank() const { return static_cast<int>(item.get_local_id(0)); }
  int size() const { return static_cast<int>(item.get_local_range(0)); }
  void barrier() const { sycl::group_barrier(item.get_group()); }
  void* scratch() const { return local; }
};

struct SyclAtomics {
  using Ref = sycl::atomic_ref<int, sycl::memory_order::relaxed, sycl::memory_scope::device,
                               sycl::access::address_space::generic_space>;

  static int load(int& word) { return Ref(word).load(); }
  static void store(int& word, int value) { Ref(word).store(value); }
  static int add(int& word, int value) { return Ref(word).fetch_add(value); }
  static std::int64_t add(std::int64_t& wide, std::int64_t value) {
    return sycl::atomic_ref<std::int64_t, sycl::memory_order::relaxed, sycl::memory_scope::device>(wide).fetch_add(
        value);
  }
  static int min(int& word, int value) { return Ref(word).fetch_min(value); }
  static int max(int& word, int value) { return Ref(word).fetch_max(value); }
  static int exchange(int& word, int value) { return Ref(word).exchange(value); }
  static int compare_exchange(int& word, int expected, int desired) {
    Ref(word).compare_exchange_strong(expected, desired);
    return expected;
  }
};

template <class Kernel>
struct GroupKernel {
  kernels::Launch launch;
  sycl::local_accessor<kernels::Scratch<Kernel>> local;

  void operator()(sycl::nd_item<1> item) const {
    kernels::run_kernel<Kernel>(kernels::ThreadTeam<GroupThreads, SyclAtomics>{{item, &local[0]}}, launch);
  }
};

/// SYCL's exceptions derive from `std::exception`, and so count as faults.
class SyclQueue final : public Queue {
 public:
  SyclQueue(const sycl::context& context, const sycl::device& device)
      : queue_(context, device, rethrow, sycl::property::queue::in_order()),
        largest_group_(device.get_info<sycl::info::device::max_work_group_size>()) {}

  void copy_to_device(void* to, const void* from, std::size_t bytes) override { queue_.memcpy(to, from, bytes); }
  void copy_to_host(void* to, const void* from, std::size_t bytes) override { queue_.memcpy(to, from, bytes); }
  void zero(void* memory, std::size_t bytes) override { queue_.memset(memory, 0, bytes); }
  void wait() override { queue_.wait_and_throw(); }

  void launch(const kernels::Launch& launch) override {
    const std::size_t size = std::min<std::size_t>(launch.team_size, largest_group_);
    kernels::visit_kernel(launch.kernel, [&]<class Kernel>(Kernel) {
      queue_.submit([&](sycl::handler& handler) {
        handler.parallel_for(sycl::nd_range<1>(launch.teams() * size, size), GroupKernel<Kernel>{launch, {1, handler}});
      });
    });
  }

 private:
  static void rethrow(const sycl::exception_list& errors) {
    if (errors.size() > 0) std::rethrow_exception(*errors.begin());
  }

  sycl::queue queue_;
  std::size_t largest_group_;
};

class SyclDevice final : public Device {
 public:
  /// The default context keeps the compiled kernels from one opening to the next.
  explicit SyclDevice(const sycl::device& device) : device_(device), context_(sycl::queue(device).get_context()) {}

  std::unique_ptr<Queue> make_queue() override { return std::make_unique<SyclQueue>(context_, device_); }

  void* allocate(MemoryKind kind, std::size_t bytes) override {
    using sycl::usm::alloc;
    return sycl::malloc(bytes, device_, context_,
                        kind == MemoryKind::kPinned    ? alloc::host
                        : kind == MemoryKind::kManaged ? alloc::shared
                                                       : alloc::device);
  }

  void free(MemoryKind /*kind*/, void* memory) override {
    try {
      sycl::free(memory, context_);
    } catch (const sycl::exception& error) {
      std::fprintf(stderr, "pixeltrack: cannot free SYCL memory: %s\n", error.what());
    }
  }

 private:
  sycl::device device_;
  sycl::context context_;
};

class SyclRuntime final : public Runtime {
 public:
  std::vector<DeviceInfo> devices() override {
    std::vector<DeviceInfo> found;
    for (const sycl::device& device : usable())
      found.push_back({device.get_info<sycl::info::device::name>(), device.is_gpu()});
    if (found.empty()) throw std::runtime_error("no device has unified shared memory");
    return found;
  }

  std::unique_ptr<Device> open(int index, const Settings& /*settings*/) override {
    return std::make_unique<SyclDevice>(usable().at(index));
  }

 private:
  /// Lists the devices of the default platform alone, since two platforms may offer the same card.
  static std::vector<sycl::device> usable() {
    std::vector<sycl::device> all = sycl::device(sycl::default_selector_v).get_platform().get_devices();
    std::erase_if(all, [](const sycl::device& device) {
      return !device.has(sycl::aspect::usm_device_allocations) || !device.has(sycl::aspect::usm_host_allocations);
    });
    return all;
  }
};

}  // namespace pixeltrack::sycl_backend

PIXELTRACK_MODULE(pixeltrack::sycl_backend::SyclRuntime)
