// What a reload reads, and what it changes.
#pragma once

#include <functional>

#include "engine/model/settings.h"
#include "engine/system/file_stamps.h"

namespace pixeltrack {

class GrpcServer;

/// Reads the settings again for a reload. It first adds their file to `stamps`, so that a change meanwhile is noticed.
using SettingsReader = std::function<Settings(FileStamps& stamps)>;

/// Gives the server the conditions, presets, certificates and tokens that the files now have, or else changes nothing
/// and returns false. It logs either outcome, and names the other settings that have changed.
bool reload(GrpcServer& server, const SettingsReader& read_again);

/// Logs the sets of conditions in force.
void log_conditions(const GrpcServer& server);

}  // namespace pixeltrack
