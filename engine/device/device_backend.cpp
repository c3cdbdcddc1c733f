#include "engine/device/device_backend.h"

#include <fmt/core.h>

#include <algorithm>

#include "engine/device/batch_layout.h"
#include "engine/device/device_worker.h"
#include "engine/kernels/raw/records.h"
#include "engine/runtime/readout_tables.h"
#include "engine/runtime/tracking_tables.h"
#include "engine/runtime/warm_up.h"
#include "pixeltrack/error.h"

namespace pixeltrack {
namespace {

/// Where a set of conditions and its presets lie in one block.
struct ConstantsLayout {
  ConstantsLayout(std::byte* base, const Conditions& conditions, std::size_t presets)
      : slab(base),
        constants(slab.take<kernels::Constants>(static_cast<int>(presets))),
        modules(slab.take<kernels::Aligned<ModuleRow<float>>>(conditions.detector.module_count())) {
    if (!conditions.readout) return;
    readout = slab.take<kernels::ReadoutConstants>(1).data;
    cabling = slab.take<CablingSlot>(kPaddedCablingSlots);
    gains = slab.take<GainCodes>(kModules * kGainsPerModule);
    sensors = slab.take<Sensor<float>>(kModules);
  }

  Slab slab;
  kernels::Span<kernels::Constants> constants;
  kernels::Span<kernels::Aligned<ModuleRow<float>>> modules;
  kernels::ReadoutConstants* readout = nullptr;
  kernels::Span<CablingSlot> cabling;
  kernels::Span<GainCodes> gains;
  kernels::Span<Sensor<float>> sensors;
};

/// Writes the readout's tables to `here`, on the host, with pointers into their copy `there`, on the device.
void stage_readout(const Readout& readout, const ConstantsLayout& here, const ConstantsLayout& there) {
  const std::vector<CablingSlot> cabling = padded_cabling(readout);
  std::copy(cabling.begin(), cabling.end(), here.cabling.data);
  std::copy(readout.gains.begin(), readout.gains.end(), here.gains.data);
  fill_sensors(readout, here.sensors.data);
  *here.readout = {readout.gain_scale, readout.sensors, there.cabling, there.gains, there.sensors};
}

/// One set of conditions on the device, with each preset.
struct Resident {
  std::unique_ptr<Queue> queue;  ///< its own, since any thread may upload it and any may free it
  Detector detector;
  Allocator::Block memory = {nullptr, {}};
  std::vector<DevicePrepared> presets = {};
};

class DeviceBackend final : public Backend {
 public:
  DeviceBackend(std::string name, Runtime& runtime, int index, const Conditions* conditions, const Settings& settings)
      : name_(std::move(name)),
        index_(index),
        info_(runtime.devices().at(index)),
        settings_(settings),
        mode_(parse_allocator_mode(settings.runtime.allocator)),
        device_(runtime.open(index, settings)),
        memory_(*device_, false, mode_, settings.runtime.cache_bytes),
        pinned_(*device_, true, mode_, settings.runtime.cache_bytes),
        reserved_memory_(memory_, streams(), batch_size()),
        // A batch's output is known too late to split the batch for it, so pinned memory gets twice the room.
        reserved_pinned_(pinned_, streams(), 2 * batch_size()),
        context_{*device_,         memory_,       pinned_,   reserved_memory_,
                 reserved_pinned_, stage_times(), settings_, batch_size()} {
    if (mode_ == AllocatorMode::kAsync && !device_->has_ordered_memory()) {
      throw Error("it has no stream-ordered memory, which `runtime.allocator = \"async\"` needs");
    }
    // This loads the kernels, or compiles them where the runtime does that late.
    WarmUp(*this).run(*make_device_worker(context_));
    context_.launches_every_kernel = false;
    if (conditions != nullptr) own_ = DeviceBackend::prepare(*conditions, {&settings.reconstruction, 1}).front();
    context_.own = own_.get();
  }

  std::string name() const override { return name_; }
  std::string device() const override { return info_.description; }
  int device_index() const override { return index_; }
  bool is_gpu() const override { return info_.is_gpu; }
  std::unique_ptr<Worker> make_worker() const override { return make_device_worker(context_); }
  int workers(int /*threads*/) const override { return streams(); }
  std::vector<MemoryUse> memory_use() const override { return {memory_.use(), pinned_.use()}; }

  PreparedList prepare(const Conditions& conditions, std::span<const ReconstructionSettings> presets) const override {
    const auto resident = std::make_shared<Resident>(Resident{device_->make_queue(), conditions.detector});
    Queue& queue = *resident->queue;
    const std::size_t bytes = ConstantsLayout(nullptr, conditions, presets.size()).slab.bytes();
    resident->memory = memory_.allocate_uncached(bytes, queue);
    const Allocator::Block staging = pinned_.allocate_uncached(bytes, queue);
    const ConstantsLayout there(resident->memory.get(), conditions, presets.size());
    const ConstantsLayout here(staging.get(), conditions, presets.size());

    if (conditions.readout) stage_readout(*conditions.readout, here, there);
    const std::vector<ModuleRow<float>> modules = make_module_rows(conditions.detector);
    for (int i = 0; i < here.modules.size; ++i) here.modules[i] = {modules[i]};
    resident->presets.resize(presets.size());
    PreparedList prepared;
    for (int i = 0; i < here.constants.size; ++i) {
      const ReconstructionSettings settings = applied_to(conditions, presets[i]);
      kernels::Constants& constants = here.constants[i];
      constants.settings = settings;
      constants.limits = settings_.limits;
      constants.network = settings.network;
      constants.readout = there.readout;
      constants.modules = there.modules;
      make_cut_tables(conditions.detector, settings, constants.cuts);
      DevicePrepared& preset = resident->presets[i];
      preset.host = std::make_unique<HostTables>(conditions, resident->detector, settings, settings_.limits);
      preset.constants = there.constants.data + i;
      prepared.emplace_back(resident, &preset);
    }
    queue.copy_to_device(resident->memory.get(), staging.get(), bytes);
    queue.wait();
    return prepared;
  }

 private:
  int chosen(int setting, int on_gpu, int elsewhere) const {
    return setting > 0 ? setting : info_.is_gpu ? on_gpu : elsewhere;
  }
  int streams() const { return chosen(settings_.runtime.streams, 4, 2); }
  std::size_t batch_size() const { return chosen(settings_.runtime.batch_size, 32, 4); }

  std::string name_;
  int index_;
  DeviceInfo info_;
  Settings settings_;
  AllocatorMode mode_;
  std::unique_ptr<Device> device_;
  mutable Allocator memory_;
  mutable Allocator pinned_;
  Reservation reserved_memory_;
  Reservation reserved_pinned_;
  std::shared_ptr<const Prepared> own_;
  DeviceContext context_;
};

}  // namespace

std::unique_ptr<Backend> make_device_backend(const std::string& name, Runtime& runtime, int index,
                                             const Conditions* conditions, const Settings& settings) {
  try {
    return std::make_unique<DeviceBackend>(name, runtime, index, conditions, settings);
  } catch (const std::exception& error) {
    throw Error(fmt::format("device {} of the {} back end cannot be used: {}", index, name, cause_of(error)));
  }
}

}  // namespace pixeltrack
