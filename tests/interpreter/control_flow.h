// Orders a kernel's code so that the lanes of a warp reconverge.
#pragma once

#include <vector>

#include "tests/interpreter/program.h"

namespace pixeltrack::ptx {

/// Takes instructions in the order of the PTX, of which branches have their `target`, and of which the last is an exit.
/// Returns them in the order that `Program::code` asks for, with every run of instructions ending in one of control.
std::vector<Instruction> order_for_reconvergence(const std::vector<Instruction>& code);

}  // namespace pixeltrack::ptx
