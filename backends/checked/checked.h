// The `checked` back end runs the batched pipeline on the host, as hostile to it as a GPU may be (docs/backends.md).
#pragma once

#include <cstdint>
#include <memory>

#include "engine/device/device.h"

namespace pixeltrack::checked {

/// It has two devices.
Runtime& runtime();

/// Teams and their iterations in a seeded random order.
void run_shuffled(const kernels::Launch& launch, std::uint64_t seed);
/// Teams of real threads, two at once.
void run_threaded(const kernels::Launch& launch);

}  // namespace pixeltrack::checked
