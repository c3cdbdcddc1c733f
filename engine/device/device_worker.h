// One stream of a device. It plans the room that each event of a batch gets, and runs the batch until all have results.
#pragma once

#include <memory>

#include "engine/device/allocator.h"
#include "engine/device/reservation.h"
#include "engine/runtime/assignment.h"

namespace pixeltrack {

/// What the host keeps of a set of conditions and a preset that are on a device.
struct DevicePrepared : Prepared {
  std::unique_ptr<const HostTables> host;
  const kernels::Constants* constants = nullptr;  ///< on the device
};

/// What the workers of a device share. It outlives them.
struct DeviceContext {
  Device& device;
  Allocator& memory;
  Allocator& pinned;
  Reservation& reserved_memory;
  Reservation& reserved_pinned;
  StageTimes& stage_times;
  const Settings& settings;
  std::size_t batch_size;
  const Prepared* own = nullptr;      ///< what the back end was made with
  bool launches_every_kernel = true;  ///< even those that the settings leave idle
};

std::unique_ptr<Worker> make_device_worker(const DeviceContext& context);

}  // namespace pixeltrack
