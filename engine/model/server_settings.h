// The settings that only the server reads.
#pragma once

#include <cstdint>
#include <string>

namespace pixeltrack {

inline constexpr int kMaxThreads = 1024;

struct ServerSettings {
  std::int32_t threads = 0;  ///< 0 for one per core
  std::string listen = "127.0.0.1:50051";
  std::string metrics = "127.0.0.1:9464";
  std::int32_t max_request_bytes = 16 << 20;  ///< a larger request gets the status `too_busy`
  std::int32_t max_events_per_stream = 0;     ///< awaiting their replies; 0 for enough to keep the back ends busy
  std::int32_t max_streams = 1024;
  std::int32_t max_unary_calls = 256;
  float drain_seconds = 10;  ///< how long clients have to take their replies when the server stops
};

}  // namespace pixeltrack
