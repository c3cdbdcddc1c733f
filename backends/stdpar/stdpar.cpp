// The `stdpar` back end: each team is one call of a parallel `std::for_each`, on the host.
#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <execution>
#include <numeric>

#include "engine/device/device.h"
#include "engine/kernels/pipeline.h"

namespace pixeltrack::stdpar {
namespace {

using Team = kernels::ThreadTeam<kernels::OneThread, kernels::HostAtomics>;

/// This queue does each piece of work before it returns, so there is never anything to wait for.
class StdparQueue final : public Queue {
 public:
  void copy_to_device(void* to, const void* from, std::size_t bytes) override { std::memcpy(to, from, bytes); }
  void copy_to_host(void* to, const void* from, std::size_t bytes) override { std::memcpy(to, from, bytes); }
  void zero(void* memory, std::size_t bytes) override { std::memset(memory, 0, bytes); }
  void wait() override {}

  void launch(const kernels::Launch& launch) override {
    // The teams' numbers are stored, since the parallel algorithms of C++20 would run a counting range on one thread.
    teams_.resize(launch.teams());
    std::iota(teams_.begin(), teams_.end(), 0);
    kernels::visit_kernel(launch.kernel, [&]<class Kernel>(Kernel) {
      std::for_each(std::execution::par, teams_.begin(), teams_.end(), [&](int team) {
        kernels::Scratch<Kernel> scratch;
        kernels::run_kernel<Kernel>(Team{{team, &scratch}}, launch);
      });
    });
  }

 private:
  std::vector<int> teams_;
};

class StdparDevice final : public Device {
 public:
  std::unique_ptr<Queue> make_queue() override { return std::make_unique<StdparQueue>(); }
  void* allocate(MemoryKind /*kind*/, std::size_t bytes) override { return std::malloc(bytes); }
  void free(MemoryKind /*kind*/, void* memory) override { std::free(memory); }
};

class StdparRuntime final : public Runtime {
 public:
  std::vector<DeviceInfo> devices() override { return {{"the host's cores, by std::execution::par"}}; }
  std::unique_ptr<Device> open(int /*index*/, const Settings& /*settings*/) override {
    return std::make_unique<StdparDevice>();
  }
};

}  // namespace
}  // namespace pixeltrack::stdpar

PIXELTRACK_MODULE(pixeltrack::stdpar::StdparRuntime)
