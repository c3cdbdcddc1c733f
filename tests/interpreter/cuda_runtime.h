// What the interpreter offers besides the functions of libcudart, which cuda_runtime.cpp defines in its place.
#pragma once

#include <vector>

#include "tests/interpreter/model.h"

namespace pixeltrack::ptx {

/// From now on, keeps the profile of every launch.
void start_profiling();

/// The profiles of the launches that have run since then, in order.
std::vector<Profile> stop_profiling();

}  // namespace pixeltrack::ptx
