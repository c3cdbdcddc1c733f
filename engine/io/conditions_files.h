// The conditions files of a data-set folder.
#pragma once

#include <filesystem>

#include "engine/io/binary_file.h"
#include "engine/io/file_stamps.h"
#include "engine/model/conditions.h"

namespace pixeltrack {

/// Checks every value that the reconstruction uses, and no other. Throws `Error`, also if the files change meanwhile.
Conditions read_conditions(const std::filesystem::path& folder, const ReadObserver& observer = nullptr);

/// Adds every file that `read_conditions` would read.
void stamp_conditions(const std::filesystem::path& folder, FileStamps& stamps);

/// Throws `Error`.
void write_conditions(const std::filesystem::path& folder, const Conditions& conditions);

}  // namespace pixeltrack
