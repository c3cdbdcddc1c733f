// Data sets, servers and ports for the tests of the service. Everything listens on loopback.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "pixeltrack/raw_file.h"
#include "pixeltrack/result.h"
#include "tests/support/process.h"

namespace pixeltrack::test {

using Words = std::vector<std::string>;

/// Throws unless `condition` comes true within a minute. That only guards against a hang.
void wait_until(const std::string& what, const std::function<bool()>& condition);

/// A simulated data set.
class Sample {
 public:
  explicit Sample(int events = 3, int pileup = 2);

  const std::filesystem::path& path() const { return folder_.path(); }
  const std::vector<RawEvent>& events() const { return events_; }
  /// What the engine gives without a server.
  Result reconstruct(const Event& event) const;

 private:
  TemporaryFolder folder_;
  std::vector<RawEvent> events_;
};

/// A plain connection to a port on loopback.
class TcpLink {
 public:
  explicit TcpLink(int port);
  TcpLink(const TcpLink&) = delete;
  TcpLink& operator=(const TcpLink&) = delete;
  ~TcpLink();

  void send(const std::string& bytes) const;
  /// All that comes until the other end closes. Throws after a minute of silence.
  std::string read_to_end() const;

 private:
  int socket_;
};

/// The whole response, with its status line.
std::string http_get(int port, const std::string& path);
/// The page that Prometheus would get from `port`.
std::string scrape(int port);
/// The value of a series such as `name{label="value"}`. Throws if the page lacks it.
double metric(int port, const std::string& series);
std::string events_series(const std::string& status);

/// The command line of a server on the cpu back end and on ports of the system's choice, unless `flags` name others.
Words server_command(const Words& flags);

/// A pixeltrack-server that is ready for calls, on ports of the system's choice.
class ServerProcess {
 public:
  /// `settings` is the text of its settings file. `data` may be empty if that lists conditions. `launcher` is a
  /// command that goes before the server's.
  explicit ServerProcess(const std::filesystem::path& data, const std::string& settings = "", const Words& flags = {},
                         const Words& launcher = {});
  /// Fails the test unless a server that still runs stops cleanly, which is also when sanitizers report leaks.
  ~ServerProcess();

  Process& process() { return process_; }
  const std::string& address() const { return address_; }
  std::filesystem::path settings_file() const { return folder_ / "settings.toml"; }
  int port() const { return std::stoi(address_.substr(address_.rfind(':') + 1)); }
  int health_port() const { return health_port_; }
  int metrics_port() const { return metrics_port_; }
  double metric(const std::string& series) const { return test::metric(metrics_port_, series); }
  /// Runs `pixeltrack-server --reload` on it.
  Outcome reload() const { return run({program("server"), "--reload", std::to_string(process_.id())}); }
  /// Until the series has that value.
  void wait_for(const std::string& series, double value) const;

 private:
  TemporaryFolder folder_;
  Process process_;
  std::string address_;
  int metrics_port_ = 0;
  int health_port_ = 0;
};

/// A place for a server's Unix socket.
class SocketPath {
 public:
  std::string path() const { return folder_ / "socket"; }
  std::string address() const { return "unix:" + path(); }
  /// A server's flags to listen there, and then `more`.
  Words flags(Words more = {}) const {
    more.insert(more.end(), {"--listen", address()});
    return more;
  }

 private:
  TemporaryFolder folder_;
};

/// The command line of `pixeltrack-client replay`.
Words replay_command(const std::string& server, const std::filesystem::path& data, const Words& flags = {});

/// A port that is held by this object and refuses connections.
class ClosedPort {
 public:
  ClosedPort();
  ClosedPort(const ClosedPort&) = delete;
  ClosedPort& operator=(const ClosedPort&) = delete;
  ~ClosedPort();

  const std::string& address() const { return address_; }

 private:
  int socket_;
  std::string address_;
};

/// The integer that follows `prefix` in `text`. Throws if there is none.
long number_after(const std::string& text, const std::string& prefix);

}  // namespace pixeltrack::test
