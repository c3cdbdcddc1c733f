// Connections to a server, with the certificates and the token that it asks for.
#pragma once

#include <memory>
#include <string>

#include "client/targets.h"
#include "pixeltrack/client.h"

namespace grpc {
class Channel;
class ClientContext;
}  // namespace grpc

namespace pixeltrack::client {

class Access {
 public:
  /// Reads the files. Throws `Error` if one is unusable, and never quotes it.
  explicit Access(const Client::Options& options);

  /// The channel shares its connection with no other.
  std::shared_ptr<grpc::Channel> connect(const Target& target) const;
  void add_token(grpc::ClientContext& call) const;

 private:
  bool tls_;
  std::string authorities_;
  std::string certificate_;
  std::string key_;
  std::string server_name_;
  std::string token_;
};

}  // namespace pixeltrack::client
