// What both ends do before they use gRPC.
#pragma once

#include <absl/synchronization/mutex.h>

namespace pixeltrack {

/// Debian builds Abseil with its debugging aids on, so each of gRPC's locks would update a global graph of lock orders.
inline void turn_off_lock_tracking() {
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
}

}  // namespace pixeltrack
