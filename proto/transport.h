// What both ends share in their use of gRPC.
#pragma once

#include <absl/synchronization/mutex.h>
#include <unistd.h>

#include <algorithm>

namespace pixeltrack {

/// The message of a drain's UNAVAILABLE, by which a client tells that from a crash.
inline constexpr const char* kStoppingMessage = "the server is stopping";

/// A stream that ends because the server is stopping or full repeats its status message in this trailer. HAProxy 2.6
/// resets a stream that its server has ended, and a newer gRPC then replaces the status but keeps the other trailers.
inline constexpr const char* kTurnedAwayTrailer = "pixeltrack-turned-away";

inline constexpr const char* kStreamMethod = "/pixeltrack.v1.Reconstruction/ReconstructStream";
inline constexpr const char* kBatchesMethod = "/pixeltrack.v1.Reconstruction/ReconstructBatches";

/// Debian builds Abseil with its debugging aids on, so each of gRPC's locks would update a global graph of lock orders.
inline void turn_off_lock_tracking() {
  absl::SetMutexDeadlockDetectionMode(absl::OnDeadlockCycle::kIgnore);
}

/// An estimate from above of the threads that a server or a client starts with. Two of gRPC's pools grow with the
/// machine's cores, up to 32 and 16 threads.
inline int threads_of_grpc() {
  constexpr int kOthers = 12;
  const auto cores = static_cast<int>(std::min(sysconf(_SC_NPROCESSORS_CONF), 32L));
  return kOthers + cores + cores / 2;
}

}  // namespace pixeltrack
