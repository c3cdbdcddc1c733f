#include "engine/device/device_backend.h"

#include <fmt/core.h>

#include <algorithm>

#include "engine/device/batch_layout.h"
#include "engine/device/device_worker.h"
#include "pixeltrack/error.h"

namespace pixeltrack {
namespace {

struct ConstantsLayout {
  explicit ConstantsLayout(std::byte* base) : slab(base) {}

  Slab slab;
  kernels::Span<kernels::Constants> constants = slab.take<kernels::Constants>(1);
  /// The last address of the last FED lies one beyond the map.
  kernels::Span<CablingSlot> cabling = slab.take<CablingSlot>(kCablingSlots + 1);
  kernels::Span<GainCodes> gains = slab.take<GainCodes>(kModules * kGainsPerModule);
  kernels::Span<Sensor<float>> sensors = slab.take<Sensor<float>>(kModules);
};

class DeviceBackend : public Backend {
 public:
  DeviceBackend(std::string name, Runtime& runtime, int index, const Conditions& conditions, const Settings& settings)
      : name_(std::move(name)),
        index_(index),
        info_(runtime.devices().at(index)),
        settings_(settings),
        mode_(parse_allocator_mode(settings.runtime.allocator)),
        device_(runtime.open(index, settings)),
        queue_(device_->make_queue()),
        memory_(*device_, false, mode_, settings.runtime.cache_bytes),
        pinned_(*device_, true, mode_, settings.runtime.cache_bytes),
        context_{*device_,
                 memory_,
                 pinned_,
                 stage_times(),
                 settings_,
                 make_fed_set(conditions.feds),
                 conditions.beam_spot,
                 static_cast<std::size_t>(chosen(settings.runtime.batch_size, 32, 4))} {
    if (mode_ == AllocatorMode::kAsync && !device_->has_ordered_memory()) {
      throw Error("it has no stream-ordered memory, which `runtime.allocator = \"async\"` needs");
    }
    upload(conditions);
  }

  std::string name() const override { return name_; }
  std::string device() const override { return info_.description; }
  int device_index() const override { return index_; }
  std::unique_ptr<Worker> make_worker() const override { return make_device_worker(context_); }
  int workers(int /*threads*/) const override { return chosen(settings_.runtime.streams, 4, 2); }
  std::vector<MemoryUse> memory_use() const override { return {memory_.use(), pinned_.use()}; }

 private:
  int chosen(int setting, int on_gpu, int elsewhere) const {
    return setting > 0 ? setting : info_.is_gpu ? on_gpu : elsewhere;
  }

  void upload(const Conditions& conditions) {
    const std::size_t bytes = ConstantsLayout(nullptr).slab.bytes();
    resident_ = memory_.allocate(bytes, *queue_);
    const Allocator::Block staging = pinned_.allocate(bytes, *queue_);
    const ConstantsLayout there(resident_.get());
    const ConstantsLayout here(staging.get());

    here.constants[0] = {settings_.reconstruction,
                         settings_.limits,
                         conditions.gain_scale,
                         conditions.sensors,
                         make_pair_table(settings_.reconstruction),
                         there.cabling,
                         there.gains,
                         there.sensors};
    *std::copy(conditions.cabling.begin(), conditions.cabling.end(), here.cabling.data) = {};
    std::copy(conditions.gains.begin(), conditions.gains.end(), here.gains.data);
    for (int module = 0; module < kModules; ++module) {
      here.sensors[module] = make_sensor(conditions.modules[module], layer_of_module(module), conditions.sensors);
    }
    queue_->copy_to_device(resident_.get(), staging.get(), bytes);
    queue_->wait();
    context_.constants = there.constants.data;
  }

  std::string name_;
  int index_;
  DeviceInfo info_;
  Settings settings_;
  AllocatorMode mode_;
  std::unique_ptr<Device> device_;
  std::unique_ptr<Queue> queue_;
  Allocator memory_;
  Allocator pinned_;
  Allocator::Block resident_ = {nullptr, {}};
  DeviceContext context_;
};

/// Loads the kernels, or compiles them where the runtime does that late.
void warm_up(const Backend& backend, const Conditions& conditions) {
  // Two words of padding, for an event with none would leave the first kernels out.
  const std::array<std::uint64_t, 3> words = {0x5ULL << 60, 0, 0xAULL << 60};
  const Fragment fragment = {conditions.feds.empty() ? 0 : conditions.feds.front(), std::as_bytes(std::span(words))};
  const Event event = {.fragments = {&fragment, 1}, .products = {.pixels = true}};
  Result result;
  backend.make_worker()->reconstruct(std::array{Work{&event, &result}});
  if (result.status == Status::kFailed) throw Error(result.message);
}

}  // namespace

std::unique_ptr<Backend> make_device_backend(const std::string& name, Runtime& runtime, int index,
                                             const Conditions& conditions, const Settings& settings) {
  const auto unusable = [&](const char* cause) {
    return Error(fmt::format("device {} of the {} back end cannot be used: {}", index, name, cause));
  };
  try {
    auto backend = std::make_unique<DeviceBackend>(name, runtime, index, conditions, settings);
    warm_up(*backend, conditions);
    return backend;
  } catch (const std::bad_alloc&) {
    throw unusable("out of memory");
  } catch (const std::exception& error) {
    throw unusable(error.what());
  }
}

}  // namespace pixeltrack
