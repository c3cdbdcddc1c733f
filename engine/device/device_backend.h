// The back end of any device that runs the batched pipeline.
#pragma once

#include <memory>
#include <string>

#include "engine/conditions/conditions.h"
#include "engine/device/device.h"
#include "engine/runtime/backend.h"

namespace pixeltrack {

/// Runs every kernel once, so that a device that cannot be used throws `Error` here. `conditions` may be null.
std::unique_ptr<Backend> make_device_backend(const std::string& name, Runtime& runtime, int index,
                                             const Conditions* conditions, const Settings& settings);

}  // namespace pixeltrack
