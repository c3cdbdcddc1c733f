// What both ends share in their use of gRPC.
#pragma once

#include <absl/synchronization/mutex.h>

namespace pixeltrack {

/// The message of a drain's UNAVAILABLE, by which a client tells that from a crash.
inline constexpr const char* kStoppingMessage = "the server is stopping";

/// Debian builds Abseil with its debugging aids on, so each of gRPC's locks would update a global graph of lock orders.
inline void turn_off_lock_tracking() {
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
}

}  // namespace pixeltrack
