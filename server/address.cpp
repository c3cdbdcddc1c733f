#include "server/address.h"

#include <fmt/core.h>
#include <netdb.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdint>
#include <memory>
#include <optional>
#include <system_error>

#include "pixeltrack/error.h"
#include "proto/host_and_port.h"

namespace pixeltrack {
namespace {

using AddressList = std::unique_ptr<addrinfo, void (*)(addrinfo*)>;

/// On failure the list is empty, and `code` is for `gai_strerror`.
AddressList resolve(const Address& address, int& code) {
  const std::string host = without_brackets(address.host);
  addrinfo hints = {};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  code = getaddrinfo(host.c_str(), std::to_string(address.port).c_str(), &hints, &found);
  return {found, &freeaddrinfo};
}

const addrinfo& prefer_ipv4(const addrinfo& first) {
  for (const addrinfo* entry = &first; entry != nullptr; entry = entry->ai_next) {
    if (entry->ai_family == AF_INET) return *entry;
  }
  return first;  // NOLINT(bugprone-return-const-ref-from-parameter): the caller owns the list
}

Error cannot_listen(std::string_view purpose, std::string_view address, std::string_view cause) {
  return Error{fmt::format("cannot listen for {} on `{}`: {}.", purpose, address, cause)};
}

/// Whether `path` is a socket on which nothing listens any more. Any other file must be left alone.
bool is_left_behind(const std::string& path) {
  struct stat status = {};
  if (lstat(path.c_str(), &status) != 0 || !S_ISSOCK(status.st_mode)) return false;
  const Socket probe = connect_to(path);
  return probe.descriptor() < 0 && errno == ECONNREFUSED;
}

Socket listen_on_path(const Address& address, std::string_view purpose) {
  if (is_left_behind(address.path)) unlink(address.path.c_str());
  Socket listener(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  const sockaddr_un name = socket_address(address.path);
  if (listener.descriptor() < 0 ||
      bind(listener.descriptor(), reinterpret_cast<const sockaddr*>(&name), sizeof(name)) != 0 ||
      listen(listener.descriptor(), SOMAXCONN) != 0) {
    throw cannot_listen(purpose, address.text(), std::generic_category().message(errno));
  }
  return listener;
}

}  // namespace

bool Address::is_loopback() const {
  return host.starts_with("127.") || host.starts_with("[::ffff:127.") || host == "[::1]";
}

Address numeric_address(const sockaddr* address, socklen_t size) {
  std::array<char, NI_MAXHOST> host = {};
  std::array<char, NI_MAXSERV> port = {'0'};
  getnameinfo(address, size, host.data(), host.size(), port.data(), port.size(), NI_NUMERICHOST | NI_NUMERICSERV);
  return {address->sa_family == AF_INET6 ? fmt::format("[{}]", host.data()) : host.data(), std::stoi(port.data())};
}

Address resolve_address(const std::string& host_and_port, std::string_view purpose) {
  const std::optional<HostAndPort> given = split_host_and_port(host_and_port);
  if (!given) throw cannot_listen(purpose, host_and_port, "it must be HOST:PORT, with a port from 0 to 65535");
  int code = 0;
  const AddressList found = resolve({given->host, given->port}, code);
  if (!found) throw cannot_listen(purpose, host_and_port, gai_strerror(code));
  const addrinfo& entry = prefer_ipv4(*found);
  return numeric_address(entry.ai_addr, entry.ai_addrlen);
}

Address resolve_grpc_address(const std::string& address) {
  if (const std::optional<std::string> path = unix_path(address)) return {.host = "", .path = *path};
  return resolve_address(address, "gRPC");
}

Socket listen_on(Address& address, std::string_view purpose) {
  if (address.is_unix()) return listen_on_path(address, purpose);
  int code = 0;
  const AddressList found = resolve(address, code);
  if (!found) throw cannot_listen(purpose, address.text(), gai_strerror(code));
  const auto check = [&](int outcome) {
    if (outcome < 0) throw cannot_listen(purpose, address.text(), std::generic_category().message(errno));
  };
  Socket listener(socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  check(listener.descriptor());
  // Without this, the connections that an earlier server has just closed would keep the port in use.
  listener.set(SOL_SOCKET, SO_REUSEADDR, 1);
  // NOLINTNEXTLINE(clang-analyzer-unix.StdCLibraryFunctions): it does not look into `check`
  check(bind(listener.descriptor(), found->ai_addr, found->ai_addrlen));
  check(listen(listener.descriptor(), SOMAXCONN));
  check(getsockname(listener.descriptor(), found->ai_addr, &found->ai_addrlen));
  address = numeric_address(found->ai_addr, found->ai_addrlen);
  return listener;
}

Socket connect_to_listener(const Address& address) {
  const auto connected = [](const sockaddr* target, socklen_t size) {
    Socket link(socket(target->sa_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
    return link.descriptor() >= 0 && connect(link.descriptor(), target, size) == 0 ? std::move(link) : Socket(-1);
  };
  if (address.is_unix()) {
    const sockaddr_un target = socket_address(address.path);
    return connected(reinterpret_cast<const sockaddr*>(&target), sizeof(target));
  }
  int code = 0;
  const AddressList found = resolve(address, code);
  Socket link = found ? connected(found->ai_addr, found->ai_addrlen) : Socket(-1);
  // Many containers have no IPv6 loopback, but a socket on all IPv6 addresses takes IPv4 too.
  if (link.descriptor() < 0 && address.host == "[::]") return connect_to_listener({"127.0.0.1", address.port});
  return link;
}

}  // namespace pixeltrack
