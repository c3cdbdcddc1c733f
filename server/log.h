// The server's log, on standard error.
#pragma once

#include <string_view>

#include "engine/model/server_settings.h"

namespace pixeltrack {

/// `kWarning` is for whatever clients can cause. Only warnings are limited in rate, so that no client can flood the
/// log.
enum class Level { kInfo, kWarning, kError };

/// Sets the log up. Call it before any thread starts.
void start_log(LogFormat format);

/// Writes one line, whatever bytes `message` holds.
void log(Level level, std::string_view message);

/// Logs how many warnings the limit on their rate has dropped since the last call, if it has dropped any.
void log_suppressed_warnings();

}  // namespace pixeltrack
