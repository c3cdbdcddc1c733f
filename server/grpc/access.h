// Who may use the gRPC port: TLS, clients' certificates and the bearer token.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "engine/model/server_settings.h"
#include "server/address.h"

namespace grpc {
class ServerCredentials;
}

namespace pixeltrack {

class Access {
 public:
  /// Reads and checks the files that `settings` name. Throws `Error`, whose text holds no secret, if one is unusable
  /// or if `address` would be open in plain text beyond loopback without `insecure`.
  Access(const ServerSettings& settings, const Address& address);

  /// They check the token of every call but the probes of health, before its request is read.
  std::shared_ptr<grpc::ServerCredentials> credentials(std::function<void()> on_refusal) const;

  /// Such as "mutual TLS with a token".
  std::string describe() const;

 private:
  // Each is empty unless it is in use.
  std::string certificate_;
  std::string key_;
  std::string client_authorities_;
  std::string token_;
};

}  // namespace pixeltrack
