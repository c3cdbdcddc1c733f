// Network addresses and listening sockets, for the gRPC port and the two HTTP ports.
#pragma once

#include <sys/socket.h>

#include <string>
#include <string_view>

#include "proto/local_socket.h"

namespace pixeltrack {

/// A host and port, or the path of a Unix socket.
struct Address {
  std::string host;  ///< numeric; in brackets if it is IPv6
  int port = 0;      ///< 0 lets the system choose
  std::string path = {};

  bool is_unix() const { return !path.empty(); }
  std::string text() const { return is_unix() ? std::string(kUnixScheme) + path : host + ":" + std::to_string(port); }
  bool is_loopback() const;
};

Address numeric_address(const sockaddr* address, socklen_t size);

/// Turns HOST:PORT into one address, IPv4 if the host has such an address, or throws `Error`. `purpose`, such as
/// "metrics", names the listener in that error.
Address resolve_address(const std::string& host_and_port, std::string_view purpose);

/// Like `resolve_address`, but it also takes unix:PATH.
Address resolve_grpc_address(const std::string& address);

/// Returns a non-blocking socket that listens on `address`, or throws `Error`. If the address's port is 0, it is
/// replaced by the port that the system chose. A Unix socket that a dead server has left behind is replaced.
Socket listen_on(Address& address, std::string_view purpose);

/// Returns a blocking connection to one of this process's own listeners. On failure it has no descriptor, and `errno`
/// says why.
Socket connect_to_listener(const Address& address);

}  // namespace pixeltrack
