// Back ends that are loaded on demand, so that one program starts on any machine.
#pragma once

#include <string>

#include "engine/device/device.h"

namespace pixeltrack {

/// Loads libpixeltrack-NAME.so for good, from $PIXELTRACK_MODULE_PATH or else from where it was built or installed,
/// relative to this program or library. Throws the reason if it cannot.
Runtime& load_module(const std::string& name);

}  // namespace pixeltrack
