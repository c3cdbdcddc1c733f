// Ending with a message and status 1 when a cap on memory (`ulimit -v` or `ulimit -d`) is reached.
//
// Our own code throws then. But gRPC aborts, and oneTBB throws on threads of its own; both are caught at the abort.
// gRPC and the HTTP library also wait without end for a thread that they could not start, so callers check for room
// first.
#pragma once

#include <exception>
#include <string>

namespace pixeltrack {

/// From now on, an abort while the cap is used up prints `program` and the cause, and gives status 1. Call it once,
/// before any thread starts. Without a cap it does nothing.
void watch_memory_cap(const std::string& program);

/// Ends the process in that way unless the cap leaves room for `threads` more threads. It runs no destructor.
void exit_if_memory_is_used_up(int threads = 1);

/// The error's own text, or words and the cap if it is a bare lack of memory or of threads.
std::string explain_error(const std::exception& error);

}  // namespace pixeltrack
