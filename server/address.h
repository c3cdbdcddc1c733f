// Where the server listens.
#pragma once

#include <string>
#include <string_view>

namespace pixeltrack {

struct Address {
  std::string host;  ///< numeric; in brackets if it is IPv6
  int port = 0;      ///< 0 lets the system choose

  std::string text() const { return host + ":" + std::to_string(port); }
};

/// Turns HOST:PORT into one address on which a socket can listen now, or throws `Error` with the cause. `purpose`
/// names the listener in that error.
///
/// The libraries cannot be left to do this: neither reports why it failed, and for a name with several addresses gRPC
/// is content with any one of them, even if another server has the rest.
Address free_address(const std::string& host_and_port, std::string_view purpose);

/// Connects to one of this process's own listeners and hangs up. False if nothing listens there.
bool knock(const Address& address);

}  // namespace pixeltrack
