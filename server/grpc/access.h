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
  /// Reads and checks the files that `settings` name. Throws `Error` if a file is unusable, or if `address` would be
  /// open in plain text beyond loopback without `insecure`, or is a Unix socket with TLS or a token. The error's text
  /// holds no secret.
  Access(const ServerSettings& settings, const Address& address);

  /// The credentials check a call's token before its request is read, and call `on_refusal` if it is missing or wrong.
  /// Probes of health need no token.
  std::shared_ptr<grpc::ServerCredentials> credentials(std::function<void()> on_refusal) const;

  /// Such as "mutual TLS with a token".
  std::string describe() const;

 private:
  // The contents of the files. Each is empty unless its setting is given.
  std::string certificate_;
  std::string key_;
  std::string client_authorities_;
  std::string token_;
};

}  // namespace pixeltrack
