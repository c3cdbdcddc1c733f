// Benchmarks of the basic operations of a device's runtime: launching kernels, copying and allocating.
#include <cstring>

#include "backends/modules.h"
#include "engine/device/allocator.h"
#include "tests/benchmarks/definitions.h"

namespace pixeltrack::bench {
namespace {

constexpr std::size_t kSmall = 4 << 10;
constexpr std::size_t kLarge = 8 << 20;

/// The first device of a back end.
struct OpenDevice {
  explicit OpenDevice(const std::string& backend, AllocatorMode mode = AllocatorMode::kCaching)
      : device(load_module(backend).open(0, {})),
        queue(device->make_queue()),
        memory(*device, false, mode, kLarge),
        pinned(*device, true, mode, kLarge) {}

  Allocator::Block zeros(std::size_t bytes) {
    Allocator::Block block = memory.allocate(bytes, *queue);
    queue->zero(block.get(), bytes);
    queue->wait();
    return block;
  }

  std::unique_ptr<Device> device;
  std::unique_ptr<Queue> queue;
  Allocator memory;
  Allocator pinned;
};

/// Launches the pipeline's first kernel on an event without words, so the time is that of the launch alone.
template <int Launches>
void launch(benchmark::State& state, const std::string& backend) {
  OpenDevice open(backend);
  const Allocator::Block constants = open.zeros(sizeof(kernels::Constants));
  const Allocator::Block event = open.zeros(sizeof(kernels::EventView));
  kernels::Launch idle = {.teams_per_event = 1, .team_size = 32};
  idle.batch.constants = reinterpret_cast<const kernels::Constants*>(constants.get());
  idle.batch.events = {reinterpret_cast<kernels::EventView*>(event.get()), 1};
  for ([[maybe_unused]] auto round : state) {
    for (int i = 0; i < Launches; ++i) open.queue->launch(idle);
    open.queue->wait();
  }
}

enum Direction { kUp, kDown };

template <std::size_t Bytes, Direction Towards>
void transfer(benchmark::State& state, const std::string& backend) {
  OpenDevice open(backend);
  const Allocator::Block on_device = open.zeros(Bytes);
  const Allocator::Block on_host = open.pinned.allocate(Bytes, *open.queue);
  std::memset(on_host.get(), 1, Bytes);
  for ([[maybe_unused]] auto round : state) {
    if (Towards == kUp) {
      open.queue->copy_to_device(on_device.get(), on_host.get(), Bytes);
    } else {
      open.queue->copy_to_host(on_host.get(), on_device.get(), Bytes);
    }
    open.queue->wait();
  }
  state.SetBytesProcessed(state.iterations() * std::int64_t{Bytes});
}

template <AllocatorMode Mode>
void allocate(benchmark::State& state, const std::string& backend) {
  OpenDevice open(backend, Mode);
  for ([[maybe_unused]] auto round : state) open.memory.allocate(kLarge, *open.queue);
}

}  // namespace

std::vector<Definition> device_benchmarks() {
  constexpr Scope kScope = Scope::kDevices;
  return {{"launch_one", kScope, "launching an idle kernel, and waiting for it", launch<1>},
          {"launch_32", kScope, "launching 32 of them, and waiting once", launch<32>},
          {"upload_4k", kScope, "copying 4 KiB from pinned memory, and waiting", transfer<kSmall, kUp>},
          {"upload_8m", kScope, "the same for 8 MiB", transfer<kLarge, kUp>},
          {"download_4k", kScope, "copying 4 KiB to pinned memory, and waiting", transfer<kSmall, kDown>},
          {"download_8m", kScope, "the same for 8 MiB", transfer<kLarge, kDown>},
          {"allocate_cached", kScope, "taking 8 MiB from the caching allocator, and giving it back",
           allocate<AllocatorMode::kCaching>},
          {"allocate_plain", kScope, "the same from the runtime", allocate<AllocatorMode::kPlain>}};
}

}  // namespace pixeltrack::bench
