// Ending with a message and status 1 when a cap on memory (`ulimit -v` or `ulimit -d`) is reached.
//
// Our own code throws `std::bad_alloc` at the cap. But gRPC aborts, and oneTBB throws on threads of its own, which ends
// in an abort too; a handler turns both into the message. gRPC and the HTTP library also wait for ever for a thread
// that they could not start, so call `exit_if_memory_is_used_up` before starting them.
#pragma once

#include <exception>
#include <string>

namespace pixeltrack {

/// From now on, an abort while the cap is used up prints `program` and the cause, and gives status 1. Call it once,
/// before any thread starts. Without a cap it does nothing.
void watch_memory_cap(const std::string& program);

/// Prints that message and exits with status 1, unless the cap leaves room for the stacks of `threads` more threads. It
/// runs no destructor.
void exit_if_memory_is_used_up(int threads = 1);

/// Returns the error's text for people. A lack of memory or of threads has no useful text, so this words it, and names
/// the cap.
std::string explain_error(const std::exception& error);

}  // namespace pixeltrack
