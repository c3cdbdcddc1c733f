// The life of the server's process: its start, its signals and its end.
#pragma once

#include <functional>

#include "engine/model/settings.h"
#include "engine/system/file_stamps.h"

namespace pixeltrack {

/// Throws `Error` for an address, certificate or token file that `serve` would refuse. It opens no port.
void check_server_settings(const ServerSettings& settings);

/// Reads the settings again for a reload. It first adds their file to `stamps`, so that a change meanwhile is noticed.
using SettingsReader = std::function<Settings(FileStamps& stamps)>;

/// Serves until it is told to stop, logs what goes wrong, and returns the exit status. SIGHUP calls `read_again`.
/// `hold_signals` must have been called.
int serve(const Settings& settings, const SettingsReader& read_again);

}  // namespace pixeltrack
