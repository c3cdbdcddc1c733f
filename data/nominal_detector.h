// A CMS Phase-1 pixel detector as designed, with nothing misaligned or broken.
#pragma once

#include "engine/conditions/conditions.h"

namespace pixeltrack::sim {

/// The same on every call. It has the real detector's layout and numbering, but not its exact positions or cabling.
Conditions nominal_conditions();

}  // namespace pixeltrack::sim
