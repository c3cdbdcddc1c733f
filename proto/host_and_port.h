// Parses the addresses that the server listens on and the client connects to.
#pragma once

#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace pixeltrack {

struct HostAndPort {
  std::string host;  ///< with its brackets, if it is IPv6
  std::uint16_t port = 0;
};

/// Strips the brackets from an IPv6 address, since `getaddrinfo` takes none.
inline std::string without_brackets(std::string_view host) {
  return std::string(host.starts_with('[') && host.ends_with(']') ? host.substr(1, host.size() - 2) : host);
}

/// Returns nothing unless `text` is HOST:PORT or [IPV6]:PORT.
inline std::optional<HostAndPort> split_host_and_port(std::string_view text) {
  const std::size_t colon = text.rfind(':');
  if (colon == std::string_view::npos) return std::nullopt;
  HostAndPort parts = {std::string(text.substr(0, colon))};
  const char* const last = text.data() + text.size();
  const auto [end, error] = std::from_chars(text.data() + colon + 1, last, parts.port);
  const bool plain = !parts.host.empty() && parts.host.find_first_of(":/[] \t") == std::string::npos;
  if (error != std::errc() || end != last || !(plain || without_brackets(parts.host) != parts.host))
    return std::nullopt;
  return parts;
}

}  // namespace pixeltrack
