// The file with a classifier's weights (docs/classifier.md).
#pragma once

#include <filesystem>
#include <string>

#include "engine/model/classifier.h"

namespace pixeltrack {

/// Throws `Error` with the file, the line and the cause.
Network read_network(const std::filesystem::path& file);

/// Text that `read_network` turns back into the same weights.
std::string format_network(const Network& network);

}  // namespace pixeltrack
