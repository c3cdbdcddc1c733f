#pragma once

#include <string>

#include "engine/model/reconstruction_settings.h"

namespace pixeltrack {

/// The hash of the values of all `reconstruction` settings, and of the classifier's weights. It does not depend on how
/// the files are written, or on where they lie.
std::string preset_hash(const ReconstructionSettings& preset);

}  // namespace pixeltrack
