#include "server/grpc/grpc_library.h"

#include <grpc/support/log.h>
#include <grpcpp/version_info.h>

#include <cstdlib>
#include <string>

#include "server/log.h"

// gRPC logs through Abseil from 1.65 on.
#if GRPC_CPP_VERSION_MINOR >= 65
#include <absl/log/globals.h>
#include <absl/log/initialize.h>
#include <absl/log/log_sink.h>
#include <absl/log/log_sink_registry.h>
#endif

namespace pixeltrack {

#if GRPC_CPP_VERSION_MINOR >= 65

void prepare_grpc_library() {
  class Sink final : public absl::LogSink {
    void Send(const absl::LogEntry& entry) override {
      log(entry.log_severity() == absl::LogSeverity::kFatal ? Level::kError : Level::kWarning,
          "gRPC: " + std::string(entry.text_message()));
    }
  };
  absl::InitializeLog();
  absl::SetStderrThreshold(absl::LogSeverityAtLeast::kInfinity);
  // It is never freed, since gRPC's threads may log until the process has ended.
  static Sink* const sink = new Sink;
  absl::AddLogSink(sink);
}

#else

void prepare_grpc_library() {
  gpr_set_log_function([](gpr_log_func_args* entry) { log(Level::kWarning, std::string("gRPC: ") + entry->message); });
  // With this experiment on, gRPC 1.51 ignores the limit on its read buffers, and sets aside twice the largest burst of
  // each connection. A value that the user has set is kept.
  setenv("GRPC_EXPERIMENTS", "-tcp_read_chunks", 0);
}

#endif

}  // namespace pixeltrack
