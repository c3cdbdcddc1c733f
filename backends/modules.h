// Back ends that are loaded on demand, so that one program starts on any machine.
#pragma once

#include <string>

#include "engine/device/device.h"

namespace pixeltrack {

/// Loads libpixeltrack-NAME.so, which is never unloaded. It looks in $PIXELTRACK_MODULE_PATH if that is set, and
/// otherwise where modules are built or installed, relative to this program or library. Throws the reason if it cannot.
Runtime& load_module(const std::string& name);

}  // namespace pixeltrack
