// Orders a kernel's code so that the lanes of a warp reconverge.
#pragma once

#include <vector>

#include "tests/interpreter/program.h"

namespace pixeltrack::ptx {

/// Takes instructions in the order of the PTX. Branches must have their `target` set, and the last instruction must be
/// an exit. Returns them in the order that `Program::code` asks for, with each basic block ending in an instruction of
/// control, such as a branch.
std::vector<Instruction> order_for_reconvergence(const std::vector<Instruction>& code);

}  // namespace pixeltrack::ptx
