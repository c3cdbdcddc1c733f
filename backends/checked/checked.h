// The `checked` back end runs the batched pipeline on the host, as hostile to it as a GPU may be (docs/backends.md).
#pragma once

#include <cstdint>
#include <memory>

#include "engine/device/device.h"

namespace pixeltrack::checked {

/// The runtime of `checked`. It has two devices, so that tests can use several.
Runtime& runtime();

/// Runs a kernel on one thread, with its teams and their iterations in a seeded random order.
void run_shuffled(const kernels::Launch& launch, std::uint64_t seed);
/// Runs a kernel with teams of real threads, two teams at once, so that TSan can find races.
void run_threaded(const kernels::Launch& launch);

}  // namespace pixeltrack::checked
