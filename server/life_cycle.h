// The life of the server's process: its start, its signals and its end.
#pragma once

#include <functional>

#include "engine/model/settings.h"
#include "engine/system/file_stamps.h"

namespace pixeltrack {

/// Throws `Error` for the server's settings that `serve` would refuse, but takes no port.
void check_server_settings(const ServerSettings& settings);

/// Adds the settings file to `stamps`, and then reads it.
using SettingsReader = std::function<Settings(FileStamps& stamps)>;

/// Serves until it is told to stop, logs what goes wrong, and returns the exit status. SIGHUP calls `read_again`.
/// `hold_signals` must have been called.
int serve(const Settings& settings, const SettingsReader& read_again);

}  // namespace pixeltrack
