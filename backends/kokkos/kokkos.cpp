// The `kokkos` back end, on the default execution space. Each stream has an instance of that space, and waits for it
// alone. Versions from 3.4, which Debian 12 has, to 4.3 work too, but there the streams share one instance.
#include <Kokkos_Core.hpp>

#include <algorithm>
#include <cstdlib>
#include <mutex>
#include <string>
#include <type_traits>

#include "engine/device/device.h"
#include "engine/kernels/pipeline.h"

namespace pixeltrack::kokkos_backend {
namespace {

using Space = Kokkos::DefaultExecutionSpace;
using Policy = Kokkos::TeamPolicy<Space>;
template <class Memory>
using Bytes = Kokkos::View<char*, Memory, Kokkos::MemoryUnmanaged>;

constexpr bool kOnHost = Kokkos::SpaceAccessibility<Space, Kokkos::HostSpace>::accessible;

/// Host threads wait long at each other's barriers, so on the host there are many small teams rather than one large
/// team.
constexpr int kMostThreadsOnHost = 4;

#ifdef KOKKOS_HAS_SHARED_HOST_PINNED_SPACE
using PinnedSpace = Kokkos::SharedHostPinnedSpace;
#else
using PinnedSpace = Kokkos::HostSpace;
#endif

#ifdef KOKKOS_HAS_SHARED_SPACE
using ManagedSpace = Kokkos::SharedSpace;
#else
using ManagedSpace = Space::memory_space;
#endif

#if KOKKOS_VERSION >= 40400

/// These versions may be called from several host threads at once, so there is nothing to lock.
std::unique_lock<std::mutex> take_turn() {
  return {};
}

/// On a GPU this is a stream; on the host, a pool of threads with its own scratch memory.
Space make_instance() {
  return Kokkos::Experimental::partition_space(Space(), 1)[0];
}

/// Kokkos's warnings advise binding OpenMP's threads to cores, which would pile the pools of all streams on each other.
void start_kokkos() {
  Kokkos::initialize(Kokkos::InitializationSettings().set_disable_warnings(true));
}

#else

/// Before Kokkos 4.4, calls from two host threads at once corrupt the scratch memory, so they take turns. A fence is
/// safe without the lock.
std::unique_lock<std::mutex> take_turn() {
  static std::mutex mutex;
  return std::unique_lock(mutex);
}

Space make_instance() {
  return {};
}

void start_kokkos() {
  Kokkos::initialize();
}

#endif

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

class KokkosQueue final : public Queue {
 public:
  void copy_to_device(void* to, const void* from, std::size_t bytes) override {
    copy<Space::memory_space, PinnedSpace>(to, from, bytes);
  }
  void copy_to_host(void* to, const void* from, std::size_t bytes) override {
    copy<PinnedSpace, Space::memory_space>(to, from, bytes);
  }

  void zero(void* memory, std::size_t bytes) override {
    const auto turn = take_turn();
    Kokkos::deep_copy(space_, Bytes<Space::memory_space>(static_cast<char*>(memory), bytes), char{0});
  }

  void launch(const kernels::Launch& launch) override {
    const auto turn = take_turn();
    kernels::visit_kernel(launch.kernel, [&](auto type) {
      using Kernel = decltype(type);
      const TeamKernel<Kernel> kernel = {launch};
      const int possible = Policy(space_, 1, 1).team_size_max(kernel, Kokkos::ParallelForTag());
      const int size = std::min({launch.team_size, possible, kOnHost ? kMostThreadsOnHost : kMaxTeamSize});
      Kokkos::parallel_for(Kernel::kName, Policy(space_, launch.teams(), size), kernel);
    });
  }

  void wait() override { space_.fence(); }

 private:
  template <class To, class From>
  void copy(void* to, const void* from, std::size_t bytes) {
    const auto turn = take_turn();
    Kokkos::deep_copy(space_, Bytes<To>(static_cast<char*>(to), bytes),
                      Kokkos::View<const char*, From, Kokkos::MemoryUnmanaged>(static_cast<const char*>(from), bytes));
  }

  Space space_ = make_instance();
};

class KokkosDevice final : public Device {
 public:
  std::unique_ptr<Queue> make_queue() override {
    const auto turn = take_turn();
    return std::make_unique<KokkosQueue>();
  }

  void* allocate(MemoryKind kind, std::size_t bytes) override {
    try {
      return in_space(kind, [&]<class Memory>(Memory) { return Kokkos::kokkos_malloc<Memory>(bytes); });
    } catch (const std::exception&) {
      return nullptr;
    }
  }

  void free(MemoryKind kind, void* memory) override {
    in_space(kind, [&]<class Memory>(Memory) { Kokkos::kokkos_free<Memory>(memory); });
  }

 private:
  /// Calls `use` with the memory space that holds this kind.
  template <class Use>
  static std::invoke_result_t<Use, PinnedSpace> in_space(MemoryKind kind, Use use) {
    const auto turn = take_turn();
    if (kind == MemoryKind::kPinned) return use(PinnedSpace());
    if (kind == MemoryKind::kManaged) return use(ManagedSpace());
    return use(Space::memory_space());
  }
};

class KokkosRuntime final : public Runtime {
 public:
  std::vector<DeviceInfo> devices() override { return {{std::string("Kokkos ") + Space::name(), !kOnHost}}; }

  std::unique_ptr<Device> open(int /*index*/, const Settings& /*settings*/) override {
    const std::lock_guard lock(mutex_);
    if (!Kokkos::is_initialized()) {
      start_kokkos();
      // Kokkos cannot be started twice, so it stays until the end.
      std::atexit([] { Kokkos::finalize(); });
    }
    return std::make_unique<KokkosDevice>();
  }

 private:
  std::mutex mutex_;
};

}  // namespace
}  // namespace pixeltrack::kokkos_backend

PIXELTRACK_MODULE(pixeltrack::kokkos_backend::KokkosRuntime)
