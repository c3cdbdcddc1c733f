// From the list of servers that the user gives to the addresses that it stands for.
#pragma once

#include <functional>
#include <string>
#include <vector>

namespace pixeltrack::client {

struct Target {
  std::string address;  ///< numeric, with the port; or unix:PATH
  std::string host;     ///< as the user wrote it, which is what its certificate must name

  bool operator==(const Target&) const = default;
};

struct Problem {
  std::string server;
  std::string cause;

  std::string text() const { return server + ": " + cause; }
  bool operator==(const Problem&) const = default;
};

/// Joins the problems into one sentence for the user.
std::string no_answer(const std::vector<Problem>& problems);

/// Gives the numeric addresses of a host, or throws `Error` with the cause. IPv6 addresses are in brackets.
using Resolver = std::function<std::vector<std::string>(const std::string& host)>;

/// Asks the system. Where there are IPv4 addresses it gives only those, since the others lead to the same servers.
std::vector<std::string> resolve_host(const std::string& host);

class ServerList {
 public:
  struct Resolved {
    std::vector<Target> targets;    ///< each address once
    std::vector<Problem> problems;  ///< one for each name that failed
  };

  /// Throws `Error` unless `servers` is HOST:PORT or unix:PATH, or several with commas between them.
  ServerList(const std::string& servers, Resolver resolver);

  /// May take seconds. A name that fails keeps the addresses that it had.
  Resolved resolve();

 private:
  struct Entry {
    std::string host;
    int port = 0;
    std::vector<std::string> addresses = {};
    std::string path = {};  ///< of a Unix socket, in place of the other members
  };
  static Entry parse(std::string_view text);

  Resolver resolver_;
  std::vector<Entry> entries_;
};

}  // namespace pixeltrack::client
