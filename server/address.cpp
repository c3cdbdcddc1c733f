#include "server/address.h"

#include <fmt/core.h>
#include <netdb.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <charconv>
#include <cstdint>
#include <memory>
#include <optional>
#include <system_error>

#include "pixeltrack/error.h"

namespace pixeltrack {
namespace {

std::optional<Address> split(std::string_view text) {
  const std::size_t colon = text.rfind(':');
  if (colon == std::string_view::npos) return std::nullopt;
  const std::string_view host = text.substr(0, colon);
  std::uint16_t port = 0;
  const char* last = text.data() + text.size();
  const auto [end, error] = std::from_chars(text.data() + colon + 1, last, port);
  if (host.empty() || error != std::errc() || end != last) return std::nullopt;
  return Address{std::string(host), port};
}

using AddressList = std::unique_ptr<addrinfo, void (*)(addrinfo*)>;

/// On failure the list is empty, and `code` is for `gai_strerror`.
AddressList resolve(const Address& address, int& code) {
  std::string host = address.host;
  if (host.starts_with('[') && host.ends_with(']')) host = host.substr(1, host.size() - 2);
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
  return first;
}

std::error_code try_to_bind(const addrinfo& entry) {
  const int probe = socket(entry.ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
  if (probe < 0) return {errno, std::generic_category()};
  // As both libraries do, so that the closed connections of an earlier server do not count.
  const int on = 1;
  setsockopt(probe, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
  const int error = bind(probe, entry.ai_addr, entry.ai_addrlen) == 0 ? 0 : errno;
  close(probe);
  return {error, std::generic_category()};
}

}  // namespace

Address free_address(const std::string& host_and_port, std::string_view purpose) {
  const auto failure = [&](std::string_view cause) {
    return Error(fmt::format("cannot listen for {} on `{}`: {}.", purpose, host_and_port, cause));
  };
  const std::optional<Address> given = split(host_and_port);
  if (!given) throw failure("it must be HOST:PORT, with a port from 0 to 65535");

  int code = 0;
  const AddressList found = resolve(*given, code);
  if (!found) throw failure(gai_strerror(code));
  const addrinfo& entry = prefer_ipv4(*found);
  if (const std::error_code error = try_to_bind(entry)) throw failure(error.message());

  std::array<char, NI_MAXHOST> host = {};
  code = getnameinfo(entry.ai_addr, entry.ai_addrlen, host.data(), host.size(), nullptr, 0, NI_NUMERICHOST);
  if (code != 0) throw failure(gai_strerror(code));
  return {entry.ai_family == AF_INET6 ? fmt::format("[{}]", host.data()) : host.data(), given->port};
}

bool knock(const Address& address) {
  int code = 0;
  const AddressList found = resolve(address, code);
  const int link = found ? socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0) : -1;
  if (link < 0) return false;
  const bool answered = connect(link, found->ai_addr, found->ai_addrlen) == 0;
  close(link);
  return answered;
}

}  // namespace pixeltrack
