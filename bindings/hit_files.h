// The engine's readers of hits.csv and of TrackML's events, for client/python/pixeltrack/_hit_file.py.
#pragma once

#include <nanobind/nanobind.h>

#include "engine/model/owned_hits.h"

namespace pixeltrack::python {

/// The arguments of Python's `HitInput`.
nanobind::list hit_input_arguments(const OwnedHits& hits);

void bind_hit_files(nanobind::module_& module);

}  // namespace pixeltrack::python
