// The simulator, for client/python/pixeltrack/_simulator.py.
#pragma once

#include <nanobind/nanobind.h>

namespace pixeltrack::python {

void bind_simulation(nanobind::module_& module);

}  // namespace pixeltrack::python
