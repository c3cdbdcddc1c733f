// The conditions files of a data-set folder.
#pragma once

#include <filesystem>

#include "engine/conditions/conditions.h"
#include "engine/system/binary_file.h"
#include "engine/system/file_stamps.h"

namespace pixeltrack {

/// Checks every value that the reconstruction uses, and no other. Throws `Error`, also if the files change meanwhile.
Conditions read_conditions(const std::filesystem::path& folder, const ReadObserver& observer = nullptr);

/// Adds every file that `read_conditions` would read.
void stamp_conditions(const std::filesystem::path& folder, FileStamps& stamps);

/// Throws `Error`.
void write_conditions(const std::filesystem::path& folder, const Conditions& conditions);

}  // namespace pixeltrack
