// What the interpreter offers besides the functions of libcudart, which cuda_runtime.cpp defines in its place.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "tests/interpreter/block.h"
#include "tests/interpreter/model.h"

namespace pixeltrack::ptx {

/// Changes the text of PTX.
using Edit = std::function<std::string(std::string_view)>;

/// Resets the device, for tests that plant faults. It forgets any fault, and from now on runs kernels from their PTX as
/// `edit` changes it. `watchdog` is as in `Executor::set_watchdog`. No stream may exist.
void restart(Edit edit = {}, Cycles watchdog = UINT64_MAX);

/// From now on, keeps the profile of every launch.
void start_profiling();

/// The profiles of the launches that have run since then, in order.
std::vector<Profile> stop_profiling();

}  // namespace pixeltrack::ptx
