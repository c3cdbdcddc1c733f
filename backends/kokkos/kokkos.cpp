// The `kokkos` back end, on the default execution space. It uses only what Kokkos 3.4 and 4 have in common.
#include <Kokkos_Core.hpp>

#include <algorithm>
#include <cstdlib>
#include <mutex>

#include "engine/device/device.h"
#include "engine/kernels/pipeline.h"

namespace pixeltrack::kokkos_backend {
namespace {

using Space = Kokkos::DefaultExecutionSpace;
using Policy = Kokkos::TeamPolicy<Space>;
template <class Memory>
using Bytes = Kokkos::View<char*, Memory, Kokkos::MemoryUnmanaged>;

constexpr bool kOnHost = Kokkos::SpaceAccessibility<Space, Kokkos::HostSpace>::accessible;

/// Calls into Kokkos from two host threads at once corrupt its scratch memory, so they take turns.
std::mutex kokkos_mutex;

struct TeamThreads {
  const Policy::member_type& member;
  void* shared;

  KOKKOS_INLINE_FUNCTION int team_index() const { return member.league_rank(); }
  KOKKOS_INLINE_FUNCTION int rank() const { return member.team_rank(); }
  KOKKOS_INLINE_FUNCTION int size() const { return member.team_size(); }
  KOKKOS_INLINE_FUNCTION void barrier() const { member.team_barrier(); }
  KOKKOS_INLINE_FUNCTION void* scratch() const { return shared; }
};

struct KokkosAtomics {
  // Kokkos 3.4 has no public atomic load or store.
  KOKKOS_INLINE_FUNCTION static int load(const int& word) { return *static_cast<const volatile int*>(&word); }
  KOKKOS_INLINE_FUNCTION static void store(int& word, int value) { *static_cast<volatile int*>(&word) = value; }
  KOKKOS_INLINE_FUNCTION static int add(int& word, int value) { return Kokkos::atomic_fetch_add(&word, value); }
  KOKKOS_INLINE_FUNCTION static std::int64_t add(std::int64_t& wide, std::int64_t value) {
    return Kokkos::atomic_fetch_add(&wide, value);
  }
  KOKKOS_INLINE_FUNCTION static int min(int& word, int value) { return Kokkos::atomic_fetch_min(&word, value); }
  KOKKOS_INLINE_FUNCTION static int max(int& word, int value) { return Kokkos::atomic_fetch_max(&word, value); }
  KOKKOS_INLINE_FUNCTION static int exchange(int& word, int value) { return Kokkos::atomic_exchange(&word, value); }
  KOKKOS_INLINE_FUNCTION static int compare_exchange(int& word, int expected, int desired) {
    return Kokkos::atomic_compare_exchange(&word, expected, desired);
  }
};

template <class Kernel>
struct TeamKernel {
  static constexpr std::size_t kScratchBytes = kernels::scratch_bytes<Kernel>();
  kernels::Launch launch;

  KOKKOS_INLINE_FUNCTION void operator()(const Policy::member_type& member) const {
    void* const shared = member.team_shmem().get_shmem_aligned(kScratchBytes, kernels::kScratchAlignment);
    kernels::run_kernel<Kernel>(kernels::ThreadTeam<TeamThreads, KokkosAtomics>{{member, shared}}, launch);
  }
  std::size_t team_shmem_size(int /*team_size*/) const { return kScratchBytes + kernels::kScratchAlignment; }
};

/// All queues share the space's default instance.
class KokkosQueue final : public Queue {
 public:
  void copy_to_device(void* to, const void* from, std::size_t bytes) override {
    copy<Space::memory_space, Kokkos::HostSpace>(to, from, bytes);
  }
  void copy_to_host(void* to, const void* from, std::size_t bytes) override {
    copy<Kokkos::HostSpace, Space::memory_space>(to, from, bytes);
  }

  void zero(void* memory, std::size_t bytes) override {
    const std::lock_guard lock(kokkos_mutex);
    Kokkos::deep_copy(Space(), Bytes<Space::memory_space>(static_cast<char*>(memory), bytes), char{0});
  }

  void launch(const kernels::Launch& launch) override {
    const std::lock_guard lock(kokkos_mutex);
    kernels::visit_kernel(launch.kernel, [&](auto type) {
      using Kernel = decltype(type);
      const TeamKernel<Kernel> kernel = {launch};
      // Host threads do better in teams of their own than at each other's barriers.
      const int most = kOnHost ? 1 : Policy(1, 1).team_size_max(kernel, Kokkos::ParallelForTag());
      Kokkos::parallel_for(Kernel::kName, Policy(launch.teams(), std::min(launch.team_size, most)), kernel);
    });
  }

  void wait() override {
    const std::lock_guard lock(kokkos_mutex);
    Kokkos::fence();
  }

 private:
  template <class To, class From>
  static void copy(void* to, const void* from, std::size_t bytes) {
    const std::lock_guard lock(kokkos_mutex);
    Kokkos::deep_copy(Space(), Bytes<To>(static_cast<char*>(to), bytes),
                      Kokkos::View<const char*, From, Kokkos::MemoryUnmanaged>(static_cast<const char*>(from), bytes));
  }
};

/// The two versions share no pinned or managed space, so plain host memory and device memory stand in.
class KokkosDevice final : public Device {
 public:
  std::unique_ptr<Queue> make_queue() override { return std::make_unique<KokkosQueue>(); }

  void* allocate(MemoryKind kind, std::size_t bytes) override {
    const std::lock_guard lock(kokkos_mutex);
    try {
      return kind == MemoryKind::kPinned ? Kokkos::kokkos_malloc<Kokkos::HostSpace>(bytes)
                                         : Kokkos::kokkos_malloc<Space::memory_space>(bytes);
    } catch (const std::exception&) {
      return nullptr;
    }
  }

  void free(MemoryKind kind, void* memory) override {
    const std::lock_guard lock(kokkos_mutex);
    kind == MemoryKind::kPinned ? Kokkos::kokkos_free<Kokkos::HostSpace>(memory)
                                : Kokkos::kokkos_free<Space::memory_space>(memory);
  }
};

class KokkosRuntime final : public Runtime {
 public:
  std::vector<DeviceInfo> devices() override { return {{std::string("Kokkos ") + Space::name(), !kOnHost}}; }

  std::unique_ptr<Device> open(int /*index*/, const Settings& /*settings*/) override {
    const std::lock_guard lock(kokkos_mutex);
    if (!Kokkos::is_initialized()) {
      Kokkos::initialize();
      // Kokkos cannot be started twice, so it stays until the end.
      std::atexit([] { Kokkos::finalize(); });
    }
    return std::make_unique<KokkosDevice>();
  }
};

}  // namespace
}  // namespace pixeltrack::kokkos_backend

PIXELTRACK_MODULE(pixeltrack::kokkos_backend::KokkosRuntime)
