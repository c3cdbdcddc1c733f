// Network addresses and listening sockets, for the gRPC port and the two HTTP ports.
#pragma once

#include <sys/socket.h>

#include <string>
#include <string_view>
#include <utility>

namespace pixeltrack {

struct Address {
  std::string host;  ///< numeric; in brackets if it is IPv6
  int port = 0;      ///< 0 lets the system choose

  std::string text() const { return host + ":" + std::to_string(port); }
  bool is_loopback() const;
};

/// Owns a file descriptor, and closes it. A negative descriptor stands for no socket.
class Socket {
 public:
  explicit Socket(int descriptor) : descriptor_(descriptor) {}
  Socket(Socket&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}
  ~Socket();

  int descriptor() const { return descriptor_; }
  void set(int level, int option, int value) const { setsockopt(descriptor_, level, option, &value, sizeof(value)); }

 private:
  int descriptor_;
};

Address numeric_address(const sockaddr* address, socklen_t size);

/// Turns HOST:PORT into one address, IPv4 if the host has such an address, or throws `Error`. `purpose`, such as
/// "metrics", names the listener in that error.
Address resolve_address(const std::string& host_and_port, std::string_view purpose);

/// Returns a non-blocking socket that listens on `address`, or throws `Error`. If the address's port is 0, it is
/// replaced by the port that the system chose.
Socket listen_on(Address& address, std::string_view purpose);

/// Connects to one of this process's own listeners and hangs up, which wakes the thread that waits there. Returns false
/// if nothing listens.
bool knock(const Address& address);

}  // namespace pixeltrack
