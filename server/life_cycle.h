// The life of the server's process: its start, its signals and its end.
#pragma once

#include "engine/model/settings.h"
#include "server/reload.h"

namespace pixeltrack {

/// Throws `Error` for an address, certificate or token file that `serve` would refuse, and for a folder in which it
/// could save no event. It opens no port and writes nothing.
void check_server_settings(const ServerSettings& settings);

/// Serves until it is told to stop, logs what goes wrong, and returns the exit status. SIGHUP calls `read_again`.
/// `hold_signals` must have been called.
int serve(const Settings& settings, const SettingsReader& read_again);

}  // namespace pixeltrack
