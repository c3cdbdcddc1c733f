// Proves that the gRPC port answers, with one real call, before the server says that it is ready. The server hands its
// connections to gRPC through an experimental interface, and a gRPC that took them and never read would otherwise look
// healthy.
//
// The call is spelt out in HTTP/2, since gRPC's client has no stable way to skip the check of a certificate, and the
// server knows neither its own authority nor the name that it is certified for.
#pragma once

#include <chrono>

#include "server/address.h"

namespace pixeltrack {

class SelfCheck {
 public:
  /// Connects, or throws `Error`. Do so as soon as the port listens, so that no client can have taken the last
  /// connection that the server allows.
  explicit SelfCheck(const Address& address);

  /// Calls KServe's `ServerLive`, which needs no token and counts as no event. Throws `Error` unless the answer comes
  /// within `patience`. The server has no client's certificate, so under mutual TLS it is enough that gRPC asks for
  /// one.
  void call(bool tls, std::chrono::seconds patience) const;

 private:
  Address address_;
  Socket socket_;
};

}  // namespace pixeltrack
