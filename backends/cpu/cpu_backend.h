// The `cpu` back end: one event at a time on one core, with SIMD.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "engine/conditions/conditions.h"
#include "engine/model/settings.h"
#include "engine/runtime/backend.h"

namespace pixeltrack::cpu {

/// The values of `runtime.instruction_set` that this processor can run, best first.
std::vector<std::string> supported_instruction_sets();

std::string describe_device(const std::string& instruction_set);

/// `conditions` may be null. Throws `Error` if the settings ask for any other instruction set.
std::unique_ptr<Backend> make_backend(const Conditions* conditions, const Settings& settings);

}  // namespace pixeltrack::cpu
