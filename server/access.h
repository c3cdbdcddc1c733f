// Who may use the gRPC port: TLS, clients' certificates and bearer tokens, as their files stand at one moment.
#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "engine/model/server_settings.h"
#include "server/address.h"

namespace pixeltrack {

struct Access {
  /// Reads and checks the files that `settings` name. Throws `Error` if a file is unusable, if a certificate of the
  /// server's is not valid now, or if `address` would be open in plain text beyond loopback without `insecure`, or is a
  /// Unix socket with TLS or a token. The error's text holds no secret.
  Access(const ServerSettings& settings, const Address& address);

  bool has_tls() const { return !key.empty(); }
  bool is_mutual() const { return !client_authorities.empty(); }
  /// Throws `Error` if `next` turns TLS, mutual TLS or the token on or off, which a running server cannot do.
  void expect_same_kind(const Access& next) const;
  /// Such as "mutual TLS with a token".
  std::string describe() const;

  // The contents of the files. Each is empty unless its setting is given.
  std::string certificate;
  std::string key;
  std::string client_authorities;
  std::vector<std::string> tokens;
  /// When the first certificate of the server's chain expires. It is in seconds, since nanoseconds end in 2262.
  std::optional<std::chrono::sys_seconds> expiry;
};

}  // namespace pixeltrack
