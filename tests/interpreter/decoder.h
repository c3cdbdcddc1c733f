// Turns the statements of a kernel into a program.
#pragma once

#include <string>

#include "tests/interpreter/device_memory.h"
#include "tests/interpreter/program.h"

namespace pixeltrack::ptx {

/// The module must outlive the program. The global tables that the kernel reads are copied into `memory`. Throws a
/// `Fault` that names any opcode that the interpreter lacks.
Program decode(const Module& module, const std::string& entry, DeviceMemory& memory);

/// Such as ` in FindLinks, at link_kernels.h:80, from pipeline.h:57`, to end a fault's message.
std::string describe_place(const Program& program, int frame);

}  // namespace pixeltrack::ptx
