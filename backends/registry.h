// Back ends by name.
#pragma once

#include <memory>

#include "engine/model/conditions.h"
#include "engine/model/settings.h"
#include "engine/runtime/backend.h"

namespace pixeltrack {

/// Makes the back end that `settings.runtime.backend` names, with its own copy of what it needs of the arguments.
/// Throws `Error` for one that is unknown or cannot run here.
std::unique_ptr<Backend> make_backend(const Conditions& conditions, const Settings& settings);

}  // namespace pixeltrack
