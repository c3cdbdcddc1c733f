#include "client/targets.h"

#include <fmt/core.h>
#include <netdb.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <utility>

#include "pixeltrack/error.h"
#include "proto/host_and_port.h"
#include "proto/local_socket.h"

namespace pixeltrack::client {

std::string no_answer(const std::vector<Problem>& problems) {
  std::string text = "no pixeltrack-server answers at ";
  for (const Problem& problem : problems) text += (&problem == problems.data() ? "" : "; nor at ") + problem.text();
  return text + ".";
}

std::vector<std::string> resolve_host(const std::string& host) {
  const std::string bare = without_brackets(host);
  addrinfo hints = {};
  hints.ai_socktype = SOCK_STREAM;
  addrinfo* first = nullptr;
  if (const int code = getaddrinfo(bare.c_str(), nullptr, &hints, &first); code != 0) throw Error(gai_strerror(code));
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(first, &freeaddrinfo);

  std::vector<std::string> ipv4;
  std::vector<std::string> ipv6;
  for (const addrinfo* entry = first; entry != nullptr; entry = entry->ai_next) {
    std::array<char, NI_MAXHOST> text = {};
    const int code =
        getnameinfo(entry->ai_addr, entry->ai_addrlen, text.data(), text.size(), nullptr, 0, NI_NUMERICHOST);
    if (code != 0) throw Error(gai_strerror(code));
    if (entry->ai_family == AF_INET) {
      ipv4.emplace_back(text.data());
    } else {
      ipv6.push_back(fmt::format("[{}]", text.data()));
    }
  }
  return ipv4.empty() ? ipv6 : ipv4;
}

ServerList::Entry ServerList::parse(std::string_view text) {
  if (const std::optional<std::string> path = unix_path(text)) return {.host = "localhost", .path = *path};
  const std::optional<HostAndPort> parts = split_host_and_port(text);
  if (!parts || parts->port == 0) {
    throw Error(fmt::format(
        "`{}` names no server: it must be HOST:PORT or [IPV6]:PORT, with a port from 1 to 65535, or unix:PATH.", text));
  }
  return {.host = parts->host, .port = parts->port};
}

ServerList::ServerList(const std::string& servers, Resolver resolver) : resolver_(std::move(resolver)) {
  for (std::size_t start = 0; start <= servers.size();) {
    const std::size_t end = std::min(servers.find(',', start), servers.size());
    entries_.push_back(parse(std::string_view(servers).substr(start, end - start)));
    start = end + 1;
  }
}

ServerList::Resolved ServerList::resolve() {
  Resolved resolved;
  const auto add = [&](std::string address, const std::string& host) {
    if (std::ranges::count(resolved.targets, address, &Target::address) > 0) return;
    resolved.targets.push_back({std::move(address), host});
  };
  for (Entry& entry : entries_) {
    if (!entry.path.empty()) {
      add(std::string(kUnixScheme) + entry.path, entry.host);
      continue;
    }
    try {
      entry.addresses = resolver_(entry.host);
    } catch (const Error& error) {
      resolved.problems.push_back(
          {fmt::format("{}:{}", entry.host, entry.port), fmt::format("cannot resolve the name: {}", error.what())});
    }
    for (const std::string& numeric : entry.addresses) add(fmt::format("{}:{}", numeric, entry.port), entry.host);
  }
  return resolved;
}

}  // namespace pixeltrack::client
