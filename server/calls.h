// The unary calls and streams in progress: their limits, their back-pressure and their end.
// Requests arrive as bytes, because gRPC would end a stream at the first message that does not parse.
#pragma once

#include <grpcpp/support/byte_buffer.h>
#include <grpcpp/support/server_callback.h>

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <unordered_set>

#include "server/dispatcher.h"
#include "server/metrics.h"

namespace pixeltrack {

using StreamReactor = grpc::ServerBidiReactor<grpc::ByteBuffer, grpc::ByteBuffer>;

/// A call keeps its place until its last event has been worked on, even if its client has gone. So these limits bound
/// the scheduler's queue.
struct CallLimits {
  int unary_calls = 0;
  int streams = 0;
  int events_per_stream = 0;
};

/// Must outlive the gRPC server. The reactors that it returns delete themselves.
class Calls {
 public:
  Calls(Dispatcher& dispatcher, Metrics& metrics, const CallLimits& limits)
      : dispatcher_(dispatcher), metrics_(metrics), limits_(limits) {}

  grpc::ServerUnaryReactor* start_unary(const grpc::ByteBuffer& request, grpc::ByteBuffer& reply);
  StreamReactor* start_stream();

  /// Refuses further events. Each stream ends with UNAVAILABLE once those that it has accepted are answered.
  /// Returns when no call is left, or else after `limit`.
  void drain(std::chrono::milliseconds limit);

 private:
  class Unary;
  class Stream;

  /// Whether a call may join `present` others of its kind. Needs the mutex.
  grpc::Status admission(std::size_t present, std::size_t limit, const char* setting);

  Dispatcher& dispatcher_;
  Metrics& metrics_;
  CallLimits limits_;

  std::mutex mutex_;  ///< taken before a stream's own
  std::condition_variable call_ended_;
  bool draining_ = false;
  std::size_t unary_calls_ = 0;
  std::unordered_set<Stream*> streams_;
};

}  // namespace pixeltrack
