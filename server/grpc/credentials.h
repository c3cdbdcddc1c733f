// Applies the rules of access to gRPC's connections and calls, and lets a reload replace their certificates and tokens.
#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <string_view>
#include <vector>

#include "server/access.h"

namespace grpc {
class ServerCredentials;
}

namespace pixeltrack {

/// It must outlive the gRPC server. Any thread may call any method.
class Credentials {
 public:
  /// `on_refusal` is called for each call whose token is missing or wrong.
  Credentials(Access access, std::function<void()> on_refusal);

  /// For one port. They check a call's token before its request is read. Probes of health need no token.
  std::shared_ptr<grpc::ServerCredentials> for_grpc();

  /// Later connections meet these certificates, and later calls these tokens. `Access::expect_same_kind` must hold.
  void replace(Access access);

 private:
  struct Callbacks;

  bool accepts(std::string_view token) const;

  std::function<void()> on_refusal_;
  mutable std::mutex mutex_;
  Access access_;
  bool grpc_has_certificates_ = false;  ///< those of `access_`
};

}  // namespace pixeltrack
