// Everything that users can set, with its default. config/default.toml explains each value.
#pragma once

#include <cstdint>
#include <string>

#include "engine/model/reconstruction_settings.h"
#include "engine/model/server_settings.h"

namespace pixeltrack {

inline constexpr int kMaxStreams = 64;
inline constexpr int kMaxBatchSize = 1024;
inline constexpr int kMaxTeamSize = 256;

struct RuntimeSettings {
  std::string backend = "auto";          ///< names, separated by commas
  std::string instruction_set = "auto";  ///< of the cpu back end

  // For the back ends that work in batches.
  std::string devices = "all";  ///< or numbers, separated by commas
  std::int32_t streams = 0;     ///< per device; 0 for the back end's choice
  std::int32_t batch_size = 0;  ///< likewise
  float batch_wait_ms = 0.5F;   ///< how long an event may wait for its batch to fill
  std::int32_t team_size = 128;
  std::string allocator = "caching";
  std::int64_t cache_bytes = std::int64_t{4} << 30;  ///< the most unused memory of each kind to keep, per device
};

/// For testing pixeltrack itself, on the `checked` back end. Internal: any release may change these.
struct CheckSettings {
  bool threads = false;  ///< teams of real threads, for TSan, in place of a shuffled order
  std::int64_t seed = 1;
  std::int64_t device_bytes = std::int64_t{16} << 30;
  std::int64_t fault_at_launch = 0;  ///< 0 for never
  float capacity_scale = 1;          ///< of the room that an event gets at first, on any back end that batches
};

struct Settings {
  ReconstructionSettings reconstruction;
  Limits limits;
  RuntimeSettings runtime;
  ServerSettings server;
  CheckSettings checks;
};

}  // namespace pixeltrack
