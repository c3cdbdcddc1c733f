// What the opcodes do, as NVIDIA's "Parallel Thread Execution ISA" defines it. Each function here returns null for an
// opcode that the interpreter lacks.
#pragma once

#include <string>

#include "tests/interpreter/program.h"

namespace pixeltrack::ptx {

struct Operation {
  Compute compute = nullptr;
  int inputs = 0;  ///< not counting a collective's mask of members
};

/// The opcodes in which each lane works by itself on registers. The moves that split a register into a vector and join
/// it again are listed as `split.b64`, `join.b64` and so on.
const Operation* find_arithmetic(const std::string& opcode);

/// The opcodes in which the lanes of a warp exchange values.
const Operation* find_collective(const std::string& opcode);

/// `type` is such as `u32`, and `operation` such as `add`.
Transfer find_load(const std::string& type);
Transfer find_store(const std::string& type);
Transfer find_atomic(const std::string& operation, const std::string& type);

}  // namespace pixeltrack::ptx
