// Unix sockets, and how a client gets shared memory through one.
//
// Besides its gRPC connection, the client makes a second connection to the server's socket, and sends
// `kMemoryGreeting`. The server answers with a `MemoryOffer` and the memory's file descriptor, or hangs up if it has
// none to give. The client then names the offer's key in its batches. It keeps the connection open for as long as it
// uses the memory.
#pragma once

#include <sys/socket.h>
#include <sys/un.h>

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

namespace pixeltrack {

inline constexpr std::string_view kUnixScheme = "unix:";
/// The digit is the version of this exchange. A gRPC connection starts with "PRI * HT" instead.
inline constexpr std::string_view kMemoryGreeting = "pxtshm1\n";

/// Owns a file descriptor, and closes it. A negative descriptor stands for none.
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

/// The PATH of `unix:PATH`, or nothing for any other address. Throws `Error` if the path cannot be a socket's.
std::optional<std::string> unix_path(std::string_view address);
/// `path` must have come from `unix_path`.
sockaddr_un socket_address(const std::string& path);
/// Returns a non-blocking connection, without waiting. On failure it has no descriptor, and `errno` says why.
Socket connect_to(const std::string& path);

/// Maps all of a file of shared memory, for reading and writing.
class Mapping {
 public:
  /// Throws `Error` if that fails, or if the file is not sealed against shrinking, which would make an access crash.
  explicit Mapping(int file);
  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;
  ~Mapping();

  std::span<std::byte> bytes() const { return bytes_; }

 private:
  std::span<std::byte> bytes_;
};

struct MemoryOffer {
  std::uint64_t key = 0;
  Socket file = Socket(-1);  ///< without a descriptor if the server has refused
};

/// Returns false if the client has gone.
bool send_offer(const Socket& connection, const MemoryOffer& offer);
/// Returns nothing if the server has not answered yet. It does not wait.
std::optional<MemoryOffer> receive_offer(const Socket& connection);

}  // namespace pixeltrack
