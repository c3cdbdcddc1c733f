// The server's log, on standard error.
#pragma once

#include <string_view>

#include "engine/model/server_settings.h"

namespace pixeltrack {

/// `kWarning` is for whatever clients can cause, and is the level whose rate is limited.
enum class Level { kInfo, kWarning, kError };

/// Call it before any thread starts. gRPC's own messages become warnings.
void start_log(LogFormat format);

/// Writes one line, whatever bytes `message` holds.
void log(Level level, std::string_view message);

/// Says how many warnings were left out since it last did, if any.
void log_suppressed_warnings();

}  // namespace pixeltrack
