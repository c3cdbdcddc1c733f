// The tables that every back end's tracking reads, made from a detector's description and a preset.
#pragma once

#include <vector>

#include "engine/model/detector.h"
#include "engine/model/reconstruction_settings.h"
#include "engine/physics/cut_tables.h"
#include "engine/physics/space_point.h"

namespace pixeltrack {

/// Throws `Error` if the preset is for another detector, names a layer that this one lacks, or has pairs that no search
/// can use: a repeated pair, a cycle of pairs, or more than `kMaxNeighbours` on one side of a layer.
void check_preset(const Detector& detector, const ReconstructionSettings& settings);

/// Fills the tables in place, since they are too large for a stack. Throws as `check_preset` does.
void make_cut_tables(const Detector& detector, const ReconstructionSettings& settings, CutTables& tables);

/// By module.
std::vector<ModuleRow<float>> make_module_rows(const Detector& detector);

}  // namespace pixeltrack
