// The conditions files of a data-set folder.
#pragma once

#include <filesystem>

#include "engine/conditions/conditions.h"
#include "engine/system/binary_file.h"
#include "engine/system/file_stamps.h"

namespace pixeltrack {

/// Checks every value that the reconstruction uses, and no other. Throws `Error`, also if the files change meanwhile.
Conditions read_conditions(const std::filesystem::path& folder, const ReadObserver& observer = nullptr);

/// Whether the folder has any of Phase-1's conditions files.
bool holds_phase1_files(const std::filesystem::path& folder);
bool holds_detector_file(const std::filesystem::path& folder);

/// Adds every file that a set of conditions may be read from, TrackML's included.
void stamp_conditions(const std::filesystem::path& folder, FileStamps& stamps);

/// Both throw `Error`.
void write_conditions(const std::filesystem::path& folder, const Conditions& conditions);
void write_beam_spot_file(const std::filesystem::path& path, const BeamSpot& spot);

}  // namespace pixeltrack
