// Settings of the gRPC library that hold for the whole process.
#pragma once

namespace pixeltrack {

/// Sends gRPC's own messages to our log as warnings, and makes it respect the limit on its read buffers. Call it after
/// `start_log`, and before any thread starts or gRPC is first used.
void prepare_grpc_library();

}  // namespace pixeltrack
