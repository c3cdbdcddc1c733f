#include "server/grpc/grpc_library.h"

#include <grpc/support/log.h>

#include <cstdlib>
#include <string>

#include "server/log.h"

namespace pixeltrack {

void prepare_grpc_library() {
  gpr_set_log_function([](gpr_log_func_args* entry) { log(Level::kWarning, std::string("gRPC: ") + entry->message); });
  // With this experiment on, gRPC 1.51 ignores the limit on its read buffers, and sets aside twice the largest burst of
  // each connection. A value that the user has set is kept.
  setenv("GRPC_EXPERIMENTS", "-tcp_read_chunks", 0);
}

}  // namespace pixeltrack
