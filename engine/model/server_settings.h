// The settings that only the server reads.
#pragma once

#include <cstdint>
#include <string>

namespace pixeltrack {

inline constexpr int kMaxThreads = 1024;
inline constexpr int kMaxNumaNode = 1023;

enum class LogFormat : std::uint8_t { kText, kJson };

/// Which of the optional tensors KServe's models list, and which models the server lists.
struct KserveSettings {
  bool list_event_id = true;
  bool list_beam_spot = true;
  bool list_hits = false;
  bool list_pixels = false;
  bool list_rejected_tracks = false;
  bool list_sonic_models = false;
};

/// config/default.toml explains each.
struct ServerSettings {      // NOLINT(clang-analyzer-optin.performance.Padding): grouped by subject
  std::int32_t threads = 0;  ///< 0 for one per core
  std::string cpus = {};
  std::int32_t numa_node = -1;
  std::string listen = "127.0.0.1:50051";
  std::string metrics = "127.0.0.1:9464";
  std::string health = "127.0.0.1:9465";
  LogFormat log_format = LogFormat::kText;
  std::string save_failed = {};
  std::int64_t max_saved_bytes = 1 << 30;

  bool insecure = false;
  // Paths, never the secrets themselves: GetInfo shows every setting.
  std::string tls_cert = {};
  std::string tls_key = {};
  std::string tls_client_ca = {};
  std::string token_file = {};

  std::int32_t max_request_bytes = 16 << 20;
  std::int32_t max_reply_bytes = 256 << 20;
  std::int32_t max_events_per_stream = 0;  ///< 0 for enough to keep the back ends busy
  std::int32_t max_queued_events = 4096;
  std::int64_t max_queued_bytes = 1 << 30;
  std::int64_t max_shared_bytes = std::int64_t{2} << 30;
  std::int32_t max_streams = 1024;
  std::int32_t max_unary_calls = 256;
  std::int32_t max_connections = 4096;
  bool adaptive_windows = false;

  float slow_event_seconds = 1;
  float stall_seconds = 60;
  float keepalive_seconds = 20;
  float max_connection_seconds = 0;  ///< 0 for no limit
  float linger_seconds = 0;
  float drain_seconds = 10;

  KserveSettings kserve = {};
};

}  // namespace pixeltrack
